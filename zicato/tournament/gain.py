"""The reported gain. The runs that crowned a champion overstate it, so it is measured afresh."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from zicato.contract.scoring import Scoring
from zicato.stats.constants import Z_95
from zicato.tournament.channels import ChannelChange, leading_channel
from zicato.tournament.paired.measures import Measures
from zicato.tournament.paired.pairs import Duel, Pair, Pairs
from zicato.tournament.pass_rate import PassRate, pass_rate_change

SMALL_CAP = 2_000


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Gain(Interval):
    holdout: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class Improvement:
    """The whole way from the user's source to a champion, on fresh runs."""

    source: str
    champion: str
    pass_rate: PassRate | None
    """None if no entry can pass or fail."""
    leading_channel: ChannelChange | None
    source_ran: bool
    """Whether any run of the source completed."""
    is_decided_by_channel: bool = False
    """Whether `leading_channel`, and not the pass rate, brought about a promotion."""


def gain_sweeps(scoring: Scoring, max_runs: int | None) -> int:
    if scoring.is_sample:  # three would make the interval for new tasks at most a sixth narrower
        return 1
    return 2 if max_runs is not None and max_runs <= SMALL_CAP else 3


def gain_runs(scoring: Scoring, entries: int, max_runs: int | None) -> int:
    return 2 * gain_sweeps(scoring, max_runs) * entries


def measure_gain(duel: Duel, entries: Sequence[str], holdout: Sequence[str], sweeps: int) -> Gain:
    """The fall in loss from `duel.champion` to `duel.challenger`. Raises `Unfinished`."""
    pairs = _fresh_pairs(duel, entries, sweeps)
    whole = interval(duel, pairs.all, entries)
    part = interval(duel, pairs.all, holdout) if holdout else None
    return Gain(whole.estimate, whole.low, whole.high, part)


def measure_pass_rate(
    duel: Duel, entries: Sequence[str], unseen: Sequence[str], sweeps: int
) -> Improvement:
    """Return the change on the `unseen` entries or, if there are none, on all `entries`.

    It shares its runs with `measure_gain`. Raises `Unfinished`.
    """
    scorer = duel.scorer
    before, after = _fresh_pairs(duel, unseen or entries, sweeps).scores()
    return Improvement(
        source=duel.champion,
        champion=duel.challenger,
        pass_rate=pass_rate_change(before, after, scorer.weights, "holdout" if unseen else "train"),
        leading_channel=leading_channel(before, after, scorer.scoring.promote_margin),
        source_ran=before.not_completed < before.runs,
    )


def _fresh_pairs(duel: Duel, entries: Sequence[str], sweeps: int) -> Pairs:
    pairs = Pairs(duel, entries, "gain", duel.challenger)
    pairs.extend_to(sweeps)
    return pairs


def chained(gains: Sequence[Gain], pass_weight: float) -> Gain:
    """Over steps that follow each other. Each has its own runs, so their variances add."""

    def total(steps: Sequence[Interval]) -> Interval:
        estimate = sum(step.estimate for step in steps)
        half = math.hypot(*(max(x.high - x.estimate, x.estimate - x.low) for x in steps))
        is_bounded = all(max(x.high, -x.low, abs(estimate)) <= pass_weight for x in steps)
        return _within(estimate, half, pass_weight if is_bounded else math.inf)

    whole, parts = total(gains), [gain.holdout for gain in gains if gain.holdout]
    part = total(parts) if len(parts) == len(gains) else None
    return Gain(whole.estimate, whole.low, whole.high, part)


def interval(duel: Duel, pairs: Iterable[Pair], entries: Sequence[str]) -> Interval:
    """Return the fall in loss on these very entries, with a 95% interval for rerun noise."""
    measures = Measures(duel.scorer, entries)
    total, by_channels = measures.total, [0.0]
    losses: dict[str, list[tuple[float, float]]] = {entry: [] for entry in entries}
    for entry, _, ours, theirs in pairs:
        if entry in losses:
            losses[entry].append((total(entry, ours), total(entry, theirs)))
            by_channels.append(measures.channels(entry, ours) - measures.channels(entry, theirs))
    falls = {e: fmean(ours - theirs for ours, theirs in runs) for e, runs in losses.items()}

    variance = sum(
        _variance(side) / len(runs) for runs in losses.values() for side in zip(*runs, strict=True)
    )
    # One pair shows no noise, so the spread between such entries stands in. It can only be larger.
    once = [falls[entry] for entry, runs in losses.items() if len(runs) == 1]
    variance += len(once) * _variance(once)
    # This allows for one entry whose noise these few runs happened not to show.
    sizes = [abs(loss) for runs in losses.values() for pair in runs for loss in pair]
    unit = duel.scorer.scoring.pass_weight or fmean(sizes) or 1.0
    variance += (unit / min(map(len, losses.values()))) ** 2

    estimate, half = fmean(falls.values()), Z_95 * math.sqrt(variance) / len(entries)
    largest = duel.scorer.scoring.pass_weight + max(map(abs, by_channels))
    return _within(estimate, half, max(largest, abs(estimate)))


def _within(estimate: float, half: float, largest: float) -> Interval:
    """Return the interval, less what is beyond the `largest` change that is possible."""
    return Interval(estimate, max(estimate - half, -largest), min(estimate + half, largest))


def _variance(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
