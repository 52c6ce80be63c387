"""The one interface through which deciding code gets runs and challengers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from zicato.scoring.loss import Loss

Purpose = Literal["screen", "select", "crown", "guard", "gain", "audit"]


class RunKey(NamedTuple):
    generation: str
    entry: str
    replicate: int


class Evaluator(Protocol):
    def run(self, units: Sequence[RunKey], seconds: float | None = None) -> Mapping[RunKey, Loss]:
        """The units' losses, measured once and then remembered.

        A unit is absent if a grader broke on it, or if the units before it took `seconds`.
        """

    def grading_error(self, unit: RunKey) -> str:
        """Of an absent unit. Empty if it was never launched."""

    def replicate(self, purpose: Purpose, key: str, reuse: bool = False) -> int:
        """See `ReplicateAllocator.number`."""

    def is_old(self, unit: RunKey) -> bool:
        """Whether an earlier invocation measured the unit, or it failed in an earlier round."""

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        """Whether one round of one invocation made both of these measured units."""

    def run_again(self, units: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        """Make these runs anew, with the same seeds. The results replace nothing."""

    def drop_stored(self) -> None:
        """Have later rounds make selection's runs anew, since the stored ones no longer hold."""


class ChallengerSource(Protocol):
    def fork(self, parent: str, count: int) -> list[str]:
        """Up to `count` new challengers, oldest first, each fit to run."""

    def screen_runs(self) -> int:
        """What trying candidates out has cost in this round so far."""

    def placebo(self) -> str:
        """A new generation that is the champion in all but name."""

    def complexity(self, generation: str) -> int:
        """The size of its change against the champion."""
