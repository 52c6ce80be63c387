"""Defines the interface that every kind of expectation implements.

The built-in kinds, and the registry that lists them, are in `expectations.py`.
"""

from __future__ import annotations

import enum
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from zicato._util.strict_json import json_problem, parse_json
from zicato._util.text import shorten

T = TypeVar("T")

MOST_CALLS_FOR_GRADER = 100
LONGEST_VALUE_FOR_GRADER = 2_000
"""These two bound what tool calls add to the prompt of a model that grades."""


class MadeCall(Protocol):
    """Describes what a check reads of a tool call. The object is a `zicato.ToolCall`."""

    @property
    def name(self) -> str: ...

    @property
    def arguments(self) -> Any: ...

    @property
    def result(self) -> Any: ...

    @property
    def error(self) -> str | None: ...


class CompletedRun(Protocol):
    """Describes what a check reads of a run. The object is a `zicato.RunResult`."""

    @property
    def input(self) -> str: ...

    @property
    def final_output(self) -> str: ...

    @property
    def transcript(self) -> list[dict[str, str]]: ...

    @property
    def given(self) -> Sequence[int]: ...

    @property
    def tool_calls(self) -> Sequence[MadeCall]: ...


class Outcome(NamedTuple):
    """Holds what one check found."""

    score: float | None
    """From 0 to 1, or None if the expectation measures without passing or failing."""
    detail: str = ""
    """The reason for the score. Users and proposers read it."""
    is_source: bool = False
    """Whether `detail` is a line of the grader's source code, which no proposer may see."""
    metrics: Mapping[str, float] = MappingProxyType({})


class Needs(enum.Enum):
    """Says what a check needs, which decides where it runs and how long it may take."""

    NOTHING = enum.auto()
    """The check can neither hang nor raise, so it runs in the process that drives the run."""
    PROCESS = enum.auto()
    """The check may hang or raise, so it runs in the grading process, under a time limit."""
    MODEL = enum.auto()
    """The check runs in the grading process and calls the auxiliary model."""


class GraderTools:
    """Gives a check access to the user's code and to the auxiliary model.

    Only the grading process has them, and it passes a subclass. A kind that declares
    `Needs.NOTHING` gets this base class, whose methods raise.
    """

    def run_predicate(self, spec: str, run: CompletedRun) -> Outcome:
        """Call the user's predicate that `spec` names. It must be one of the kind's `callables`."""
        raise NotImplementedError("a kind that calls the user's code must declare Needs.PROCESS")

    def ask_model(
        self, *, task: str, reply_format: str, work: object, read: Callable[[dict[str, Any]], T]
    ) -> T:
        """Ask the auxiliary model for a verdict on `work`, and return what `read` makes of it.

        `task` says what to grade, and `reply_format` shows the JSON object to reply with. If
        `read` raises `ValueError`, the model is shown the message and asked again.
        """
        raise NotImplementedError("a kind that calls the model must declare Needs.MODEL")


class ExpectationKind(ABC):
    """Implements one value of an expectation's `kind`. An instance holds one validated spec."""

    name: ClassVar[str]
    """What users write as `kind`."""
    needs: ClassVar[Needs]
    slow_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that `check` imports. The grading server imports them once, before it forks."""
    fits_table_cell: ClassVar[bool] = False
    """Whether `zicato board import` offers the kind, with the text of a cell as the spec."""
    explains_miss: ClassVar[bool] = False
    """Whether the first line of a miss's detail says more about it than the reply does."""
    is_exclusive: ClassVar[bool] = False
    """Whether one reply can never satisfy two different specs."""

    def __init__(self, spec: Any, *, reads_conversation: bool) -> None:
        self.spec = spec
        self.reads_conversation = reads_conversation

    @classmethod
    @abstractmethod
    def validate(cls, spec: Any) -> Any:
        """Return `spec` as the JSON data to store and hash, or raise `ValueError` with a remedy."""

    @abstractmethod
    def check(self, run: CompletedRun, tools: GraderTools) -> Outcome:
        """Grade one run. An exception is reported as a broken grader, not as a failed run."""

    @abstractmethod
    def describe(self) -> str:
        """Return a phrase that completes "expected ..." in a report."""

    @property
    def answers(self) -> list[str]:
        """Return the right answers that the spec gives literally.

        Proposers may see those of training entries, and must never see those of the holdout.
        """
        return []

    @property
    def revealing_texts(self) -> list[str]:
        """Return the texts that would give a right answer away, wherever they appear."""
        return self.answers

    @property
    def has_verdict(self) -> bool:
        """Return whether the check passes or fails. If not, it only reports metrics."""
        return True

    @property
    def callables(self) -> list[str]:
        """Return the user's functions that the check calls, each as `pkg.module:name`.

        Their source files count towards the contract hash, and no proposer may change them.
        """
        return []

    @property
    def label(self) -> str:
        """Return the name of this check in the report of a grading error."""
        return self.name

    def agent_text(self, run: CompletedRun) -> str:
        """Return the last reply, or all the agent's replies if the conversation is to be read."""
        if not self.reads_conversation:
            return run.final_output
        # Neither the user's words nor given history may satisfy an expectation.
        own = (m for position, m in enumerate(run.transcript) if position not in run.given)
        return "\n".join(message["content"] for message in own if message["role"] == "assistant")


def conversation_for_grader(run: CompletedRun) -> list[dict[str, str]]:
    """Return the transcript for a model that grades. It marks replies that are not the agent's."""
    note = {"note": "given as history, so do not grade it"}
    return [
        message | note if position in run.given and message["role"] == "assistant" else message
        for position, message in enumerate(run.transcript)
    ]


def tool_calls_for_grader(run: CompletedRun) -> dict[str, Any]:
    """Return the part of a grading model's data that has the last tool calls, if there are any."""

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
    earlier = len(run.tool_calls) - len(calls)
    left_out = {"earlier_tool_calls_not_shown": earlier} if earlier else {}
    return {"tool_calls": calls, **left_out} if calls else {}


def texts_in(data: Any) -> Iterator[str]:
    """Yield each string and number in JSON data, as text."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)
    elif data is not None and not isinstance(data, bool):
        yield str(data)


def json_object(spec: Any) -> dict[str, Any]:
    """Return `spec` as a dict. It may be given as one, or as a string of JSON."""
    try:
        value = parse_json(spec) if isinstance(spec, str) else spec
    except json.JSONDecodeError as error:
        raise ValueError(json_problem(error)) from None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object, or a string that holds one.")
    return value
