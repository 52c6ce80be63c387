"""How far apart a generation and an identical copy of it land, by luck alone."""

from __future__ import annotations

import math
import random
import statistics

from zicato.scoring.scalar import Losses, Scorer

MARGIN_FACTOR = 2.5
_RESAMPLES = 400
_TOO_FAR_FOR_CHANCE = 1.6


def sweep_scalars(scorer: Scorer, losses: Losses) -> list[float]:
    sweeps = zip(*losses.values(), strict=True)
    return [scorer.score({e: [x] for e, x in zip(losses, s, strict=True)}).scalar for s in sweeps]


def delta_std(scorer: Scorer, losses: Losses, replicates: int) -> float:
    """The standard deviation of the difference that the gate sees, from two sweeps or more.

    Five sweeps make five scalars, which fix a deviation only to within a third. Resampling each
    entry's runs uses all of them, unless whole sweeps move together, which it cannot see.
    """
    scalars, rng = sweep_scalars(scorer, losses), random.Random(0)
    resampled = [
        scorer.score({e: rng.choices(runs, k=replicates) for e, runs in losses.items()}).scalar
        for _ in range(_RESAMPLES)
    ]
    by_entry = statistics.stdev(resampled) * math.sqrt(len(scalars) / (len(scalars) - 1))
    by_sweep = statistics.stdev(scalars) / math.sqrt(replicates)
    one_side = by_sweep if by_sweep > _TOO_FAR_FOR_CHANCE * by_entry else by_entry
    return round(math.sqrt(2) * one_side, 9)


def recommended_margin(deviation: float) -> float:
    return MARGIN_FACTOR * deviation
