"""Handing out replicate numbers, so that no seed is replayed and no record overwritten."""

from __future__ import annotations

from dataclasses import dataclass, field

from zicato.tournament.evaluator import Purpose


@dataclass(frozen=True)
class Draw:
    number: int
    purpose: Purpose
    seed: int
    """The `--zicato-seed` that it was drawn under, which a resumed duel keeps."""


@dataclass
class Draws:
    """What is stored. The same key gets the same number, which is how a round resumes."""

    next: int = 0
    first_fresh: int = 0
    """Earlier epochs used the numbers below this, so their luck is known."""
    kept: dict[str, Draw] = field(default_factory=dict)
    """Selection's numbers, which later rounds use again and so find in the cache."""
    open: dict[str, Draw] = field(default_factory=dict)
    """The numbers of the open round."""


class ReplicateAllocator:
    def __init__(self, draws: Draws, seed: int, fast: bool = True) -> None:
        self.draws, self._seed, self.fast = draws, seed, fast
        self._reusable: dict[str, Draw] = {}
        self.by_number = {d.number: d for d in (*draws.kept.values(), *draws.open.values())}

    def number(self, purpose: Purpose, key: str, reuse: bool = False) -> int:
        """A number that no generation has used under another key.

        With `reuse`, this champion's earlier duels of this invocation lend theirs.
        """
        key = f"{purpose}/{key}"
        if key not in self.draws.open:
            lender: dict[str, Draw] = {}
            if self.fast and purpose == "select":
                lender = self.draws.kept
            elif self.fast and reuse:
                lender = self._reusable
            if (name := f"{key}@{self._seed}") not in lender:
                if lender is not self.draws.kept:
                    self.draws.next = max(self.draws.next, self.draws.first_fresh)
                draw = Draw(self.draws.next, purpose, self._seed)
                lender[name] = self.by_number[draw.number] = draw
                self.draws.next += 1
            self.draws.open[key] = lender[name]
        return self.draws.open[key].number

    def close_round(self, promoted: bool) -> None:
        self.draws.open.clear()
        if promoted:  # the runs that crowned a champion flatter it
            self._reusable.clear()
