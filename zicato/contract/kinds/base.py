"""Defines the interface that every kind of expectation implements."""

from __future__ import annotations

import enum
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from zicato._util.strict_json import json_problem, parse_json

T = TypeVar("T")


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
    def context(self) -> Mapping[str, Any]: ...

    @property
    def transcript(self) -> list[dict[str, str]]: ...

    @property
    def given(self) -> Sequence[int]: ...

    @property
    def tool_calls(self) -> Sequence[MadeCall]: ...


@dataclass(frozen=True)
class Outcome:
    """Holds what one check found."""

    score: float | None
    """From 0 to 1, or None if the expectation measures without passing or failing."""
    detail: str = ""
    """The reason for the score. Users and proposers read it."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    is_source: bool = field(default=False, kw_only=True)
    """Whether `detail` shows the grader's source code, which no proposer may see."""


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
    """Implements one value of an expectation's `kind`. An instance holds one validated spec.

    A package's kind implements `check`, and may override `validate`, `describe` and `answers`.
    The other members are private to zicato.
    """

    needs: ClassVar[Needs] = Needs.PROCESS
    slow_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that `check` imports. The grading server imports them once, before it forks."""
    typed_as: ClassVar[Literal["text", "text or list", "json"]] = "json"
    """How to read a spec that was typed into a table's cell."""
    explains_miss: ClassVar[bool] = False
    """Whether the first line of a miss's detail says more about it than the reply does."""
    is_exclusive: ClassVar[bool] = False
    """Whether one reply can never satisfy two different specs."""
    grades_reasoning: ClassVar[bool] = False
    """Whether a reasoning block in the reply counts as a part of the answer."""

    spec: Any

    def __init__(
        self, spec: Any, *, reads_conversation: bool = False, tools: GraderTools | None = None
    ) -> None:
        self.spec = spec
        self.reads_conversation = reads_conversation
        self.tools = tools or GraderTools()

    @classmethod
    def validate(cls, spec: Any) -> Any:
        """Return `spec` as the JSON data to store and hash, or raise `ValueError` with a remedy."""
        return spec

    @abstractmethod
    def check(self, run: Any) -> Outcome:
        """Grade a `RunResult`. An exception is reported as a broken grader, not as a failed run."""

    def describe(self) -> str:
        """Return a phrase that completes "expected ..." in a report."""
        return f"{type(self).__name__}({json.dumps(self.spec, ensure_ascii=False)})"

    def describe_opposite(self) -> str:
        """Return the phrase of `describe` for an expectation that has `"not": true`."""
        return f"anything but {self.describe()}"

    def spec_warnings(self) -> list[str]:
        """Return the ways in which a valid spec checks something else than its author may think."""
        return []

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

        Their source files count towards the contract hash, and no proposer may change them. A
        package's kind is such a function itself.
        """
        kind = type(self)
        is_built_in = kind.__module__.startswith(f"{__package__}.")
        return [] if is_built_in else [f"{kind.__module__}:{kind.__qualname__}"]

    def agent_text(self, run: CompletedRun) -> str:
        """Return the last reply, or all the agent's replies if the conversation is to be read."""
        if not self.reads_conversation:
            return run.final_output
        # Neither the user's words nor given history may satisfy an expectation.
        own = (m for position, m in enumerate(run.transcript) if position not in run.given)
        return "\n".join(message["content"] for message in own if message["role"] == "assistant")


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


def text_spec(spec: Any, *, may_be_empty: bool = False) -> str:
    """Return `spec` if it is text, or raise `ValueError`."""
    if not isinstance(spec, str):
        raise ValueError("must be text. Put it in quotes.")
    if not spec and not may_be_empty:
        raise ValueError("is empty, so any output would pass.")
    return spec
