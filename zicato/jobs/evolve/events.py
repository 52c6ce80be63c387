"""What evolve tells its listener, in roughly the order in which it happens."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from zicato.contract.scoring import Scoring
from zicato.engine.events import Event
from zicato.engine.stops import Stop
from zicato.tournament.cost.estimate import Cost
from zicato.workspace.records import Round, Slot


@dataclass(frozen=True, kw_only=True)
class EpochClosed(Event):
    """An epoch has become read-only."""

    workspace: Path
    epoch: str


@dataclass(frozen=True, kw_only=True)
class EpochRolled(Event):
    """A new epoch has replaced the current one, which could not go on."""

    before: str
    after: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class Rebased(Event):
    """The epoch `after` begins from the working tree. If it already did, it is also `before`."""

    before: str
    after: str


@dataclass(frozen=True, kw_only=True)
class EvolveStarted(Event):
    """The epoch is open, and the first round is about to begin."""

    epoch: str
    champion: str
    entries: int
    holdout_entries: int
    scoring: Scoring
    proposer: str
    cost: Cost
    """That of the next round."""
    gain_runs: int
    max_runs: int | None
    rounds: int | None
    """How many rounds are planned, or None if only a cap ends them."""


@dataclass(frozen=True, kw_only=True)
class RoundStarted(Event):
    """A round begins, or an interrupted one is played again from its stored runs."""

    index: int
    resumed: bool

    @property
    def activity(self) -> str:
        return f"round {self.index}{', resumed' if self.resumed else ''}"


@dataclass(frozen=True, kw_only=True)
class ProposalsRequested(Event):
    """A proposer that may be slow is being asked to fill some slots."""

    proposer: str
    slots: int


@dataclass(frozen=True, kw_only=True)
class SlotAnswered(Event):
    """The proposer has filled a slot, or has used up its attempts for it."""

    index: int
    slot: Slot
    critic_problem: str


@dataclass(frozen=True, kw_only=True)
class ChallengerEntered(Event):
    """A challenger has joined the round."""

    id: str
    parent: str
    idea: str


@dataclass(frozen=True, kw_only=True)
class RoundClosed(Event):
    """A round is decided and stored. The next three events are the arguments of public hooks."""

    record: Round
    finalist: str | None


@dataclass(frozen=True, kw_only=True)
class DuelDecided(Event):
    """The gate has decided between the champion and a finalist."""

    epoch: str
    round_index: int
    champion: str
    challenger: str
    decision: str
    reason: str
    scalar: float | None
    champion_scalar: float | None


@dataclass(frozen=True, kw_only=True)
class Promoted(Event):
    """A challenger has become the champion."""

    id: str
    epoch: str
    parent: str
    round_index: int


@dataclass(frozen=True, kw_only=True)
class RoundFinished(Event):
    """A round is over."""

    epoch: str
    round_index: int
    champion_before: str
    champion_after: str
    challengers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class MeasuringGain(Event):
    """The rounds are over, and the champion is being compared with the user's source."""

    champion: str
    source: str

    @property
    def activity(self) -> str:
        return f"measuring the gain of {self.champion} over {self.source} on fresh runs"


@dataclass(frozen=True, kw_only=True)
class EvolveEnded(Event):
    """Everything is stored. The workspace stays locked until the listener returns."""

    workspace: Path
    epoch: str
    stop: Stop | None
