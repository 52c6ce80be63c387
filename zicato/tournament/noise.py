"""Measures how far apart a generation and an identical copy of it score, by luck alone."""

from __future__ import annotations

import random

from zicato.scoring.scalar import Losses, Scorer
from zicato.stats.intervals import difference_deviation

MARGIN_FACTOR = 2.5
"""Luck exceeds a margin of this many standard deviations in fewer than 1% of duels."""
RESAMPLES = 400
"""This many fix a standard deviation to within about 4%."""


def sweep_scalars(scorer: Scorer, losses: Losses) -> list[float]:
    """Return the loss of each whole sweep."""
    sweeps = zip(*losses.values(), strict=True)
    return [
        scorer.score({entry: [run] for entry, run in zip(losses, sweep, strict=True)}).scalar
        for sweep in sweeps
    ]


def delta_std(scorer: Scorer, losses: Losses, replicates: int) -> float:
    """Return the standard deviation of the difference that a duel sees. It needs two sweeps."""
    rng = random.Random(0)
    resampled = [
        scorer.score({e: rng.choices(runs, k=replicates) for e, runs in losses.items()}).scalar
        for _ in range(RESAMPLES)
    ]
    return difference_deviation(sweep_scalars(scorer, losses), resampled, replicates)


def recommended_margin(deviation: float) -> float:
    return MARGIN_FACTOR * deviation
