"""One run: the conversation, the grading and the loss."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from zicato._util.redaction import Redactor
from zicato.contract.board import DEFAULT_EMULATED_TURNS, BoardMeta, Entry
from zicato.contract.scoring import Scoring
from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable, describe
from zicato.isolation.client import Cancelled, Server, ServerLost
from zicato.running.graders.grading import Grading
from zicato.running.harness.conversation import Console, Conversation
from zicato.running.record import GradingError, RunRecord, RunRequest
from zicato.running.result import RunResult
from zicato.running.server_pool import ServerPool
from zicato.scoring.loss import drift_context, run_loss

MAX_STORED_CHARACTERS = 100_000
MAX_STORED_EVENTS = 2_000
MAX_STORED_EVENT_CHARACTERS = 10_000

_ESCAPED = "it opened {} in the working tree, which is not the version that this side should see."
_SHARED = (
    "runs read {}, which has changed since this job began. Git does not track it, so both sides "
    "share it. If it is a cache of replies, or affects them, the verdict cannot be trusted."
)
_ESCAPE_REMEDY = (
    "Reach the file by a path relative to the working directory or to __file__. "
    "If it is a log or a database, have git ignore it."
)


class Setting(NamedTuple):
    pool: ServerPool
    meta: BoardMeta
    scoring: Scoring
    environment: dict[str, str]
    late_environment: dict[str, str]
    """Set after the import."""
    grader: Callable[[], Server]
    redactor: Callable[[Path | None], Redactor]
    """For a run in this folder, or in the working tree."""


class Run(contextlib.ExitStack):
    """Whatever goes wrong is said by the status of `record`. Closing ends its processes."""

    def __init__(
        self, setting: Setting, entry: Entry, order: RunRequest, console: Console | None
    ) -> None:
        super().__init__()
        self._setting, self._entry, self._order = setting, entry, order
        self.record = record = RunRecord.of(order, "completed")
        self._conversation = self.enter_context(Conversation(setting.pool, order, record, console))
        self._grading = self.enter_context(Grading(setting.grader, entry, record))
        self._begun = False

    @property
    def goes_on(self) -> bool:
        return self.record.status == "completed"

    def say(self, message: str) -> None:
        """One turn, while the run `goes_on`."""
        with self.noting_outages(of_harness=True):
            if self._begin():
                self._conversation.say(message, self._entry.wall_clock_budget_seconds)

    def play(self) -> None:
        """Every turn that the entry has."""
        entry = self._entry
        with self.noting_outages(of_harness=True):
            self._begin()  # before an emulated user's first message is paid for
        with self.noting_outages():
            for message in entry.script:
                if self.goes_on:
                    self.say(message)
            for _ in range(entry.max_turns or DEFAULT_EMULATED_TURNS if entry.user_persona else 0):
                if not self.goes_on or (said := self._grading.next_user_message()) is None:
                    break
                self.say(said)

    def finish(self) -> RunRecord:
        record, checkout = self.record, self._conversation.checkout
        with self.noting_outages():
            self._conversation.end()
            if checkout and (path := checkout.escaped_to()):
                record.status, record.error = "missing", _ESCAPED.format(path)
                record.remedy = _ESCAPE_REMEDY
            if checkout and (path := checkout.shared_file()):
                record.warnings.append(_SHARED.format(path))
            if self.goes_on and not record.grading_errors:
                self._grading.grade(self._result())
        with self.noting_outages():
            if record.scored and record.grading_errors:
                first = record.grading_errors[0]
                record.status, record.error = "ungraded", f"{first.grader} broke: {first.error}"
            if record.scored:
                self._score()
                self._conversation.offer_post_mortem()
        record.imported = sorted(self._conversation.imported)
        record.grader_imported = sorted({*record.grader_imported, *self._grading.imported})
        return _fit_to_store(record, self._setting.redactor(checkout.folder if checkout else None))

    @contextlib.contextmanager
    def noting_outages(self, *, of_harness: bool = False) -> Iterator[None]:
        """On a last try, a service's error is the harness's crash, or else a grading error."""
        record, pool = self.record, self._setting.pool
        try:
            yield
        except (InfrastructureError, ServerLost) as outage:
            record.status, record.error = "outage", str(outage)
            record.from_service = isinstance(outage, ServiceError)
            record.is_unavailable = isinstance(outage, ServiceUnavailable)
            if record.from_service and self._order.is_last_try:
                record.status = "crashed" if of_harness else "completed"
                record.error = f"It kept failing while other runs succeeded: {outage}"
                if not of_harness:
                    record.grading_errors.append(GradingError(grader="a model", error=record.error))
            record.retry = getattr(outage, "retry", True)
            record.retry_after = getattr(outage, "retry_after", None)
            if isinstance(outage, ServerLost) or not record.transcript:  # the import must be redone
                pool.release(self._order.snapshot)
                pool.release(None)
        except OSError as error:  # such as a full disk, or too many open files
            record.status, record.error = "outage", f"this machine failed: {describe(error)}"
        except Cancelled:
            record.status = "cancelled"

    def _begin(self) -> bool:
        if not self._begun:
            self._begun, setting = True, self._setting
            start = {
                "context": self._entry.context,
                "judge_only": setting.meta.judge_only,
                "environment": setting.late_environment,
            }
            self._conversation.begin(setting.environment, start)
        return self.goes_on

    def _result(self) -> RunResult:
        record = self.record
        return RunResult(
            entry_id=self._entry.id,
            input=record.transcript[0]["content"],
            context=self._entry.context,
            final_output=record.final_output,
            transcript=record.transcript,
            events=record.events,
            runtime_ms=record.runtime_ms,
        )

    def _score(self) -> None:
        record, disabled = self.record, self._setting.meta.disable_drift
        drift = drift_context(record.events, record.runtime_ms, self._setting.scoring, disabled)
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
            completed=self.goes_on,
            score=min(scores, default=0.0) if self._entry.has_verdict else None,
            violations=[
                (violation.judge, violation.severity) for violation in record.violations if judged
            ],
            metrics=metrics,
            reduced=self._grading.reduce(drift),
        )
        record.take(loss)


def _fit_to_store(record: RunRecord, redact: Redactor) -> RunRecord:
    """Redact and bound the text. Graders have already seen all of it."""

    def fit(text: str, limit: int = MAX_STORED_CHARACTERS) -> str:
        return redact.shortened(text, limit) if text else text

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
    for violation in record.violations:
        violation.detail = fit(violation.detail)
    for broken in record.grading_errors:
        broken.error = fit(broken.error)
    return record
