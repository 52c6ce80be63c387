"""From an order to its record: the conversation, the grading and the loss."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping

from zicato.contract.board import DEFAULT_EMULATED_TURNS, Board, Entry
from zicato.contract.scoring import Scoring
from zicato.errors import InfrastructureError, describe
from zicato.redaction import Redactor
from zicato.running.conversation import Console, Conversation
from zicato.running.grading import Grading
from zicato.running.host import Host, split_environment
from zicato.running.isolation.client import Cancelled, Server, ServerLost
from zicato.running.record import Order, RunRecord
from zicato.running.result import RunResult
from zicato.scoring.loss import drift_context, run_loss
from zicato.text import shorten

GRADER = "zicato.running.grader_program:GraderProgram"

MAX_STORED_CHARACTERS = 100_000
MAX_STORED_EVENTS = 2_000
MAX_STORED_EVENT_CHARACTERS = 10_000


class Executor:
    def __init__(self, host: Host, board: Board, scoring: Scoring) -> None:
        self.host, self._board, self._scoring = host, board, scoring
        settings = host.project.settings
        specs = {spec for entry in board.entries for spec in entry.graders}
        kinds = {expectation.kind for entry in board.entries for expectation in entry.expectations}
        needs_model = any(entry.needs_model for entry in board.entries)
        self._grader_arguments = {
            "specs": sorted(specs | ({scoring.drift_reducer} if scoring.drift_reducer else set())),
            "modules": ["jsonschema"] if "json_schema" in kinds else [],
            "model": settings.auxiliary_call_llm if needs_model else None,
            "patience": settings.outage_patience_seconds,
        }
        self._redactor = functools.lru_cache(32)(self._make_redactor)

    def run(
        self,
        order: Order,
        environment: Mapping[str, str],
        console: Console | None = None,
        seconds: float | None = None,
    ) -> RunRecord:
        """One attempt. Whatever goes wrong in it is said by the record's status."""
        entry, record = self._board.by_id[order.entry], RunRecord.of(order, "completed")
        if seconds:
            entry = entry.model_copy(update={"wall_clock_budget_seconds": seconds})
        shared, late = split_environment(environment)
        start = {
            "context": entry.context,
            "judge_only": self._board.meta.judge_only,
            "environment": late,
        }

        def grader() -> Server:
            return self.host.server(GRADER, self._grader_arguments, shared)

        conversation, grading = (
            Conversation(self.host, order, record, console),
            Grading(grader, entry, record),
        )
        try:
            with conversation, grading:
                conversation.hold(entry, _user_messages(entry, grading), shared, start)
                if record.status == "completed" and not record.grading_errors:
                    grading.grade(_result(entry, record))
                if record.grading_errors:
                    first = record.grading_errors[0]
                    record.status, record.error = "ungraded", f"{first.grader} broke: {first.error}"
                else:
                    self._score(entry, record, grading)
                conversation.offer_post_mortem()
        except (InfrastructureError, ServerLost) as outage:
            record.status, record.error = "outage", str(outage)
            record.retry = getattr(outage, "retry", True)
            record.retry_after = getattr(outage, "retry_after", None)
            if isinstance(outage, ServerLost) or not record.transcript:  # the import must be redone
                self.host.release(order.snapshot)
                self.host.release(None)
        except OSError as error:  # such as a full disk, or too many open files
            record.status, record.error = "outage", f"this machine failed: {describe(error)}"
        except Cancelled:
            record.status = "cancelled"
        record.imported, record.grader_imported = (
            sorted(conversation.imported),
            sorted(grading.imported),
        )
        return self._fit_to_store(record, order, shared)

    def _score(self, entry: Entry, record: RunRecord, grading: Grading) -> None:
        completed = record.status == "completed"
        disabled = self._board.meta.disable_drift
        drift = drift_context(record.events, record.runtime_ms, self._scoring, disabled)
        scores = [check.score for check in record.checks if check.score is not None]
        metrics = [
            ("cost:llm_calls", float(record.usage.calls)),
            ("cost:tokens", record.usage.tokens),
            ("output:characters", len(record.final_output)),
            *((e["name"], e["value"]) for e in record.events if e["type"] == "metric"),
            *(pair for check in record.checks for pair in check.metrics.items()),
        ]
        judged = "custom" not in map(str.lower, disabled)  # the kind of every judge's finding
        loss = run_loss(
            drift,
            completed=completed,
            score=min(scores, default=0.0) if entry.has_verdict else None,
            violations=[(finding.judge, finding.severity) for finding in record.findings if judged],
            metrics=metrics,
            reduced=grading.reduce(drift),
        )
        record.take(loss)

    def _make_redactor(
        self, snapshot: str | None, environment: Iterable[tuple[str, str]]
    ) -> Redactor:
        folders = {self.host.folder: "<tmp>", self.host.view_folder(snapshot): "."}
        return Redactor(dict(environment), self.host.project.root, folders)

    def _fit_to_store(self, record: RunRecord, order: Order, shared: dict[str, str]) -> RunRecord:
        """Redact and bound the text. Graders have already seen all of it."""
        redact = self._redactor(order.snapshot, tuple(shared.items()))

        def fit(text: str, limit: int = MAX_STORED_CHARACTERS) -> str:
            return shorten(redact(text), limit) if text else text

        record.error, record.printed = fit(record.error), fit(record.printed)
        record.scoring_provenance = fit(record.scoring_provenance)
        for message in record.transcript:
            message["content"] = fit(message["content"])
        del record.events[MAX_STORED_EVENTS:]
        for event in record.events:
            for key in event.keys() & {"detail", "text"}:
                event[key] = fit(event[key], MAX_STORED_EVENT_CHARACTERS)
        for check in record.checks:
            check.detail = fit(check.detail)
        for finding in record.findings:
            finding.detail = fit(finding.detail)
        for broken in record.grading_errors:
            broken.error = fit(broken.error)
        return record


def _user_messages(entry: Entry, grading: Grading) -> Iterator[str]:
    yield from entry.script
    if entry.user_persona:
        for _ in range(entry.max_turns or DEFAULT_EMULATED_TURNS):
            if (message := grading.next_user_message()) is None:
                return
            yield message


def _result(entry: Entry, record: RunRecord) -> RunResult:
    return RunResult(
        entry_id=entry.id,
        input=record.transcript[0]["content"],
        context=entry.context,
        final_output=record.final_output,
        transcript=record.transcript,
        events=record.events,
        runtime_ms=record.runtime_ms,
    )
