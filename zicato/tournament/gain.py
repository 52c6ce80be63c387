"""Measures the gain that evolve reports, on fresh runs.

The runs that promoted a champion overstate its gain, since it was chosen for doing well in them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from zicato.contract.scoring import Scoring
from zicato.stats.intervals import Interval, fall_on_these_entries, sum_of_independent
from zicato.tournament.channels import ChannelChange, leading_channel
from zicato.tournament.minimize.amounts import SPENDING_CHANNELS, Unmeasurable
from zicato.tournament.minimize.saving import Saving, estimate_saving
from zicato.tournament.paired.measures import Measures
from zicato.tournament.paired.pairs import Duel, Pair, Pairs
from zicato.tournament.pass_rate import PassRate, pass_rate_change

SMALL_CAP = 2_000
"""Under a run cap of at most this, a third sweep would take too many runs from the search."""


@dataclass(frozen=True)
class Gain(Interval):
    """The fall in loss on the whole board, and on its holdout alone."""

    holdout: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class Improvement:
    """How a champion compares with the user's own source, on fresh runs."""

    source: str
    champion: str
    pass_rate: PassRate | None
    """None if no entry can pass or fail."""
    leading_channel: ChannelChange | None
    source_ran: bool
    """Whether any run of the source completed."""
    is_decided_by_channel: bool = False
    """Whether `leading_channel`, and not the pass rate, brought about a promotion."""
    saving: Saving | None = None
    """Under `minimize`, what the same runs spent."""
    quality_tolerance: float | None = None
    """How far the champion is shown to be from the epoch's baseline at most, if it was tested."""


def gain_sweeps(scoring: Scoring, max_runs: int | None) -> int:
    """Return how many sweeps measure the gain."""
    # Three would make the interval for new tasks at most a sixth narrower.
    if scoring.is_sample or scoring.minimize:
        return 1
    return 2 if max_runs is not None and max_runs <= SMALL_CAP else 3


def gain_runs(scoring: Scoring, entries: int, max_runs: int | None) -> int:
    """Return how many runs measure the gain, on both sides together."""
    return 2 * gain_sweeps(scoring, max_runs) * entries


def measure_gain(duel: Duel, entries: Sequence[str], holdout: Sequence[str], sweeps: int) -> Gain:
    """Return the fall in loss from `duel.champion` to `duel.challenger`. Raises `Unfinished`."""
    pairs = _fresh_pairs(duel, entries, sweeps)
    on_board = fall_in_loss(duel, pairs.all, entries)
    on_holdout = fall_in_loss(duel, pairs.all, holdout) if holdout else None
    return Gain(on_board.estimate, on_board.low, on_board.high, on_holdout)


def measure_pass_rate(
    duel: Duel, entries: Sequence[str], unseen: Sequence[str], sweeps: int
) -> Improvement:
    """Return the change on the `unseen` entries or, if there are none, on all `entries`.

    It shares its runs with `measure_gain`. Raises `Unfinished`.
    """
    scorer = duel.scorer
    pairs = _fresh_pairs(duel, unseen or entries, sweeps)
    before, after = pairs.scores()
    leading = leading_channel(before, after, scorer.scoring.promote_margin)
    saving = None
    if scorer.scoring.minimize:
        with contextlib.suppress(Unmeasurable):  # a source from an earlier epoch may have no price
            saving = estimate_saving(scorer, pairs.all)
    return Improvement(
        source=duel.champion,
        champion=duel.challenger,
        pass_rate=pass_rate_change(before, after, scorer.weights, "holdout" if unseen else "train"),
        leading_channel=None
        if saving and leading and leading.channel in SPENDING_CHANNELS
        else leading,
        saving=saving,
        source_ran=before.not_completed < before.runs,
    )


def chained(gains: Sequence[Gain], pass_weight: float) -> Gain:
    """Return the total of gains that follow each other."""
    on_board = sum_of_independent(gains, largest=pass_weight)
    parts = [gain.holdout for gain in gains if gain.holdout]
    is_complete = len(parts) == len(gains)
    on_holdout = sum_of_independent(parts, largest=pass_weight) if is_complete else None
    return Gain(on_board.estimate, on_board.low, on_board.high, on_holdout)


def fall_in_loss(duel: Duel, pairs: Iterable[Pair], entries: Sequence[str]) -> Interval:
    """Return the fall in loss on these very entries, with a 95% interval for rerun noise."""
    measures = Measures(duel.scorer, entries)
    losses: dict[str, list[tuple[float, float]]] = {entry: [] for entry in entries}
    largest_by_channels = 0.0
    for entry, _, champion, challenger in pairs:
        if entry in losses:
            sides = measures.total(entry, champion), measures.total(entry, challenger)
            losses[entry].append(sides)
            by_channels = measures.channels(entry, champion) - measures.channels(entry, challenger)
            largest_by_channels = max(largest_by_channels, abs(by_channels))
    miss = duel.scorer.scoring.pass_weight
    return fall_on_these_entries(losses.values(), unit=miss, largest=miss + largest_by_channels)


def _fresh_pairs(duel: Duel, entries: Sequence[str], sweeps: int) -> Pairs:
    pairs = Pairs(duel, entries, "gain", duel.challenger)
    pairs.extend_to(sweeps)
    return pairs
