"""The interface through which a round gets its challengers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.verdict import Rule, Verdict


class ChallengerSource(Protocol):
    """Creates the challengers of one round, and checks the rules that need their files."""

    def fork(self, parent: str, count: int) -> list[str]:
        """Return up to `count` new children of `parent` that may run, oldest first."""

    def screen_runs(self) -> int:
        """Return how many runs the screening of proposals has taken in this round so far."""

    def placebo(self) -> str:
        """Return a new generation that has exactly the champion's source."""

    def complexity(self, generation: str) -> int:
        """Return the size of a generation's change against the champion."""

    def admission_rules(self) -> Mapping[str, Sequence[Rule]]:
        """Return the rules that each challenger passed or failed before its first run."""

    def integrity_rules(self, train: Pairs, verdict: Verdict) -> Sequence[Rule]:
        """Return the last rules for a finalist that has passed all the others on these pairs."""
