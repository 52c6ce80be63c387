"""What the paired runs of each entry have shown so far, by one measure of loss."""

from __future__ import annotations

import math
from collections.abc import Iterable

from zicato.tournament.paired.measures import Measure
from zicato.tournament.paired.pairs import Pair


class Differences:
    """Keeps the differences in loss of each entry's pairs.

    `sign` is 1 if a fall in the challenger's loss counts as positive, and -1 if a rise does.
    """

    def __init__(self, measure: Measure, sign: int) -> None:
        self._measure = measure
        self._sign = sign
        self._by_entry: dict[str, list[float]] = {}
        self._first: dict[str, tuple[float, float]] = {}
        self._varied: set[str] = set()

    def add(self, pairs: Iterable[Pair]) -> tuple[list[float], list[float]]:
        """Record these pairs. Return the losses of both sides, the side under test second."""
        others = []
        tested = []
        for entry, _, champion, challenger in pairs:
            losses = self._measure(entry, champion), self._measure(entry, challenger)
            other, own = losses if self._sign > 0 else losses[::-1]
            if self._first.setdefault(entry, losses) != losses:
                self._varied.add(entry)
            self._by_entry.setdefault(entry, []).append(other - own)
            others.append(other)
            tested.append(own)
        return others, tested

    def is_tied(self, entry: str) -> bool:
        """Return whether every run of this entry, on both sides, has had the same loss."""
        return entry not in self._varied and not self._by_entry[entry][0]

    def repeats(self, pairs: Iterable[Pair]) -> bool:
        """Return whether these pairs have exactly the losses of their entries' first pairs."""
        return all(
            self._first[entry] == (self._measure(entry, champion), self._measure(entry, challenger))
            for entry, _, champion, challenger in pairs
        )

    @property
    def have_varied(self) -> bool:
        """Whether any entry has given different losses in different pairs."""
        return bool(self._varied)

    @property
    def mean(self) -> float:
        """The mean over the entries of their mean differences."""
        return math.fsum(self._means()) / len(self._by_entry)

    @property
    def task_z(self) -> float:
        """How far the entries agree on a direction: the sum of their changes over its error.

        Entries are the unit here, so this is evidence about other tasks like them.
        """
        means = self._means()
        spread = math.hypot(*means)
        return math.fsum(means) / spread if spread else 0.0

    def could_reach(self, task_z: float) -> bool:
        """Return whether reruns, which only take out the noise, could bring about this task z."""
        noise = 0.0
        for runs in self._by_entry.values():
            if len(runs) > 1 and any(runs):
                mean = sum(runs) / len(runs)
                noise += sum((run - mean) ** 2 for run in runs) / (len(runs) - 1) / len(runs)
        means = self._means()
        lasting = max(sum(mean**2 for mean in means) - noise, 0)
        return sum(means) + math.sqrt(noise) >= task_z * math.sqrt(lasting)

    def _means(self) -> list[float]:
        return [sum(runs) / len(runs) for runs in self._by_entry.values()]
