"""Defines `equals`, `expected_text` and `regex`, which compare a reply exactly as it is."""

from __future__ import annotations

import re
import warnings
from typing import Any

from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Needs, Outcome, text_spec
from zicato.contract.kinds.lookalikes import folded, hidden_difference, plain, why_not_found


class EqualsKind(ExpectationKind):
    """Passes when the last reply is exactly the spec, apart from whitespace at either end."""

    needs = Needs.NOTHING
    typed_as = "text"
    is_exclusive = True
    grades_reasoning = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        return text_spec(spec, may_be_empty=True)

    def check(self, run: CompletedRun) -> Outcome:
        expected, actual = self.spec.strip(), run.final_output.strip()
        if expected == actual:
            return Outcome(1.0)
        return Outcome(0.0, hidden_difference(expected, actual))

    def describe(self) -> str:
        return repr(self.spec)

    @property
    def answers(self) -> list[str]:
        return [self.spec]


class ExpectedTextKind(ExpectationKind):
    """Passes when the agent's text contains the spec."""

    needs = Needs.NOTHING
    typed_as = "text"
    grades_reasoning = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        return text_spec(spec)

    def check(self, run: CompletedRun) -> Outcome:
        text = self.agent_text(run)
        if self.spec in text:
            return Outcome(1.0)
        looks_present = folded(self.spec) and folded(self.spec) in folded(text)
        return Outcome(0.0, why_not_found(self.spec, text) if looks_present else "")

    def describe(self) -> str:
        return f"text containing {self.spec!r}"

    def describe_opposite(self) -> str:
        return f"text without {self.spec!r}"

    @property
    def answers(self) -> list[str]:
        return [self.spec]


class RegexKind(ExpectationKind):
    """Passes when a regular expression matches somewhere in the agent's text."""

    needs = Needs.PROCESS  # A pattern can backtrack for ever.
    typed_as = "text"
    grades_reasoning = True

    @classmethod
    def validate(cls, spec: Any) -> str:
        pattern = text_spec(spec)
        try:
            # `re` warns about patterns that a later version of Python may read differently.
            with warnings.catch_warnings(action="ignore"):
                re.compile(pattern, re.DOTALL)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a valid regular expression: {error}.") from None
        return pattern

    def check(self, run: CompletedRun) -> Outcome:
        text = self.agent_text(run)
        if re.search(self.spec, text, re.DOTALL):
            return Outcome(1.0)
        looks_present = plain(text) != text and re.search(self.spec, plain(text), re.DOTALL)
        return Outcome(0.0, why_not_found(self.spec, text) if looks_present else "")

    def describe(self) -> str:
        return f"text matching /{self.spec}/"

    def describe_opposite(self) -> str:
        return f"text that does not match /{self.spec}/"
