"""Defines what a proposer is given. It never includes a holdout entry, or the result of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from zicato.mutation.point import Point

if TYPE_CHECKING:  # the proposer's fork server imports this module, and does not need pydantic
    from zicato.mutation.proposal import Patch

MAX_ATTEMPTS = 3
"""Attempts at one proposal. After a refusal, the proposer is told the reason and tries again.

More attempts would rescue more slots, but a proposer that cannot succeed pays for all of them.
"""
HISTORY = ".zicato/history"
"""Where a proposer finds the history: in a command's scratch copy, and through the tools."""
HISTORY_INDEX = "index.md"


@dataclass(frozen=True, kw_only=True)
class EntryResult:
    """Describes one run of the parent on a train entry."""

    entry_id: str
    input: str
    output: str
    expected: list[str]
    """The right answers that the entry's expectations give literally."""
    passed: bool | None
    score: float | None
    comments: list[str]
    """What graders said, and the error of a run that did not complete."""
    trace: Sequence[str] = ()
    """For a run that went wrong, a short line for each step between its input and its output."""
    cause: int | None = None
    """A number that is shared by the runs that went wrong in the same way, or None."""


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """Summarizes the parent's results on the train entries."""

    entries: int = 0
    passed: int = 0
    failed: int = 0
    not_completed: int = 0
    scalar: float = 0.0
    channels: Mapping[str, float] = field(default_factory=dict)
    drift_counts: Mapping[str, float] = field(default_factory=dict)
    results: Sequence[EntryResult] = ()
    """Empty under `restrict_proposer_visibility`."""
    exemplars: Sequence[Sequence[Mapping[str, Any]]] = ()
    """Up to `process_exemplars` windows of redacted events, each around a failure."""


@dataclass(frozen=True, kw_only=True)
class PastExperiment:
    """Describes an earlier challenger: what it changed, and what was decided about it."""

    generation: str
    parent: str
    round_index: int
    hypothesis: Mapping[str, Any]
    patches: Sequence[Mapping[str, Any]]
    decision: str
    reason: str
    """The name of the rule that objected, without its details."""
    scalar_delta: float | None
    """The change in loss on the train entries. Below 0 is better."""
    fixed: Sequence[str] = ()
    """The ids of the train entries on which it scored higher than the champion of its round."""
    broke: Sequence[str] = ()
    """Those on which it scored lower. Both are empty under `restrict_proposer_visibility`."""


@dataclass(frozen=True, kw_only=True)
class ProposalRequest:
    """Asks for one proposal. This is the first argument of a user's `propose`."""

    points: Mapping[str, Point]
    """The mutation points that may be patched, with the parent's content."""
    brief: str = ""
    round_index: int = 0
    slot: int = 0
    """The challenger's position in this round, from 0."""
    feedback: Feedback = field(default_factory=Feedback)
    memory: Sequence[PastExperiment] = ()
    """Earlier experiments of the epoch, oldest first."""
    error: str | None = None
    """Why the previous attempt for this slot was refused."""
    seed: int = 0
    """Use this for any random choice, so that `--zicato-seed` repeats it."""
    steer: str = ""
    """The approach that this sample should take, so that the `best_of_n` samples differ."""


@dataclass(frozen=True)
class ProposerInput:
    """Holds a request, together with the data that the proposer's tools read."""

    request: ProposalRequest
    files: Mapping[str, bytes]
    """The parent's files that the proposer may read."""
    journal: Sequence[PastExperiment]
    """Like `request.memory`, but it goes further back."""
    is_new: Callable[[Sequence[Patch]], bool] | None = None
    """For search: returns whether patches give a valid candidate that the epoch has not seen."""
    history: Mapping[str, Path] = field(default_factory=dict)
    """The files on earlier generations, by their names within `HISTORY`, the latest first."""


@dataclass(frozen=True)
class Message:
    """Records one message to or from a proposer."""

    role: str
    content: str


MessageLog = list[Message]
"""The messages of one attempt, in order. They are stored in `proposer.json`."""


class Exhausted(Exception):
    """The proposer has nothing left to try."""


class Proposer(Protocol):
    """Makes proposals. The implementations are in `zicato.proposing.proposers`."""

    def propose(self, inputs: ProposerInput, messages: MessageLog, /) -> object:
        """Return a proposal, which the caller validates. Several threads may call this at once.

        Every message to or from a model or a command is appended to `messages`.
        Raises `Refused`, `Exhausted` or `InfrastructureError`.
        """
