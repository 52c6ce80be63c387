"""Defines a proposal as it is stored: a hypothesis, and the patches that test it."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from zicato.contract.validation import Strict, Text

Direction = Literal["decrease", "increase", "neutral", "decrease_or_neutral", "increase_or_neutral"]

_VALUE_KEYS = {"replace": "new_content", "set_numeric": "new_numeric", "set_enum": "new_enum"}
"""For each op of a patch, the key that holds the new value."""


class Refused(Exception):
    """Reports that a proposal cannot become a challenger. The reason goes back to the proposer."""


class DriftMovement(Strict):
    """Predicts how the count of one kind of drift will change."""

    kind: Text
    direction: Direction
    magnitude: str = ""


class MetricMovement(Strict):
    """Predicts how one metric will change."""

    metric_name: Text
    direction: Direction
    magnitude: str = ""


class Hypothesis(Strict):
    """Says what a change is meant to do, and predicts its effects."""

    core_idea: Text
    modulating: list[str] = Field(default_factory=list)
    """The ids of the points that the proposal changes."""
    why: str = ""
    expected_pass_rate_delta: str = ""
    risks: str = ""
    expected_drift_movements: list[DriftMovement] = Field(default_factory=list)
    expected_metric_movements: list[MetricMovement] = Field(default_factory=list)

    @field_validator("expected_pass_rate_delta", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        if type(value) is int:  # An int may be too large to format as a float.
            return f"{value:+d}"
        return f"{value:+g}" if type(value) is float else value


def as_text(value: Any) -> Any:
    """Return a number as text, and a text with the halves of its surrogate pairs joined."""
    if not isinstance(value, str):
        return str(value) if type(value) in (int, float) else value
    try:  # JSON and Python literals can spell an emoji as two surrogates, or leave one out.
        return value.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ValueError("holds half of a Unicode character.") from None


class Patch(Strict):
    """Gives one mutation point a new value."""

    mutation_id: Text
    op: Literal["replace", "set_numeric", "set_enum"] = "replace"
    new_content: str | None = None
    new_numeric: float | None = None
    new_enum: str | None = None
    rationale: str = ""

    @field_validator("new_content", "new_enum", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return as_text(value)

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        self.require_value_of_op()
        return self

    def require_value_of_op(self) -> None:
        """Raise `ValueError` unless the patch has the value that its op takes, and no other."""
        given = [key for key in _VALUE_KEYS.values() if getattr(self, key) is not None]
        if given != [_VALUE_KEYS[self.op]]:
            raise ValueError(f'the op "{self.op}" takes "{_VALUE_KEYS[self.op]}", and only that.')


class Proposal(Strict):
    """Holds a hypothesis and its patches."""

    hypothesis: Hypothesis
    patches: list[Patch] = Field(min_length=1)
