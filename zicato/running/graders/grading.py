"""Grades one run, and sends the grading process whatever may hang or raise."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

from zicato._util.reasoning import without_reasoning
from zicato._util.text import last_line
from zicato.contract.board import Entry
from zicato.contract.expectations import Expectation
from zicato.contract.kinds.base import Needs, Outcome
from zicato.contract.prices import Price
from zicato.isolation.client import Server
from zicato.llm.prices import PriceList
from zicato.running.billing import Bill
from zicato.running.process_calls import Failed, ProcessCalls, raise_for
from zicato.running.record import EMULATED_USER, Check, GradingError, JudgedViolation, RunRecord
from zicato.running.result import RunResult
from zicato.scoring.api import DriftContext
from zicato.scoring.plugins import fallback_provenance

logger = logging.getLogger(__name__)

MODEL_SECONDS = 300.0
"""The time limit of a grader that calls a model, whose speed the entry's budget says nothing of."""
SHORTEST_CODE_SECONDS = 5.0
"""The lowest time limit of a grader that is code. Above it, the entry's budget is the limit."""

_NAMES_A_TAG = re.compile(r"(think|thinking|thought|reasoning)>")
_BROKE_ON_A_MISS = "{} broke on a reply that another expectation had missed. That run is a miss."
_NULL_REPLY = 'the agent replied "null". Check whether your harness returns None by mistake.'
_REASONING_IS_GRADED = (
    'a reply has a reasoning block, which the kind "{}" grades as a part of the answer. Remove the '
    'block in your harness, or use the kinds "answer", "number" or "json", which skip it.'
)


class Grading(contextlib.ExitStack):
    """Grades one run and writes the results to its record, including any grader that broke.

    The grading process starts when it is first needed, and ends when this object is closed.
    """

    def __init__(
        self,
        server: Callable[[], Server],
        entry: Entry,
        record: RunRecord,
        prices: Mapping[str, Price],
    ) -> None:
        super().__init__()
        self._bill = Bill(PriceList(prices))
        self._server = server
        self._entry = entry
        self._record = record
        self.imported: set[str] = set()
        """The project's files that the graders imported."""
        self._code_seconds = max(entry.wall_clock_budget_seconds, SHORTEST_CODE_SECONDS)
        self._process_calls: ProcessCalls | None = None
        self._user_has_left = False

    def next_user_message(self) -> str | None:
        """Return the emulated user's next message, or None if it stops or breaks."""
        if self._user_has_left:
            return None
        request = ("play_user", self._entry.user_persona, self._record.transcript)
        turn = self._attempt(EMULATED_USER, request, MODEL_SECONDS)
        message, self._user_has_left = turn or ("", True)
        return message or None

    def grade(self, result: RunResult) -> None:
        """Add a check for each expectation, and each judge's violation, to the record."""
        outcomes = [self._check(expectation, result) for expectation in self._entry.expectations]
        has_missed = any(isinstance(one, Outcome) and one.score == 0 for one in outcomes)
        for expectation, outcome in zip(self._entry.expectations, outcomes, strict=True):
            if isinstance(outcome, GradingError):
                # The lowest score counts, so a broken check cannot change the score of a miss.
                if not (has_missed and expectation.checker.has_verdict):
                    self._record.grading_errors.append(outcome)
                    continue
                self._warn(_BROKE_ON_A_MISS.format(outcome.grader))
                outcome = Outcome(0.0, last_line(outcome.error), is_source=True)
            check = Check(
                kind=expectation.kind,
                score=outcome.score,
                detail=outcome.detail,
                is_source=outcome.is_source,
                metrics=dict(outcome.metrics),
            )
            self._record.checks.append(check)
        self._warn_of_odd_replies(result, has_missed=has_missed)
        for judge in self._entry.judges:
            seconds = MODEL_SECONDS if judge.needs_model else self._code_seconds
            if violation := self._attempt(f"judge {judge.name}", ("judge", judge, result), seconds):
                self._record.violations.append(JudgedViolation.model_validate(violation))

    def reduce(self, drift: DriftContext) -> tuple[float, str] | None:
        """Return the loss that the `drift_reducer` plugin gives and its provenance, if set."""
        if (spec := drift.weights.drift_reducer) is None:
            return None
        token = f"plugin:drift_reducer={spec}"
        try:
            value, provenance = self._ask(("reduce", spec, drift, token), self._code_seconds)
        except Failed as error:
            return drift.builtin_loss, fallback_provenance(token, str(error))
        return value, provenance

    def _check(self, expectation: Expectation, result: RunResult) -> Outcome | GradingError:
        """Check an expectation where its kind needs to run."""
        needs = expectation.checker.needs
        if needs is Needs.NOTHING:
            return expectation.check(result)
        seconds = MODEL_SECONDS if needs is Needs.MODEL else self._code_seconds
        try:
            return Outcome(**self._ask(("expect", expectation, result), seconds))
        except Failed as error:
            logger.debug("grader %s broke on entry %s", expectation.label, self._entry.id)
            return GradingError(grader=expectation.label, error=str(error))

    def _warn_of_odd_replies(self, result: RunResult, *, has_missed: bool) -> None:
        """Warn if the graded text is probably not what the agent meant as its answer."""
        reply = result.final_output
        if has_missed and reply == "null":
            self._warn(_NULL_REPLY)
        if without_reasoning(reply, anywhere=True) != reply:
            for expectation in self._entry.expectations:
                is_wanted = _NAMES_A_TAG.search(str(expectation.spec))
                if expectation.checker.grades_reasoning and not is_wanted:
                    self._warn(_REASONING_IS_GRADED.format(expectation.kind))

    def _warn(self, warning: str) -> None:
        self._record.warnings = sorted({*self._record.warnings, warning})

    def _attempt(self, grader: str, request: tuple[Any, ...], seconds: float) -> Any:
        """Return the answer to a request, or record a grading error and return None."""
        try:
            return self._ask(request, seconds)
        except Failed as error:
            logger.debug("grader %s broke on entry %s", grader, self._entry.id)
            self._record.grading_errors.append(GradingError(grader=grader, error=str(error)))
            return None

    def _ask(self, request: tuple[Any, ...], seconds: float) -> Any:
        """Send the grading process a request and return its answer, or raise `Failed`."""
        if self._process_calls is None:
            logger.debug("starting a grading process for entry %s", self._entry.id)
            server = self._server()
            raise_for(server.status)
            process = self.enter_context(server.fork())
            self._process_calls = ProcessCalls(process, self._bill, self.imported)
        warnings = self._process_calls.warnings
        try:
            answer = self._process_calls.ask(request, seconds)
        except Failed:
            self.close()  # The process may be hung, so the next request gets a new one.
            self._process_calls = None
            raise
        finally:
            self._record.warnings = sorted({*self._record.warnings, *warnings})
            self._record.grader_usage = self._bill.total()
            self._record.unpriced = sorted({*self._record.unpriced, *self._bill.unpriced()})
        self._record.waited |= self._process_calls.waited
        self._record.grader_read = sorted({*self._record.grader_read, *answer["read"]})
        return answer["value"]
