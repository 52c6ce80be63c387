"""Hands out replicate numbers, so that no seed is replayed and no stored run is overwritten."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Purpose = Literal["screen", "select", "crown", "guard", "gain", "audit", "eval"]
"""What runs are for. `select` runs choose a finalist, and `crown` runs test it."""
Check = Literal["", "entry", "steady", "floor"]
"""Which check a `guard` run serves: for a broken entry, for determinism, or for `min_pass_rate`."""


class ReplicateKey(NamedTuple):
    """Says what a replicate number is for. Its text is stored, and so must never change."""

    purpose: Purpose
    position: int | str
    """Which sweep or rerun it is."""
    duel: str = ""
    part: Literal["", "train", "holdout"] = ""
    check: Check = ""
    restarts: int = 0
    """How often an interruption has made it necessary to start this pair again."""

    def __str__(self) -> str:
        words = (self.purpose, self.duel, self.part, self.check, str(self.position))
        return "/".join(filter(None, words)) + "+" * self.restarts


@dataclass(frozen=True)
class Draw:
    """A replicate number that was handed out."""

    number: int
    purpose: Purpose
    seed: int
    """The job's seed at that time, which a resumed duel keeps."""


@dataclass
class Draws:
    """The allocator's stored state. A key always gets the same number, so a round can resume."""

    next: int = 0
    first_fresh: int = 0
    """Earlier epochs used the numbers below this, so their results are already known."""
    kept: dict[str, Draw] = field(default_factory=dict)
    """The numbers of `select` runs, which later rounds use again and so find in the cache."""
    open: dict[str, Draw] = field(default_factory=dict)
    """The numbers of the open round."""


class ReplicateAllocator:
    """Gives each key its replicate number. With `fast`, rounds share numbers where that is safe."""

    def __init__(self, draws: Draws, seed: int, *, fast: bool = True) -> None:
        self.draws = draws
        self.by_number = {d.number: d for d in (*draws.kept.values(), *draws.open.values())}
        self._seed = seed
        self._fast = fast
        self._reusable: dict[str, Draw] = {}

    def number(self, key: ReplicateKey, *, reuse: bool = False) -> int:
        """Return a number that no generation has used under another key.

        With `reuse`, it is the number that this key had in the champion's earlier duels of this
        invocation, so that the champion's runs need not be made again.
        """
        name = str(key)
        if name not in self.draws.open:
            earlier: dict[str, Draw] = {}
            if self._fast and key.purpose == "select":
                earlier = self.draws.kept
            elif self._fast and reuse:
                earlier = self._reusable
            if (seeded_name := f"{name}@{self._seed}") not in earlier:
                if earlier is not self.draws.kept:
                    self.draws.next = max(self.draws.next, self.draws.first_fresh)
                draw = Draw(self.draws.next, key.purpose, self._seed)
                earlier[seeded_name] = draw
                self.by_number[draw.number] = draw
                self.draws.next += 1
            self.draws.open[name] = earlier[seeded_name]
        return self.draws.open[name].number

    def close_round(self, *, promoted: bool) -> None:
        """Forget the round's keys, so that the next round gets new numbers."""
        self.draws.open.clear()
        if promoted:  # the runs that promoted a champion overstate how good it is
            self._reusable.clear()
