"""Defines the expectation `tool_calls`, which checks what the agent did and not what it said."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from zicato._util.secrets import without_secret_fields
from zicato._util.text import count, json_text, start_of
from zicato.contract.kinds.base import (
    CompletedRun,
    ExpectationKind,
    MadeCall,
    Needs,
    Outcome,
    json_object,
    texts_in,
)
from zicato.contract.kinds.json_value import mismatch
from zicato.contract.validation import Strict

TOOL_CALLS = "tool_calls"
"""The name of the kind."""
MOST_EXPECTED_CALLS = 200
"""Matching more calls in any order would take long, and could exceed Python's recursion limit."""
_CALLS_SHOWN = 30
_LONGEST_CALL = 200
"""These two bound the table that explains a miss."""

ToolName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Wanted = dict[str, Any]
"""An expected call, with the keys `name` and `arguments`."""


class ExpectedCall(Strict):
    """Validates one item of `calls`."""

    name: ToolName
    arguments: dict[str, Any] = Field(default_factory=dict)


class ToolCallsSpec(Strict):
    """Validates the spec of a `tool_calls` expectation."""

    calls: list[ExpectedCall] = Field(default_factory=list, max_length=MOST_EXPECTED_CALLS)
    order: Literal["any", "in_order", "exact"] = "any"
    never: list[ToolName] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.calls or self.never or self.order == "exact"):
            raise ValueError(
                'has neither "calls" nor "never", so any run would pass. To expect no call at '
                'all, write "order": "exact".'
            )
        if both := sorted({call.name for call in self.calls}.intersection(self.never)):
            raise ValueError(f'"{both[0]}" is in both "calls" and "never", so no run could pass.')
        return self


class ToolCallsKind(ExpectationKind):
    """Passes when the agent made each expected call, and called no forbidden tool."""

    needs = Needs.NOTHING
    explains_miss = True

    @classmethod
    def validate(cls, spec: Any) -> dict[str, Any]:
        return ToolCallsSpec.model_validate(json_object(spec)).model_dump()

    def check(self, run: CompletedRun) -> Outcome:
        """The first line of a miss's detail names only tools, since arguments may be private."""
        if problem := self._problem(run.tool_calls):
            return Outcome(0.0, "\n".join([problem, *self._side_by_side(run.tool_calls)]))
        return Outcome(1.0)

    def describe(self) -> str:
        order = self.spec["order"]
        calls = ", ".join(self.answers)
        if order == "exact":
            return f"exactly the calls {calls}" if calls else "no tool call"
        parts = [f"the calls {calls}" + (", in this order" if order == "in_order" else "")]
        parts = parts if calls else []
        never = ", ".join(self.spec["never"])
        return "; ".join([*parts, *([f"no call of {never}"] if never else [])])

    @property
    def answers(self) -> list[str]:
        return [format_call(call["name"], call["arguments"]) for call in self.spec["calls"]]

    @property
    def revealing_texts(self) -> list[str]:
        """Return each call with arguments, and their values. A tool's name is no secret."""
        calls = [call for call in self.spec["calls"] if call["arguments"]]
        values = texts_in([call["arguments"] for call in calls])
        return [*(format_call(call["name"], call["arguments"]) for call in calls), *values]

    def _problem(self, made: Sequence[MadeCall]) -> str:
        """Return the first way in which the calls miss the spec, or the empty string."""
        wanted = self.spec["calls"]
        order = self.spec["order"]
        for call in made:
            if call.name in self.spec["never"]:
                return f"{call.name} was called, and must not be"
        if missing := _first_unmatched(wanted, made):
            return _why_missing(missing, made)
        if order == "exact" and len(made) != len(wanted):
            return f"the agent made {count(len(made), 'tool call')}, and not {len(wanted)}"
        remaining = iter(made)
        if order != "any" and not all(any(_fits(w, call) for call in remaining) for w in wanted):
            return "the calls were made in another order"
        return ""

    def _side_by_side(self, made: Sequence[MadeCall]) -> list[str]:
        """Return the lines of a table with the expected calls, and the actual ones."""
        expected = [*self.answers, *(f"never {name}" for name in self.spec["never"])]
        actual = [format_call(call.name, without_secret_fields(call.arguments)) for call in made]
        left, right = _column("expected calls", expected), _column("actual calls", actual)
        width = max(map(len, left))
        return [f"{a:<{width}} | {b}".rstrip() for a, b in zip_longest(left, right, fillvalue="")]


def format_call(name: str, arguments: Any) -> str:
    """Return a call as it would be written in code, such as `refund(order=7)`."""
    if isinstance(arguments, dict):
        inner = ", ".join(f"{key}={json_text(value)}" for key, value in arguments.items())
    else:
        inner = "..." if arguments is None else json_text(arguments)
    return f"{name}({inner})"


def _fits(wanted: Wanted, call: MadeCall) -> bool:
    has_arguments = not wanted["arguments"] or not mismatch(call.arguments, wanted["arguments"])
    return call.name == wanted["name"] and has_arguments


def _first_unmatched(wanted: Sequence[Wanted], made: Sequence[MadeCall]) -> Wanted | None:
    """Give each expected call an actual call of its own, and return the first that gets none.

    An earlier choice is changed if that helps, so the order of the expected calls does not matter.
    """
    fitting = [[n for n, call in enumerate(made) if _fits(each, call)] for each in wanted]
    owners: dict[int, int] = {}

    def assign(index: int, tried: set[int]) -> bool:
        for position in fitting[index]:
            if position not in tried:
                tried.add(position)
                if position not in owners or assign(owners[position], tried):
                    owners[position] = index
                    return True
        return False

    return next((each for index, each in enumerate(wanted) if not assign(index, set())), None)


def _why_missing(wanted: Wanted, made: Sequence[MadeCall]) -> str:
    name = wanted["name"]
    same_tool = [call for call in made if call.name == name]
    if not same_tool:
        return f"{name} was not called" + ("" if made else ", and no tool call was recorded")
    if any(_fits(wanted, call) for call in same_tool):
        return f"{name} was called too few times"
    if all(call.arguments is None for call in same_tool):
        return f"{name} was called, but no arguments were recorded"
    differing = min(
        (
            [
                key
                for key, value in wanted["arguments"].items()
                if mismatch(call.arguments, {key: value})
            ]
            for call in same_tool
        ),
        key=len,
    )
    return f"{name} was called with a wrong or missing argument: {', '.join(differing)}"


def _column(title: str, calls: Sequence[str]) -> list[str]:
    shown = [start_of(call, _LONGEST_CALL) for call in calls[:_CALLS_SHOWN]] or ["none"]
    more = [f"and {len(calls) - _CALLS_SHOWN} more"] if len(calls) > _CALLS_SHOWN else []
    return [title, *shown, *more]
