"""Runs inside the grading process, which imports the working tree and never a challenger.

It answers with plain data and imports neither the run's record nor the scoring, whose pydantic
models would slow its start.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from zicato._util import importing
from zicato.contract.board import Persona
from zicato.contract.expectations import Expectation, Judge
from zicato.contract.kinds.base import CompletedRun, Outcome
from zicato.contract.kinds.registry import find_kind
from zicato.isolation.program import ImportTracker, LinkMeter, SharedEventLoop, failure_message
from zicato.isolation.wire import Link
from zicato.llm.model import Model, load_backend
from zicato.running.graders import model, user_code
from zicato.running.graders.reads import ReadRecorder
from zicato.running.result import RunResult
from zicato.scoring.plugins import call_plugin

if TYPE_CHECKING:
    from zicato.scoring.api import DriftContext


class GraderProgram:
    """Imports the graders once in the fork server, then answers requests in each forked process."""

    def __init__(
        self,
        *,
        specs: Sequence[str],
        kinds: Sequence[str],
        modules: Sequence[str],
        model: str | None,
        patience: float,
    ) -> None:
        self._imports = ImportTracker(os.getcwd())
        self._reads = ReadRecorder(os.getcwd())
        self._callables = {spec: importing.load(spec) for spec in specs}
        self._backend = load_backend(model) if model else None
        self._patience = patience
        for module in [*modules, *(name for k in kinds for name in find_kind(k).slow_imports)]:
            importlib.import_module(module)
        self._imported = self._imports.files_if_changed()

    def serve(self, link: Link) -> None:
        """Answer the requests of one run. Each is a method of `_Handler` and its arguments."""
        auxiliary = None
        if self._backend is not None:
            meter = LinkMeter(link)
            auxiliary = Model(self._backend, self._patience, meter, warn=meter.warn)
        handler = _Handler(self._callables, auxiliary)
        while True:
            method, *arguments = link.receive()
            try:
                answer = {"type": "done", "value": getattr(handler, method)(*arguments)}
            except user_code.BadVerdict as error:
                answer = {"type": "error", "error": str(error)}
            except Exception as error:
                answer = failure_message(error)
            imported = self._imports.files_if_changed()
            # A module that is first imported after the fork is read from the working tree in
            # every run, like a data file.
            read = sorted({*self._reads.files(), *imported} - {*self._imported})
            link.send({**answer, "imported": self._imported + imported, "read": read})


class _Handler(model.ModelTools):
    """Carries out the requests that `Grading` sends, and returns the results as plain data."""

    def __init__(
        self, callables: Mapping[str, Callable[..., Any]], auxiliary: Model | None
    ) -> None:
        self._callables = callables
        super().__init__(auxiliary)
        self._loop = SharedEventLoop()

    def expect(self, expectation: Expectation, result: RunResult) -> dict[str, Any]:
        """Check an expectation, and return the fields of its `Outcome`."""
        return asdict(user_code.checked_outcome(expectation, result, self))

    def judge(self, judge: Judge, result: RunResult) -> dict[str, Any] | None:
        """Ask a judge, and return the fields of the violation that it found, if any."""
        if judge.needs_model:
            violation = model.ask_inline_judge(self.model, judge, result)
        else:
            body = self._callables[judge.body]
            violation = user_code.ask_python_judge(body, judge, result, self._loop)
        if violation is None:
            return None
        return {"judge": judge.name, "severity": violation.severity, "detail": violation.detail}

    def play_user(self, persona: Persona, transcript: list[dict[str, str]]) -> tuple[str, bool]:
        """Return the emulated user's next message, if any, and whether the user then leaves."""
        return model.next_user_message(self.model, persona, transcript)

    def reduce(self, spec: str, drift: DriftContext, token: str) -> tuple[float, str]:
        """Call the `drift_reducer` plugin, and return its loss and the provenance of that loss."""
        return call_plugin(self._callables[spec], drift, drift.builtin_loss, token)

    def run_predicate(self, spec: str, run: CompletedRun) -> Outcome:
        return user_code.run_predicate(self._callables[spec], run, self._loop)
