"""The reported gain. The runs that crowned a champion overstate it, so it is measured afresh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from zicato.tournament.measures import Measures
from zicato.tournament.pairs import Duel, Pair, Pairs
from zicato.tournament.ratings import Z_95

SMALL_CAP = 2_000


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Gain(Interval):
    holdout: Interval | None = None


def gain_sweeps(max_runs: int | None) -> int:
    return 2 if max_runs is not None and max_runs <= SMALL_CAP else 3


def gain_runs(entries: int, max_runs: int | None) -> int:
    return 2 * gain_sweeps(max_runs) * entries


def measure_gain(duel: Duel, entries: Sequence[str], holdout: Sequence[str], sweeps: int) -> Gain:
    """The fall in loss from `duel.champion` to `duel.challenger`. Raises `Unfinished`."""
    pairs = Pairs(duel, entries, "gain", duel.challenger)
    pairs.extend_to(sweeps)
    whole = interval(duel, pairs.sweeps, entries)
    part = interval(duel, pairs.sweeps, holdout) if holdout else None
    return Gain(whole.estimate, whole.low, whole.high, part)


def chained(gains: Sequence[Gain]) -> Gain:
    """Over steps that follow each other. Each has its own runs, so their variances add."""

    def total(steps: Sequence[Interval]) -> Interval:
        estimate = sum(step.estimate for step in steps)
        half = math.hypot(*(step.high - step.estimate for step in steps))
        return Interval(estimate, estimate - half, estimate + half)

    whole, parts = total(gains), [gain.holdout for gain in gains if gain.holdout]
    part = total(parts) if len(parts) == len(gains) else None
    return Gain(whole.estimate, whole.low, whole.high, part)


def interval(duel: Duel, sweeps: Sequence[Sequence[Pair]], entries: Sequence[str]) -> Interval:
    """A 95% interval for the gain on these very entries, from two sweeps or more."""
    import numpy as np  # late, since most commands have no use for it

    total, wanted = Measures(duel.scorer, entries).total, set(entries)
    losses = np.array(  # by sweep, entry and side
        [
            [(total(e, ours), total(e, theirs)) for e, _, ours, theirs in sweep if e in wanted]
            for sweep in sweeps
        ]
    )
    unit = duel.scorer.scoring.pass_weight or float(np.abs(losses).mean()) or 1.0
    estimate = float((losses[..., 0] - losses[..., 1]).mean())
    variance = float(losses.var(axis=0, ddof=1).sum()) / len(sweeps)
    # The second term allows for one entry whose noise these few runs happened not to show.
    half = Z_95 * (variance + (unit / len(sweeps)) ** 2) ** 0.5 / len(entries)
    return Interval(estimate, estimate - half, estimate + half)
