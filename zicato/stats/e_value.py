"""Tests whether one entry has really broken, from its paired scores.

An e-value is a likelihood ratio whose mean is at most 1 if nothing has changed. So luck takes it to
a threshold `t` at most once in `t` entries, however often one looks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from zicato.stats.constants import ENTRY_TOLERANCE

State = Literal["clear", "suspect", "broken"]

MOST_RERUNS = 16
"""Enough to show an entry that went from always to never passing, even on a large board."""
RERUNS_AHEAD = 4
"""How many further reruns of a suspect are worth starting early."""

_BREAKAGES = ((0.95, 0.05), (0.95, 0.5), (0.5, 0.05))
"""The changes that the test looks for, as pass rates before and after."""
_LARGEST_EXPONENT = 700
"""`math.exp` overflows a little above this."""


def entry_state(scores: Sequence[tuple[float, float]], threshold: float) -> State:
    """Return whether an entry is broken, needs more runs, or is clear.

    `scores` has the champion's score and the challenger's for each pair.
    """
    if all(before <= after for before, after in scores):
        return "clear"
    if all(score in (0.0, 1.0) for pair in scores for score in pair):
        passes = [(before > 0, after > 0) for before, after in scores]
    else:
        if sum(before - after for before, after in scores) / len(scores) <= ENTRY_TOLERANCE:
            return "clear"
        if len(scores) == 1:
            return "suspect"
        # The first pair sets the bar, so it cannot also be evidence.
        bar = max(sum(scores[0]) / 2, math.ulp(0))
        passes = [(before >= bar, after >= bar) for before, after in scores[1:]]
    evidence = _e_value(passes)
    if evidence >= threshold:
        return "broken"
    return "suspect" if evidence > 1 else "clear"


def _e_value(passes: Sequence[tuple[bool, bool]]) -> float:
    """Return how much likelier these passes are under a breakage than under no change."""
    pairs = len(passes)
    before, after = (sum(side) for side in zip(*passes, strict=True))

    def log_likelihood(successes: int, trials: int, rate: float) -> float:
        return successes * math.log(rate) + (trials - successes) * math.log1p(-rate)

    ratios = [
        log_likelihood(before, pairs, high)
        + log_likelihood(after, pairs, low)
        - log_likelihood(before + after, 2 * pairs, (high + low) / 2)
        for high, low in _BREAKAGES
    ]
    return sum(math.exp(min(ratio, _LARGEST_EXPONENT)) for ratio in ratios) / len(ratios)
