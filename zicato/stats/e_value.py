"""Whether one entry has really broken, from its paired scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from zicato.stats.constants import ENTRY_TOLERANCE

State = Literal["clear", "suspect", "broken"]

MOST_RERUNS = 16

_BREAKAGES = ((0.95, 0.05), (0.95, 0.5), (0.5, 0.05))
"""Pass rates before and after."""


def entry_state(scores: Sequence[tuple[float, float]], threshold: float) -> State:
    """`scores` are (champion, challenger). Luck reaches `threshold` once in that many entries."""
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
    return sum(math.exp(min(ratio, 700)) for ratio in ratios) / len(ratios)
