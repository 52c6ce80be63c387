"""The paired runs of two generations on a slice of the board."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.text import count
from zicato.tournament.arena import Arena, Purpose, Unit


class Unfinished(Exception):
    """Runs are missing, so there can be no verdict."""


class Pair(NamedTuple):
    entry: str
    replicate: int
    champion: Loss
    challenger: Loss


@dataclass
class Duel:
    arena: Arena
    scorer: Scorer
    champion: str
    challenger: str
    complexity: int = 0
    seconds: float | None = None
    """What is left of the duel's time budget."""


class Pairs:
    """Sweeps are numbered and remembered, so several tests can read the same ones.

    `name` keeps the replicate numbers of different slices and duels apart. `evidence` is for the
    sequential test: the champion's runs are reused, and both halves of a pair are equally recent.
    """

    def __init__(
        self,
        duel: Duel,
        entries: Sequence[str],
        purpose: Purpose,
        name: str,
        evidence: bool = False,
    ) -> None:
        self.duel, self.entries, self._name = duel, entries, name
        self._purpose, self._evidence = purpose, evidence
        self.sweeps: list[list[Pair]] = []

    def sweep(self, index: int) -> list[Pair]:
        self.extend_to(index + 1)
        return self.sweeps[index]

    def extend_to(self, sweeps: int) -> None:
        # Selection's keys are the same for everyone, which is what lets the cache answer.
        prefix = "" if self._purpose == "select" else f"{self._name}/"
        keys = [f"{prefix}{index}" for index in range(len(self.sweeps), sweeps)]
        pairs, size = self._run(self._purpose, keys, self.entries), len(self.entries)
        self.sweeps += [pairs[start : start + size] for start in range(0, len(pairs), size)]

    def again(self, entries: Sequence[str], *keys: str) -> list[Pair]:
        """Fresh pairs for some entries, which stay out of the sweeps and scores."""
        return self._run("guard", [f"{self._name}/{key}" for key in keys], entries)

    def scores(self) -> tuple[Score, Score]:
        return score_pairs(self.duel, itertools.chain.from_iterable(self.sweeps))

    def describe(self) -> str:
        entries = count(len(self.entries), "entry", "entries")
        return f"{count(len(self.sweeps), 'sweep')} of {entries}"

    def _run(self, purpose: Purpose, keys: Sequence[str], entries: Sequence[str]) -> list[Pair]:
        duel, units = self.duel, []
        for key in keys:
            usual = duel.arena.replicate(purpose, key, reuse=self._evidence and purpose == "crown")
            for entry in entries:
                number = self._unbroken(purpose, key, entry, usual) if self._evidence else usual
                units += [Unit(duel.champion, entry, number), Unit(duel.challenger, entry, number)]
        losses = duel.arena.run(units, duel.seconds) if units else {}
        if len(losses) < len(units):
            errors = (duel.arena.grading_error(unit) for unit in units if unit not in losses)
            cause = next(filter(None, errors), "the time budget was spent")
            raise Unfinished(
                f"{len(units) - len(losses)} of {len(units)} runs have no score: {cause}"
            )
        if duel.seconds is not None:
            duel.seconds -= sum(loss.channels.get("runtime:", 0.0) for loss in losses.values())
        return [
            Pair(ours.entry, ours.replicate, losses[ours], losses[theirs])
            for ours, theirs in zip(units[::2], units[1::2], strict=True)
        ]

    def _unbroken(self, purpose: Purpose, key: str, entry: str, number: int) -> int:
        """A pair that an interruption cut in half is run anew: the provider may have changed."""
        duel, is_old = self.duel, self.duel.arena.is_old

        def is_cut(number: int) -> bool:
            ours, theirs = Unit(duel.champion, entry, number), Unit(duel.challenger, entry, number)
            return is_old(ours) != is_old(theirs)

        while is_cut(number):
            key += "+"
            number = duel.arena.replicate(purpose, key)
        return number


def score_pairs(duel: Duel, pairs: Iterable[Pair]) -> tuple[Score, Score]:
    champion: dict[str, list[Loss]] = defaultdict(list)
    challenger: dict[str, list[Loss]] = defaultdict(list)
    for pair in pairs:
        champion[pair.entry].append(pair.champion)
        challenger[pair.entry].append(pair.challenger)
    return duel.scorer.score(champion), duel.scorer.score(challenger, duel.complexity)
