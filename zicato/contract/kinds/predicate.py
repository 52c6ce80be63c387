"""Defines `predicate`, which scores a run with a function that the user wrote."""

from __future__ import annotations

from typing import Any

from zicato._util.importing import is_spec
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Outcome, text_spec


class PredicateKind(ExpectationKind):
    """Gives a run the score that the function named by the spec returns."""

    typed_as = "text"

    @classmethod
    def validate(cls, spec: Any) -> str:
        name = text_spec(spec, may_be_empty=True)
        if not is_spec(name):
            raise ValueError(f'"{name}" does not name a callable. Write "pkg.module:name".')
        return name

    def check(self, run: CompletedRun) -> Outcome:
        return self.tools.run_predicate(self.spec, run)

    def describe(self) -> str:
        return f"predicate {self.spec} to hold"

    def describe_opposite(self) -> str:
        return f"predicate {self.spec} to fail"

    @property
    def callables(self) -> list[str]:
        return [self.spec]
