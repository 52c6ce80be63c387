"""Defines `rubric`, and what a model that grades is shown of a run."""

from __future__ import annotations

import json
import re
from typing import Any, Self

from pydantic import Field, model_validator

from zicato._util.text import shorten
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Needs, Outcome, json_object
from zicato.contract.validation import Strict, Text

_DEFAULT_THRESHOLD = 7
"""The grade out of 10 that passes a rubric which a command makes from a text."""
MOST_CALLS_FOR_GRADER = 100
LONGEST_VALUE_FOR_GRADER = 2_000
"""These two bound what tool calls add to the prompt of a model that grades."""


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

    needs = Needs.MODEL
    grades_reasoning = True

    @classmethod
    def validate(cls, spec: Any) -> dict[str, Any]:
        return Rubric.model_validate(json_object(spec)).model_dump()

    def check(self, run: CompletedRun) -> Outcome:
        low, high = self.spec["scale"]
        work: dict[str, Any] = {"input": run.input, "output": run.final_output}
        if self.reads_conversation or run.given:
            work = {"conversation": conversation_for_grader(run)}
        work |= facts_for_grader(run)
        grade, reason = self.tools.ask_model(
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
        if isinstance(grade, str) and re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", grade):
            grade = float(grade)
        is_number = isinstance(grade, int | float) and not isinstance(grade, bool)
        if not is_number or not low <= grade <= high:
            raise ValueError(f'"score" must be a number from {low:g} to {high:g}')
        return grade, str(verdict.get("reason", ""))

    def describe(self) -> str:
        minimum = f" of at least {self.spec['threshold']:g}" if self.has_verdict else ""
        return f"a grade{minimum} on: {self.spec['rubric']}"

    def describe_opposite(self) -> str:
        return f"a grade below {self.spec['threshold']:g} on: {self.spec['rubric']}"

    @property
    def has_verdict(self) -> bool:
        return self.spec["threshold"] is not None


def rubric_spec(text: str) -> dict[str, Any]:
    """Return the spec for a rubric of which only the text is given."""
    return {"rubric": text, "threshold": _DEFAULT_THRESHOLD}


def conversation_for_grader(run: CompletedRun) -> list[dict[str, str]]:
    """Return the transcript for a model that grades. It marks replies that are not the agent's."""
    note = {"note": "given as history, so do not grade it"}
    return [
        message | note if position in run.given and message["role"] == "assistant" else message
        for position, message in enumerate(run.transcript)
    ]


def facts_for_grader(run: CompletedRun) -> dict[str, Any]:
    """Return the entry's context and the last tool calls, as far as there are any."""

    def bounded(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        is_long = len(text) > LONGEST_VALUE_FOR_GRADER
        return shorten(text, LONGEST_VALUE_FOR_GRADER) if is_long else value

    calls = [
        {
            key: bounded(value)
            for key in ("name", "arguments", "result", "error")
            if (value := getattr(call, key)) is not None
        }
        for call in run.tool_calls[-MOST_CALLS_FOR_GRADER:]
    ]
    facts = {
        "context": run.context,
        "tool_calls": calls,
        "earlier_tool_calls_not_shown": len(run.tool_calls) - len(calls),
    }
    return {key: value for key, value in facts.items() if value}
