"""What a proposer is given. No holdout entry, or result of one, is ever in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from zicato.mutation.point import Point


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


class Exhausted(Exception):
    """The proposer has nothing left to try."""


class Proposer(Protocol):
    sees_everything: bool
    """Whether it gets the train entries' text whatever the contract says. A model must not."""

    def propose(self, request: ProposalRequest) -> object:
        """An unchecked proposal. Raises `Refused`, `Exhausted` or `InfrastructureError`."""

    def close(self) -> None: ...
