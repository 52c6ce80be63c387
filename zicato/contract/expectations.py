"""Defines expectations, which decide whether a run passes, and judges, which only add to its loss.

To add a kind of expectation, subclass `ExpectationKind` here and list the class in `KINDS`.
Loading, grading, reports and feedback to proposers all work through that interface.
"""

from __future__ import annotations

import json
import re
import warnings
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from zicato._util import json_schema
from zicato._util.importing import is_spec
from zicato.contract.expectation_kind import (
    CompletedRun,
    ExpectationKind,
    GraderTools,
    Needs,
    Outcome,
    conversation_for_grader,
    json_object,
    tool_calls_for_grader,
)
from zicato.contract.tool_calls import ToolCallsKind
from zicato.contract.validation import Strict, Text

Severity = Literal["info", "warning", "critical"]


class EqualsKind(ExpectationKind):
    """Passes when the last reply is exactly the spec, apart from whitespace at either end."""

    name = "equals"
    needs = Needs.NOTHING
    fits_table_cell = True
    is_exclusive = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        return _text(spec)

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        return Outcome(float(run.final_output.strip() == self.spec.strip()))

    def describe(self) -> str:
        return repr(self.spec)

    @property
    def answers(self) -> list[str]:
        return [self.spec]


class ExpectedTextKind(ExpectationKind):
    """Passes when the agent's text contains the spec."""

    name = "expected_text"
    needs = Needs.NOTHING
    fits_table_cell = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        return _non_empty_text(spec)

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        return Outcome(float(self.spec in self.agent_text(run)))

    def describe(self) -> str:
        return f"text containing {self.spec!r}"

    @property
    def answers(self) -> list[str]:
        return [self.spec]


class RegexKind(ExpectationKind):
    """Passes when a regular expression matches somewhere in the agent's text."""

    name = "regex"
    needs = Needs.PROCESS  # A pattern can backtrack for ever.
    fits_table_cell = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        pattern = _non_empty_text(spec)
        try:
            # `re` warns about patterns that a later version of Python may read differently.
            with warnings.catch_warnings(action="ignore"):
                re.compile(pattern, re.DOTALL)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a valid regular expression: {error}.") from None
        return pattern

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        match = re.search(self.spec, self.agent_text(run), re.DOTALL)
        return Outcome(float(match is not None))

    def describe(self) -> str:
        return f"text matching /{self.spec}/"


class JsonSchemaKind(ExpectationKind):
    """Passes when the last reply is JSON that fits a JSON Schema."""

    name = "json_schema"
    needs = Needs.PROCESS
    slow_imports = ("jsonschema",)

    @classmethod
    def validate(cls, spec: Any) -> dict[str, Any]:
        schema = json_object(spec)
        json_schema.check_schema(schema)
        return schema

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        mismatch = json_schema.find_mismatch(self.spec, run.final_output)
        return Outcome(float(not mismatch), mismatch)

    def describe(self) -> str:
        return f"JSON that fits {json.dumps(self.spec, ensure_ascii=False)}"


class PredicateKind(ExpectationKind):
    """Scores a run with a function that the user wrote."""

    name = "predicate"
    needs = Needs.PROCESS

    @classmethod
    def validate(cls, spec: Any) -> str:
        name = _text(spec)
        if not is_spec(name):
            raise ValueError(f'"{name}" does not name a callable. Write "pkg.module:name".')
        return name

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        return tools.run_predicate(self.spec, run)

    def describe(self) -> str:
        return f"predicate {self.spec} to hold"

    @property
    def callables(self) -> list[str]:
        return [self.spec]

    @property
    def label(self) -> str:
        return f"predicate {self.spec}"


class Rubric(Strict):
    """Validates the spec of a `rubric` expectation."""

    rubric: Text
    scale: list[float] = Field(default=[0.0, 10.0], min_length=2, max_length=2)
    threshold: float | None = None

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        low, high = self.scale
        if low >= high:
            raise ValueError("the scale must be [lowest, highest].")
        if self.threshold is not None and not low <= self.threshold <= high:
            raise ValueError(f"the threshold must lie on the scale, from {low:g} to {high:g}.")
        return self


