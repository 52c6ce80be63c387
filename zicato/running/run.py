"""Make one run: hold the conversation, grade it, and compute the loss."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from zicato._util.redaction import Redactor
from zicato.contract.board import DEFAULT_EMULATED_TURNS, BoardMeta, Entry, Message
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.contract.scoring import Scoring
from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable, describe
from zicato.isolation.client import Cancelled, Server, ServerLost
from zicato.running.graders.grading import Grading
from zicato.running.harness.conversation import Conversation, RunTerminal
from zicato.running.harness.replay import Replay
from zicato.running.record import GradingError, RunRecord, RunRequest
from zicato.running.result import RunResult
from zicato.running.server_pool import ServerPool
from zicato.running.telemetry.score_warnings import score_warnings
from zicato.running.trace.storing import fit_trace
from zicato.scoring.loss import drift_context, run_loss

logger = logging.getLogger(__name__)

MAX_STORED_CHARACTERS = 100_000
MAX_STORED_EVENTS = 2_000
MAX_STORED_EVENT_CHARACTERS = 10_000
"""These three keep a runaway harness from filling the workspace. Graders still see everything."""

_ESCAPE_ERROR = (
    "it opened {} in the working tree, which is not the version that this side should see."
)
_SHARED_FILE_WARNING = (
    "runs read {}, which has changed since this job began. Git does not track it, so both sides "
    "share it. If it is a cache of replies, or affects them, the verdict cannot be trusted."
)
_ESCAPE_REMEDY = (
    "Reach the file by a path relative to the working directory or to __file__. "
    "If it is a log or a database, have git ignore it."
)


class RunConfig(NamedTuple):
    """Holds what a run needs besides its entry and its request."""

    pool: ServerPool
    meta: BoardMeta
    scoring: Scoring
    environment: dict[str, str]
    """The variables that the harness is imported under."""
    late_environment: dict[str, str]
    """The variables that are set in the run's process, after the import."""
    grader: Callable[[], Server]
    """Returns the graders' fork server."""
    redactor: Callable[[Path | None], Redactor]
    """Returns the redactor for a checkout's directory, or for the working tree if given None."""


