"""Estimates every interval and standard deviation that zicato reports."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple

from zicato.stats.constants import Z_95

POWER = 0.8
"""The chance of showing a change that `entries_needed` plans for. It is the usual convention."""
SWEEP_EFFECT_RATIO = 1.6
"""If whole sweeps vary this many times more than their entries explain, they move together."""
_EXACT_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class NewTaskChange(NamedTuple):
    """The bounds of a change in pass rate on new tasks, and its standard error."""

    low: float
    high: float
    error: float


def wilson_interval(passed: float, runs: float) -> Interval:
    """Return a pass rate with Wilson's interval, which still has a width at 0% and at 100%."""
    rate = passed / runs
    spread = Z_95**2 / runs
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return Interval(rate, max(centre - half, 0), min(centre + half, 1))


def rate_on_new_tasks(scores: Sequence[tuple[float, float]]) -> Interval:
    """Return the mean score with its 95% interval for new tasks, given each weight and score.

    If every score is 0 or 1 and the weights are equal, this is Wilson's interval. Scores between
    the two vary less, so they count as more entries.
    """
    total = sum(weight for weight, _ in scores)
    squared_weights = sum(weight**2 for weight, _ in scores)
    effective_entries = total**2 / squared_weights
    rate = min(sum(weight * score for weight, score in scores) / total, 1.0)
    variance = sum((weight * (score - rate)) ** 2 for weight, score in scores) / squared_weights
    # This allows for one entry at the far end, which so few entries may happen to lack.
    unseen = 1 / effective_entries
    effective_entries *= max((rate * (1 - rate) + unseen) / (variance + unseen), 1)
    bounds = wilson_interval(rate * effective_entries, effective_entries)
    return Interval(rate, min(bounds.low, rate), max(bounds.high, rate))


def change_among_several(changes: Sequence[tuple[float, float]], comparisons: int) -> Interval:
    """Return a change on new tasks, with bounds that hold at 95% for all `comparisons` together.

    A bound on how far a variant may have fallen must also hold if it breaks a few tasks and fixes
    none. So that bound allows for a whole entry that broke. The bound on a gain is its mirror.
    """
    estimate = sum(weight * change for weight, change in changes) / sum(w for w, _ in changes)
    low, high, _ = change_on_new_tasks(changes, comparisons=comparisons)
    if low <= 0:
        low = min(low, change_on_new_tasks(changes, comparisons=comparisons, lean=-1).low)
    if high >= 0:
        high = max(high, change_on_new_tasks(changes, comparisons=comparisons, lean=1).high)
    return Interval(estimate, min(low, estimate), max(high, estimate))


def change_on_new_tasks(
    changes: Sequence[tuple[float, float]], *, comparisons: int = 1, lean: int = 0
) -> NewTaskChange:
    """Return the 95% bounds for new tasks, given each entry's weight and change in score.

    The entry is the unit, since rerunning an entry says nothing about other tasks. Half an entry
    that was fixed and half an entry that broke are added: without them, the interval is too
    narrow whenever a small board happens to have few entries that changed. With a `lean` of 1 or
    -1, the whole added entry was fixed, or broke. The `comparisons` share the 5% of error equally.
    """
    total = sum(weight for weight, _ in changes)
    # The added entry weighs what an entry does that is picked in proportion to its weight.
    added = sum(weight**2 for weight, _ in changes) / total
    effective_entries = total / added
    centre = (sum(weight * change for weight, change in changes) + lean * added) / (total + added)
    squares = sum((weight * (change - centre)) ** 2 for weight, change in changes)
    squares += added**2 * (1 - 2 * lean * centre + centre**2)
    error = math.sqrt(squares / (total * (total + added)))
    half = t_quantile(effective_entries, tail=0.025 / comparisons) * error
    return NewTaskChange(max(centre - half, -1.0), min(centre + half, 1.0), error)


