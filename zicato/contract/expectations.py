"""Defines expectations, which decide whether a run passes, and judges, which only add to its loss.

The kinds of expectation are in `kinds/`.
"""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from zicato._util.importing import is_spec
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, GraderTools, Outcome
from zicato.contract.kinds.registry import find_kind, kind_names
from zicato.contract.validation import Strict, Text

Severity = Literal["info", "warning", "critical"]


class Expectation(Strict):
    """Holds one expectation of an entry, as the board file gives it."""

    model_config = ConfigDict(serialize_by_alias=True)

    kind: str
    spec: Any
    reads: Literal["final_output", "conversation_end"] = "final_output"
    is_negated: bool = Field(default=False, alias="not")

    @classmethod
    def known_keys(cls) -> list[str]:
        return ["kind", "spec", "reads", "not"]

    @field_validator("kind", mode="before")
    @classmethod
    def _check_kind(cls, kind: object) -> str:
        """Return the name of the kind in lower case."""
        name = kind.strip().lower() if isinstance(kind, str) else ""
        try:
            find_kind(name)
        except KeyError:
            *others, last = map(repr, kind_names())
            choices = f"{', '.join(others)} or {last}"
            raise PydanticKnownError("literal_error", {"expected": choices}) from None
        return name

    @field_validator("spec")
    @classmethod
    def _check_spec(cls, spec: Any, info: ValidationInfo) -> Any:
        if "kind" not in info.data:  # The kind is invalid, and that is reported already.
            return spec
        return find_kind(info.data["kind"]).validate(spec)

    @model_validator(mode="after")
    def _check_negation(self) -> Self:
        if self.is_negated and not self.checker.has_verdict:
            raise ValueError('"not" needs an expectation that can pass or fail. Set a threshold.')
        return self

    @property
    def checker(self) -> ExpectationKind:
        """Return the object that holds the spec. It knows nothing of `not`."""
        return self._checker(None)

    @property
    def answers(self) -> list[str]:
        return [] if self.is_negated else self.checker.answers

    @property
    def label(self) -> str:
        """Return the name of this expectation in the report of a grading error."""
        return f"{self.kind} {self.spec}" if self.spec in self.checker.callables else self.kind

    def describe(self) -> str:
        """Return a phrase that completes "expected ..." in a report."""
        return self.checker.describe_opposite() if self.is_negated else self.checker.describe()

    def check(self, run: CompletedRun, tools: GraderTools | None = None) -> Outcome:
        """Grade a run. `tools` is needed unless the kind declares `Needs.NOTHING`."""
        outcome = self._checker(tools).check(run)
        if not isinstance(outcome, Outcome):
            raise TypeError(f"check must return a zicato.Outcome, not {type(outcome).__name__}")
        if not self.is_negated:
            return outcome
        is_met = outcome.score == 0
        return Outcome(float(is_met), "" if is_met else outcome.detail, outcome.metrics)

    def _checker(self, tools: GraderTools | None) -> ExpectationKind:
        reads_conversation = self.reads == "conversation_end"
        return find_kind(self.kind)(self.spec, reads_conversation=reads_conversation, tools=tools)


class Judge(Strict):
    """Holds a rule that a run may violate. A model or a function of the user's checks it."""

    name: Text
    mode: Literal["inline", "python"]
    body: Text
    """The rule in words if the mode is `inline`, and else `pkg.module:name`."""
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _check_body(self) -> Self:
        if self.mode == "python" and not is_spec(self.body):
            raise ValueError('the body of a python judge names a callable, as "pkg.module:name".')
        return self

    @property
    def needs_model(self) -> bool:
        return self.mode == "inline"
