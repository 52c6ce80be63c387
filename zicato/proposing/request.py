"""What a proposer is given. No holdout entry, or result of one, is ever in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from zicato.mutation.point import Point

if TYPE_CHECKING:  # the proposer's fork server imports this module, and does not need pydantic
    from zicato.mutation.proposal import Patch

ATTEMPTS = 3
"""A refused proposal goes back with the reason, twice at most."""


@dataclass(frozen=True, kw_only=True)
class EntryResult:
    entry_id: str
    input: str
    output: str
    expected: list[str]
    """The specs of the entry's `equals` and `expected_text` expectations."""
    passed: bool | None
    score: float | None
    comments: list[str]
    """What graders said, and the error of a run that did not complete."""


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """The parent's results on the train slice."""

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
    generation: str
    parent: str
    round_index: int
    hypothesis: Mapping[str, Any]
    patches: Sequence[Mapping[str, Any]]
    decision: str
    reason: str
    """The name of the rule that objected, without its details."""
    scalar_delta: float | None
    """On the train slice. Below 0 is better."""


@dataclass(frozen=True, kw_only=True)
class ProposalRequest:
    points: Mapping[str, Point]
    """Those that may be patched, as the parent has them."""
    brief: str = ""
    round_index: int = 0
    slot: int = 0
    """The position in this round's field, from 0."""
    feedback: Feedback = field(default_factory=Feedback)
    memory: Sequence[PastExperiment] = ()
    """Earlier experiments of the epoch, oldest first."""
    error: str | None = None
    """Why the previous attempt for this slot was refused."""
    seed: int = 0
    """For any random choice, so that `--zicato-seed` repeats it."""
    steer: str = ""
    """The angle that this sample should take, so that the `best_of_n` differ."""


@dataclass(frozen=True)
class ProposerInput:
    request: ProposalRequest
    files: Mapping[str, bytes]
    """Those of the parent that a proposer may read."""
    journal: Sequence[PastExperiment]
    """Like `request.memory`, but longer."""
    is_new: Callable[[Sequence[Patch]], bool] | None = None
    """For search: whether patches give a valid candidate that the epoch has not seen."""


@dataclass(frozen=True)
class Message:
    role: str
    content: str


Exchange = list[Message]


class Exhausted(Exception):
    """The proposer has nothing left to try."""


class Proposer(Protocol):
    def propose(self, briefing: ProposerInput, exchange: Exchange) -> object:
        """An unchecked proposal, on any thread. What is said on the way is added to `exchange`.

        Raises `Refused`, `Exhausted` or `InfrastructureError`.
        """