class RubricKind(ExpectationKind):
    """Has the auxiliary model grade a run, which passes if the grade reaches the threshold.

    Without a threshold, the grade is reported as the metric `rubric:score`, from 0 to 1.
    """

    name = "rubric"
    needs = Needs.MODEL

    @classmethod
    def validate(cls, spec: Any) -> dict[str, Any]:
        return Rubric.model_validate(json_object(spec)).model_dump()

    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        low, high = self.spec["scale"]
        work: dict[str, Any] = {"input": run.input, "output": run.final_output}
        if self.reads_conversation or run.given:
            work = {"conversation": conversation_for_grader(run)}
        work |= tool_calls_for_grader(run)
        grade, reason = tools.ask_model(
            task=f"You grade an AI agent's work against this rubric:\n\n{self.spec['rubric']}",
            reply_format=(
                '{"reason": "<one or two sentences>", '
                f'"score": <a number from {low:g} to {high:g}>}}'
            ),
            work=work,
            read=self._read_grade,
        )
        detail = f"graded {grade:g} of {high:g}. {reason}".strip()
        if not self.has_verdict:
            return Outcome(None, detail, metrics={"rubric:score": (grade - low) / (high - low)})
        return Outcome(float(grade >= self.spec["threshold"]), detail)

    def _read_grade(self, verdict: dict[str, Any]) -> tuple[float, str]:
        """Return the grade and the reason in the model's reply, or raise `ValueError`."""
        low, high = self.spec["scale"]
        grade: Any = verdict.get("score")
        is_number = isinstance(grade, int | float) and not isinstance(grade, bool)
        if not is_number or not low <= grade <= high:
            raise ValueError(f'"score" must be a number from {low:g} to {high:g}')
        return grade, str(verdict.get("reason", ""))

    def describe(self) -> str:
        minimum = f" of at least {self.spec['threshold']:g}" if self.has_verdict else ""
        return f"a grade{minimum} on: {self.spec['rubric']}"

    @property
    def has_verdict(self) -> bool:
        return self.spec["threshold"] is not None


KINDS: dict[str, type[ExpectationKind]] = {
    kind.name: kind
    for kind in (
        EqualsKind,
        ExpectedTextKind,
        RegexKind,
        JsonSchemaKind,
        PredicateKind,
        RubricKind,
        ToolCallsKind,
    )
}
"""Every kind of expectation, by name. This registry is not part of the public interface."""


class Expectation(Strict):
    """Holds one expectation of an entry, as the board file gives it."""

    kind: str
    spec: Any
    reads: Literal["final_output", "conversation_end"] = "final_output"

    @field_validator("kind", mode="before")
    @classmethod
    def _check_kind(cls, kind: object) -> str:
        """Return the name under which `KINDS` has this kind, whatever its letter case."""
        name = kind.strip().lower() if isinstance(kind, str) else ""
        if name not in KINDS:
            *others, last = map(repr, KINDS)
            choices = f"{', '.join(others)} or {last}"
            raise PydanticKnownError("literal_error", {"expected": choices})
        return name

    @field_validator("spec")
    @classmethod
    def _check_spec(cls, spec: Any, info: ValidationInfo) -> Any:
        if "kind" not in info.data:  # The kind is invalid, and that is reported already.
            return spec
        return KINDS[info.data["kind"]].validate(spec)

    @property
    def checker(self) -> ExpectationKind:
        """Return the object that checks and describes this expectation."""
        return KINDS[self.kind](self.spec, reads_conversation=self.reads == "conversation_end")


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


def _text(spec: Any) -> str:
    if not isinstance(spec, str):
        raise ValueError("must be text. Put it in quotes.")
    return spec


def _non_empty_text(spec: Any) -> str:
    if not (text := _text(spec)):
        raise ValueError("is empty, so any output would pass.")
    return text