class Run(contextlib.ExitStack):
    """Makes one run. The caller calls `play` or `say`, then `finish`, and then closes it.

    A failure raises nothing: it sets the status of `record`. Closing kills the run's processes.
    """

    def __init__(
        self, config: RunConfig, entry: Entry, request: RunRequest, console: RunTerminal | None
    ) -> None:
        super().__init__()
        self._config = config
        self._entry = entry
        self._request = request
        self.record = RunRecord.of(request, "completed")
        self._conversation: Conversation | Replay
        if request.replay:
            earlier = RunRecord.model_validate_json(request.replay)
            self._conversation = Replay(earlier, self.record, config.redactor(None))
        else:
            self._conversation = Conversation(config.pool, request, self.record, console)
        self.enter_context(self._conversation)
        prices = config.pool.project.settings.prices
        self._grading = self.enter_context(Grading(config.grader, entry, self.record, prices))
        self._begun = False

    @property
    def can_continue(self) -> bool:
        """Return whether nothing has gone wrong so far, so that the run can take another turn."""
        return self.record.status == "completed"

    def say(self, message: str) -> None:
        """Send the harness one user message. Call this only while the run `can_continue`."""
        with self.recording_outages(of_harness=True):
            if self._begin():
                self._conversation.say(message, self._entry.wall_clock_budget_seconds)

    def play(self) -> None:
        """Play every turn of the entry: its script, and then its emulated user."""
        entry = self._entry
        with self.recording_outages(of_harness=True):
            self._begin()  # a broken import is found before an emulated user costs anything
        script = entry.messages
        emulated_turns = (entry.max_turns or DEFAULT_EMULATED_TURNS) if entry.user_persona else 0
        if emulated_turns and isinstance(self._conversation, Replay):
            script = [Message("user", text) for text in self._conversation.earlier.user_messages]
            emulated_turns = 0
        record = self.record
        with self.recording_outages():
            for role, text, is_given in script:
                if self.can_continue and is_given:
                    record.given.append(len(record.transcript))
                    record.transcript.append({"role": role, "content": text})
                elif self.can_continue:
                    self.say(text)
            for _ in range(emulated_turns):
                if not self.can_continue or (said := self._grading.next_user_message()) is None:
                    break
                self.say(said)

    def finish(self) -> RunRecord:
        """End the conversation, grade and score it, and return the record, ready to be stored."""
        record = self.record
        checkout = self._conversation.checkout
        with self.recording_outages():
            self._conversation.end()
            if checkout and (path := checkout.escaped_to()):
                record.status = "missing"
                record.error = _ESCAPE_ERROR.format(path)
                record.remedy = _ESCAPE_REMEDY
            if checkout and (path := checkout.shared_file()):
                record.warnings.append(_SHARED_FILE_WARNING.format(path))
            if checkout:
                checkout.ignored_files.check(record)
            if self.can_continue and not record.grading_errors:
                record.warnings += score_warnings(self._entry, record)
                self._grading.grade(self._result())
        with self.recording_outages():
            if record.scored and record.grading_errors:
                first = record.grading_errors[0]
                record.status = "ungraded"
                record.error = f"{first.grader} broke: {first.error}"
            if record.scored:
                self._score()
                self._conversation.offer_post_mortem()
        record.imported = sorted(self._conversation.imported)
        record.grader_imported = sorted({*record.grader_imported, *self._grading.imported})
        logger.debug(
            "run %s: %s in %.0f ms, score %s",
            self._request.name,
            record.status,
            record.runtime_ms,
            record.score,
        )
        redact = self._config.redactor(checkout.folder if checkout else None)
        keep_content = self._config.pool.project.settings.record_content
        return _fit_to_store(record, redact, keep_content=keep_content)

    @contextlib.contextmanager
    def recording_outages(self, *, of_harness: bool = False) -> Iterator[None]:
        """Catch an outage or a cancellation in the block, and write it to the record.

        On a last try, a service's error is no longer an outage. It counts as a crash if the block
        calls the harness (`of_harness`), and otherwise as a grading error.
        """
        try:
            yield
        except (InfrastructureError, ServerLost) as outage:
            self._record_outage(outage, of_harness=of_harness)
        except OSError as error:  # such as a full disk, or too many open files
            self.record.status = "outage"
            self.record.error = f"this machine failed: {describe(error)}"
        except Cancelled:
            self.record.status = "cancelled"

    def _record_outage(self, outage: InfrastructureError | ServerLost, *, of_harness: bool) -> None:
        """Write an outage to the record, and release the servers if they may be the cause."""
        record = self.record
        record.status = "outage"
        record.error = str(outage)
        record.from_service = isinstance(outage, ServiceError)
        record.is_unavailable = isinstance(outage, ServiceUnavailable)
        if record.from_service and self._request.is_last_try:
            record.error = f"It kept failing while other runs succeeded: {outage}"
            if of_harness:
                record.status = "crashed"
            else:
                record.status = "completed"
                record.grading_errors.append(GradingError(grader="a model", error=record.error))
        record.retry = getattr(outage, "retry", True)
        record.retry_after = getattr(outage, "retry_after", None)
        if isinstance(outage, ServerLost) or not record.transcript:  # the import must be redone
            self._config.pool.release(self._request.snapshot)
            self._config.pool.release(None)

    def _begin(self) -> bool:
        """Start the harness's process unless it has been started, and return `can_continue`."""
        if not self._begun:
            self._begun = True
            config = self._config
            start = {
                "context": self._entry.context,
                "judge_only": config.meta.judge_only,
                "environment": config.late_environment,
            }
            self._conversation.begin(config.environment, start)
        return self.can_continue

    def _result(self) -> RunResult:
        """Return the run as graders see it."""
        record = self.record
        answered = (
            m for position, m in enumerate(record.transcript) if position not in record.given
        )
        return RunResult(
            entry_id=self._entry.id,
            input=next(said for said in answered if said["role"] == "user")["content"],
            context=self._entry.context,
            final_output=record.final_output,
            transcript=record.transcript,
            events=record.events,
            runtime_ms=record.runtime_ms,
            tool_calls=record.tool_calls,
            given=record.given,
        )

    def _score(self) -> None:
        """Compute the loss from the events, checks and violations, and put it on the record."""
        record = self.record
        disabled = self._config.meta.disable_drift
        drift = drift_context(record.events, record.runtime_ms, self._config.scoring, disabled)
        scores = [check.score for check in record.checks if check.score is not None]
        metrics = [
            ("cost:llm_calls", float(record.usage.calls)),
            ("cost:tokens", record.usage.tokens),
            ("output:characters", len(record.final_output)),
            *((e["name"], e["value"]) for e in record.events if e["type"] == "metric"),
            *(pair for check in record.checks for pair in check.metrics.items()),
        ]
        # Every judge's finding is drift of the kind "custom".
        violations = [] if "custom" in map(str.lower, disabled) else record.violations
        loss = run_loss(
            drift,
            completed=self.can_continue,
            score=min(scores, default=0.0) if self._entry.has_verdict else None,
            violations=[(violation.judge, violation.severity) for violation in violations],
            metrics=metrics,
            reduced=self._grading.reduce(drift),
        )
        record.set_loss(loss)


def _fit_to_store(record: RunRecord, redact: Redactor, *, keep_content: bool) -> RunRecord:
    """Redact and shorten the record's texts, and return it. Graders have seen them whole."""

    def fit(text: str, *, limit: int = MAX_STORED_CHARACTERS) -> str:
        return redact.shortened(text, limit) if text else text

    record.error = fit(record.error)
    record.printed = fit(record.printed)
    record.scoring_provenance = fit(record.scoring_provenance)
    for message in record.transcript:
        message["content"] = fit(message["content"])
    del record.events[MAX_STORED_EVENTS:]
    for event in record.events:
        for key in event.keys() & {"detail", "text"}:
            event[key] = fit(event[key], limit=MAX_STORED_EVENT_CHARACTERS)
    for check in record.checks:
        if check.kind == TOOL_CALLS and not keep_content:
            check.detail = check.detail.partition("\n")[0]  # Its other lines show the arguments.
        check.detail = fit(check.detail)
    fit_trace(record, redact, keep_content=keep_content)
    for violation in record.violations:
        violation.detail = fit(violation.detail)
    for broken in record.grading_errors:
        broken.error = fit(broken.error)
    return record
