"""Defines the interface that every kind of expectation implements.

The built-in kinds, and the registry that lists them, are in `expectations.py`.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

T = TypeVar("T")


class CompletedRun(Protocol):
    """Describes what a check reads of a run. The object is a `zicato.RunResult`."""

    @property
    def input(self) -> str: ...

    @property
    def final_output(self) -> str: ...

    @property
    def transcript(self) -> list[dict[str, str]]: ...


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
        # The user's own words must not satisfy an expectation, so they are left out.
        return "\n".join(m["content"] for m in run.transcript if m["role"] == "assistant")
