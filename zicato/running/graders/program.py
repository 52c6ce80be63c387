"""The program of a grading process. It imports the working tree, and never a candidate."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from typing import Any

from zicato._util import importing
from zicato.isolation.program import Imports, LinkMeter, Loop, failure
from zicato.isolation.wire import Link
from zicato.llm.model import Model, load_backend
from zicato.running.graders import checks, model
from zicato.running.graders.reads import Reads
from zicato.scoring.plugins import call_plugin


class GraderProgram:
    def __init__(
        self, specs: Sequence[str], modules: Sequence[str], model: str | None, patience: float
    ) -> None:
        self._imports = Imports(os.getcwd())
        self._reads = Reads(os.getcwd())
        self._callables = {spec: importing.load(spec) for spec in specs}
        self._backend = load_backend(model) if model else None
        self._patience = patience
        for module in modules:
            importlib.import_module(module)
        self._imported = self._imports.news()

    def serve(self, link: Link) -> None:
        self._loop, self._meter = Loop(), LinkMeter(link)
        self._built_model: Model | None = None
        while True:
            job, *arguments = link.receive()
            try:
                answer = {"type": "done", "value": getattr(self, job)(*arguments)}
            except checks.BadVerdict as error:
                answer = {"type": "error", "error": str(error)}
            except Exception as error:
                answer = failure(error)
            imported = self._imports.news()
            # A module that is imported only now is read from the working tree each time.
            read = sorted({*self._reads.files(), *imported} - {*self._imported})
            link.send({**answer, "imported": self._imported + imported, "read": read})

    @property
    def _model(self) -> Model:
        assert self._backend is not None, "loading the contract checks for a model"
        self._built_model = self._built_model or Model(
            self._backend, self._patience, self._meter, self._meter.warn
        )
        return self._built_model

    def expect(self, expectation: Any, result: Any) -> Any:
        if expectation.kind == "rubric":
            check = model.grade_rubric(self._model, expectation, result)
        elif expectation.kind == "predicate":
            check = checks.check_predicate(self._callables[expectation.spec], result, self._loop)
        else:
            check = checks.check_text(expectation, result)
        return check.model_dump()

    def judge(self, judge: Any, result: Any) -> Any:
        if judge.mode == "inline":
            violation = model.ask_inline_judge(self._model, judge, result)
        else:
            violation = checks.ask_python_judge(
                self._callables[judge.body], judge, result, self._loop
            )
        return violation and violation.model_dump()

    def play_user(self, persona: Any, transcript: Any) -> Any:
        return model.next_user_message(self._model, persona, transcript)

    def reduce(self, spec: str, drift: Any, token: str) -> Any:
        return call_plugin(self._callables[spec], drift, drift.builtin_loss, token)
