"""Estimates what a job typically costs: its mean runs on agents as noisy as real ones."""

from __future__ import annotations

import random
from collections.abc import Callable
from statistics import fmean

from zicato.scoring.loss import Loss
from zicato.tournament.cost.simulation import DrawLoss

FLAKY_SHARE = 0.25
"""The share of entries that sometimes pass. The others always pass, or always fail."""
CHANGED_SHARE = 0.15
"""The share of entries on which a challenger's chance has nothing to do with the champion's.

Both shares are set so that the result matches the replays of `benchmarks/recorded.py`.
"""
MOST_PLAYS = 10
MOST_RUNS = 10_000
"""The simulation stops at either limit, so that it does not delay a job on a large board."""
_PASS = Loss(1.0)
_MISS = Loss(0.0)


def typical_runs(champion: str, play: Callable[[DrawLoss], int], least: int, most: int) -> int:
    """Return the mean of `play`, which counts a job's runs, to two significant digits."""
    counts: list[int] = []
    while least < most and len(counts) < MOST_PLAYS and sum(counts) < MOST_RUNS:
        counts.append(play(_noisy_agents(champion, random.Random(len(counts)))))
    return min(max(int(float(f"{fmean(counts or [least]):.2g}")), least), most)


def _noisy_agents(champion: str, rng: random.Random) -> DrawLoss:
    """Return results for a made-up champion, and for challengers that are no better or worse."""
    chances: dict[tuple[str, str], float] = {}

    def chance(generation: str, entry: str) -> float:
        if (generation, entry) not in chances:
            if generation != champion and rng.random() >= CHANGED_SHARE:
                found = chance(champion, entry)
            else:
                found = rng.random() if rng.random() < FLAKY_SHARE else rng.randrange(2)
            chances[generation, entry] = found
        return chances[generation, entry]

    return lambda key: _PASS if rng.random() < chance(key.generation, key.entry) else _MISS