def entries_needed(variance: float, change: float) -> int:
    """Return about how many entries would show `change`, given the variance of one entry's."""
    # A change of five points flips at least one entry in twenty, however few flipped so far.
    variance = max(variance, change * (1 - change))
    needed = variance * ((_EXACT_Z_95 + NormalDist().inv_cdf(POWER)) / change) ** 2
    return int(float(f"{needed:.2g}"))


def fall_on_these_entries(
    losses: Collection[Sequence[tuple[float, float]]], *, unit: float, largest: float
) -> Interval:
    """Return the mean fall in loss on a fixed set of entries, with an interval for rerun noise.

    `losses` has the pairs (before, after) of each entry. `unit` is the loss of one miss, or 0 to
    estimate it. `largest` is the largest change that is possible.
    """
    falls = [fmean(before - after for before, after in pairs) for pairs in losses]
    variance = sum(
        _variance(side) / len(pairs) for pairs in losses for side in zip(*pairs, strict=True)
    )
    # One pair shows no noise, so the spread between such entries stands in. It can only be larger.
    run_once = [fall for fall, pairs in zip(falls, losses, strict=True) if len(pairs) == 1]
    variance += len(run_once) * _variance(run_once)
    # This allows for one entry whose noise these few runs happened not to show.
    sizes = [abs(loss) for pairs in losses for pair in pairs for loss in pair]
    unit = unit or fmean(sizes) or 1.0
    variance += (unit / min(map(len, losses))) ** 2
    estimate = fmean(falls)
    half = Z_95 * math.sqrt(variance) / len(losses)
    return _clipped(estimate, half, max(largest, abs(estimate)))


def sum_of_independent(steps: Sequence[Interval], *, largest: float) -> Interval:
    """Return the interval of a sum whose terms have runs of their own, so that variances add.

    It is clipped to `largest` only if no term exceeds that.
    """
    estimate = sum(step.estimate for step in steps)
    half = math.hypot(*(max(x.high - x.estimate, x.estimate - x.low) for x in steps))
    is_bounded = all(max(x.high, -x.low, abs(estimate)) <= largest for x in steps)
    return _clipped(estimate, half, largest if is_bounded else math.inf)


def difference_deviation(
    sweeps: Sequence[float], resampled: Sequence[float], replicates: int
) -> float:
    """Return the standard deviation of the difference between two identical versions.

    `sweeps` has the loss of each whole sweep. Five of those fix a deviation only to within a
    third. `resampled` has losses made by resampling each entry's runs, which is more exact, but
    cannot see when whole sweeps move together.
    """
    by_entry = statistics.stdev(resampled) * math.sqrt(len(sweeps) / (len(sweeps) - 1))
    by_sweep = statistics.stdev(sweeps) / math.sqrt(replicates)
    one_side = by_sweep if by_sweep > SWEEP_EFFECT_RATIO * by_entry else by_entry
    return round(math.sqrt(2) * one_side, 9)


def unequal_difference_deviation(
    deviation: float, replicates: int, sweeps: tuple[int, int]
) -> float:
    """Convert a `difference_deviation` to that of two sides with these numbers of sweeps."""
    one_sweep = deviation * math.sqrt(replicates / 2)
    return one_sweep * math.sqrt(1 / sweeps[0] + 1 / sweeps[1])


def t_quantile(degrees: float, *, tail: float = 0.025) -> float:
    """Return what Student's t exceeds with the chance `tail`, by Abramowitz and Stegun's 26.7.5."""
    z = NormalDist().inv_cdf(1 - tail)
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return sum(term / degrees**power for power, term in enumerate(terms))


def _clipped(estimate: float, half: float, largest: float) -> Interval:
    return Interval(estimate, max(estimate - half, -largest), min(estimate + half, largest))


def _variance(values: Sequence[float]) -> float:
    """Return the sample variance, or 0 for fewer than two values."""
    if len(values) < 2:
        return 0.0
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
