"""Tests whether a mean score on fixed entries has fallen by less than a tolerance.

It is a betting test. A pair of runs gives a difference `d` in [-1, 1]. With a stake `b` and a
forecast `m` that are chosen before the pair is run, the factor `exp(b m) (1 + b (d - m))` has a
mean of at most `exp(b E[d])`. In one step, every entry's stakes add up to the same multiple of its
weight. So if the true fall is the tolerance or more, the product of all factors, times
`exp(b tolerance)` for each, is a supermartingale. By Ville's inequality it ever reaches `1 / alpha`
with a chance of at most `alpha`, however the scores are distributed and whenever the test stops.

The stakes, forecasts and numbers of runs below affect only how soon the test ends.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

ALPHA = 0.05
LARGEST_STAKE = 0.9
"""At a stake of 1, a single new miss would end the test's chances for good."""
_EVIDENCE_NEEDED = -math.log(ALPHA)
_SMALLEST_FACTOR = 0.05
"""Forecasts are lowered so that no pair can multiply the evidence by less than about this."""
_STAKES = [LARGEST_STAKE / 1.2**power for power in range(24)]
_REPEATS = (1, 2, 3, 5)
"""How often a step may run the flaky entries, while it runs the steady ones once."""
_USUAL_VARIANCE = 0.15
_FLAKY_VARIANCE = 0.5
"""The variance of a pair's difference that is assumed at first: on a real board, and for coins."""
_MEMORY = 0.3
"""The weight of earlier steps in the steady entries' variance, which falls as flaky ones leave."""
_BOLDEST_OPENING = 0.35
"""On a large board, the first step stakes up to this if ties alone would then end the test."""

Scores = tuple[float, float]
"""The scores of one pair of runs: the baseline's, and the challenger's."""


class Step(NamedTuple):
    """What to run next. Each entry's runs share `stake` times its weight."""

    stake: float
    runs: dict[str, int]


@dataclass
class _Entry:
    """The pairs of one entry so far."""

    weight: float
    seen: set[Scores] = field(default_factory=set)
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @property
    def is_flaky(self) -> bool:
        return len(self.seen) > 1

    @property
    def forecast(self) -> float:
        """The expected next difference. For a flaky entry, it is pulled towards zero."""
        return self.total / (self.count + 2 * self.is_flaky) if self.count else 0.0

    @property
    def noise(self) -> float:
        """The variance of the mean difference. A lone difference is taken to be all noise."""
        if self.count < 2:
            return self.squares
        return max(self.squares - self.total**2 / self.count, 0) / (self.count - 1) / self.count

    def add(self, scores: Scores) -> None:
        difference = scores[1] - scores[0]
        self.seen.add(scores)
        self.count += 1
        self.total += difference
        self.squares += difference**2


@dataclass
class _Variance:
    """A running mean of squared forecast errors."""

    squares: float
    count: float = 1.0


