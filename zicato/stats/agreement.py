"""Measures how well a grader's passes and fails agree with labels that are taken to be right."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from zicato.stats.intervals import Interval, wilson_interval

_DRAWS = 4_000
_JEFFREYS_PRIOR = 0.5


@dataclass(frozen=True)
class Agreement:
    """Holds four measures with their 95% intervals. One is None if the labels cannot show it."""

    agreement: Interval
    kappa: Interval | None
    """Cohen's kappa: 0 is the agreement that chance would give, and 1 is full agreement."""
    false_pass: Interval | None
    """Of the replies that are labelled as fails, the share that the grader passed."""
    false_fail: Interval | None
    """Of the replies that are labelled as passes, the share that the grader failed."""


def measure_agreement(pairs: Iterable[tuple[bool, bool]]) -> Agreement:
    """Compare at least one pair of a label and a grade. True is a pass."""
    seen = Counter(pairs)
    cells = [seen[label, grade] for label in (True, False) for grade in (True, False)]
    both_pass, false_fails, false_passes, both_fail = cells
    good, bad = both_pass + false_fails, both_fail + false_passes
    return Agreement(
        agreement=wilson_interval(both_pass + both_fail, good + bad),
        kappa=_kappa_interval(cells) if good and bad else None,
        false_pass=wilson_interval(false_passes, bad) if bad else None,
        false_fail=wilson_interval(false_fails, good) if good else None,
    )


def _kappa_interval(cells: Sequence[int]) -> Interval:
    """Return kappa with its Jeffreys interval, which still has a width at full agreement."""
    draw = random.Random(0).gammavariate
    draws = sorted(_kappa([draw(n + _JEFFREYS_PRIOR, 1) for n in cells]) for _ in range(_DRAWS))
    tail = _DRAWS // 40
    estimate = _kappa(cells)
    return Interval(estimate, min(draws[tail], estimate), max(draws[-tail - 1], estimate))


def _kappa(cells: Sequence[float]) -> float:
    both_pass, false_fails, false_passes, both_fail = cells
    good, bad = both_pass + false_fails, both_fail + false_passes
    passed, failed = both_pass + false_passes, both_fail + false_fails
    return 2 * (both_pass * both_fail - false_fails * false_passes) / (good * failed + bad * passed)
