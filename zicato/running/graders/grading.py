"""One run's requests to the grading process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from zicato.contract.board import Entry
from zicato.isolation.client import Server
from zicato.running.dialogue import Dialogue, Failed, raise_for
from zicato.running.graders import checks
from zicato.running.record import Check, GradingError, JudgedViolation, RunRecord
from zicato.running.result import RunResult
from zicato.scoring.api import DriftContext
from zicato.scoring.plugins import fell_back

MODEL_SECONDS = 300.0
SHORTEST_CODE_SECONDS = 5.0


class Grading(contextlib.ExitStack):
    """Starts a process on first need. A grader that breaks is noted on the record."""

    def __init__(self, server: Callable[[], Server], entry: Entry, record: RunRecord) -> None:
        super().__init__()
        self._server, self._entry, self._record = server, entry, record
        self.imported: set[str] = set()
        self._code_seconds = max(entry.wall_clock_budget_seconds, SHORTEST_CODE_SECONDS)
        self._dialogue: Dialogue | None = None

    def next_user_message(self) -> str | None:
        job = ("play_user", self._entry.user_persona, self._record.transcript)
        message: str | None = self._attempt("the emulated user", job, MODEL_SECONDS)
        return message

    def grade(self, result: RunResult) -> None:
        for expectation in self._entry.expectations:
            kind = expectation.kind
            name = f"predicate {expectation.spec}" if kind == "predicate" else kind
            seconds = MODEL_SECONDS if kind == "rubric" else self._code_seconds
            if kind in checks.INSTANT_KINDS:
                self._record.checks.append(checks.check_text(expectation, result))
            elif check := self._attempt(name, ("expect", expectation, result), seconds):
                self._record.checks.append(Check.model_validate(check))
        for judge in self._entry.judges:
            seconds = MODEL_SECONDS if judge.mode == "inline" else self._code_seconds
            if violation := self._attempt(f"judge {judge.name}", ("judge", judge, result), seconds):
                self._record.violations.append(JudgedViolation.model_validate(violation))

    def reduce(self, drift: DriftContext) -> tuple[float, str] | None:
        if (spec := drift.weights.drift_reducer) is None:
            return None
        token = f"plugin:drift_reducer={spec}"
        try:
            value, provenance = self._ask(("reduce", spec, drift, token), self._code_seconds)
        except Failed as error:
            return drift.builtin_loss, fell_back(token, str(error))
        return value, provenance

    def _attempt(self, grader: str, job: tuple[Any, ...], seconds: float) -> Any:
        try:
            return self._ask(job, seconds)
        except Failed as error:
            self._record.grading_errors.append(GradingError(grader=grader, error=str(error)))
            return None

    def _ask(self, job: tuple[Any, ...], seconds: float) -> Any:
        if self._dialogue is None:
            server = self._server()
            raise_for(server.status)
            process = self.enter_context(server.fork())
            self._dialogue = Dialogue(process, self._record.grader_usage, self.imported)
        warnings = self._dialogue.warnings
        try:
            answer = self._dialogue.ask(job, seconds)
        except Failed:
            self.close()  # it may be hung, so the next job gets a new process
            self._dialogue = None
            raise
        finally:
            self._record.warnings = sorted({*self._record.warnings, *warnings})
        self._record.waited |= self._dialogue.waited
        self._record.grader_read = sorted({*self._record.grader_read, *answer["read"]})
        return answer["value"]