class ToleranceTest:
    """Ask `next_step` what to run, and give the scores to `add`, until `is_shown`."""

    def __init__(self, weights: Mapping[str, float], tolerance: float) -> None:
        mean = sum(weights.values()) / len(weights)
        self._entries = {name: _Entry(weight / mean) for name, weight in weights.items()}
        self._tolerance = tolerance
        self._log_factors = 0.0
        self._staked = 0.0
        self._variances = {False: _Variance(_USUAL_VARIANCE), True: _Variance(_FLAKY_VARIANCE)}
        """By whether the entry was known to be flaky."""
        self.pairs = 0

    @property
    def low(self) -> float:
        """A lower bound on the true change, which holds at all steps at once with 95%."""
        if not self._staked:
            return -1.0
        return max((self._log_factors - _EVIDENCE_NEEDED) / self._staked, -1.0)

    @property
    def is_shown(self) -> bool:
        return self.low >= -self._tolerance

    @property
    def change(self) -> float:
        """The weighted mean of the entries' mean differences."""
        entries = self._entries.values()
        return sum(e.weight * e.total / e.count for e in entries if e.count) / len(entries)

    @property
    def error(self) -> float:
        """The standard error of `change`, for rerun noise."""
        entries = self._entries.values()
        return math.sqrt(sum(e.weight**2 * e.noise for e in entries)) / len(entries)

    def next_step(self, most_pairs: int) -> Step | None:
        """Return the step that is likely to gather most evidence per pair, if any fits."""
        gap = self._tolerance + max(self.change - self.error, 0)
        _, stake, repeats = self._best_plan(gap, most_pairs)
        if not stake:
            return None
        decisive = 1.1 * _EVIDENCE_NEEDED / (self._tolerance * len(self._entries))
        if not self.pairs and decisive <= _BOLDEST_OPENING:
            stake = max(stake, decisive)
        runs = {n: _runs(stake * e.weight, e.is_flaky, repeats) for n, e in self._entries.items()}
        return Step(stake, runs)

    def pairs_needed(self, change: float) -> float:
        """Return about how many more pairs would show it, if this were the true change."""
        gap = self._tolerance + change
        growth, _, _ = self._best_plan(gap, math.inf)
        missing = (-self._tolerance - self.low) * self._staked
        return missing / growth if growth > 0 else math.inf

    def add(self, step: Step, scores: Mapping[str, Sequence[Scores]]) -> None:
        """Record the pairs of a step. Each entry must have as many as the step asked for."""
        steady = self._variances[False]
        steady.squares *= _MEMORY
        steady.count *= _MEMORY
        for name, entry in self._entries.items():
            stake = step.stake * entry.weight / step.runs[name]
            forecast = entry.forecast
            variance = self._variances[entry.is_flaky]
            for before, after in scores[name]:
                self._log_factors += _log_factor(stake, forecast, after - before)
                self._staked += stake
                self.pairs += 1
                variance.squares += (after - before - forecast) ** 2
                variance.count += 1
                entry.add((before, after))

    def _best_plan(self, gap: float, most_pairs: float) -> tuple[float, float, int]:
        """Return the most evidence per pair, with its stake and repeats, or a stake of 0.

        `gap` is how far the true change is assumed to lie above the tolerated fall.
        """
        kinds = Counter(
            (e.weight, e.is_flaky, 0.0 if e.is_flaky else round(e.forecast, 1))
            for e in self._entries.values()
        )
        best = (-math.inf, 0.0, 1)
        for repeats in _REPEATS if any(is_flaky for _, is_flaky, _ in kinds) else (1,):
            for stake in _STAKES:
                evidence = stake * gap * len(self._entries)
                pairs = 0
                for (weight, is_flaky, forecast), number in kinds.items():
                    runs = _runs(stake * weight, is_flaky, repeats)
                    pairs += number * runs
                    evidence -= (
                        number * runs * self._lost(stake * weight / runs, is_flaky, forecast)
                    )
                if pairs <= most_pairs and evidence / pairs > best[0]:
                    best = (evidence / pairs, stake, repeats)
        return best

    def _lost(self, stake: float, is_flaky: bool, forecast: float) -> float:
        """Return the evidence that a pair is likely to lose, to noise and to a lowered forecast."""
        variance = self._variances[is_flaky]
        to_noise = -math.log1p(-(stake**2)) / 2 * variance.squares / variance.count
        return to_noise + stake * forecast - _log_factor(stake, forecast, forecast)


def fewest_pairs(tolerance: float) -> int:
    """Return how many pairs it takes at the least, if every one of them is a tie."""
    return math.ceil(_EVIDENCE_NEEDED / (LARGEST_STAKE * tolerance))


def _runs(stake: float, is_flaky: bool, repeats: int) -> int:
    """Return over how many runs an entry's stake is spread."""
    return max(repeats if is_flaky else 1, math.ceil(round(stake / LARGEST_STAKE, 9)))


def _log_factor(stake: float, forecast: float, difference: float) -> float:
    if stake * (1 + forecast) > 1 - _SMALLEST_FACTOR:
        forecast = (1 - _SMALLEST_FACTOR) / stake - 1
    return stake * forecast + math.log1p(stake * (difference - forecast))
