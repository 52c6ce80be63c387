"""Estimates how much less a challenger spends, and tests whether luck explains that."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from zicato._util.text import count
from zicato.contract.scoring import Minimize
from zicato.scoring.scalar import Losses, Scorer
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.stats.intervals import t_quantile
from zicato.tournament.minimize.amounts import NOUNS, SMALLEST_SAVING, amounts, change_in_words
from zicato.tournament.paired.pairs import Pair, Pairs, Unfinished
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.verdict import Rule

FIRST_LOOK = 12
"""A challenger that plainly saves too little on this many entries is rejected at once."""


@dataclass(frozen=True, kw_only=True)
class Saving:
    """What two versions spend per run, as weighted means over some entries."""

    of: Minimize
    before: float
    after: float
    share: float
    """How much of `before` is saved. It is negative if more is spent."""
    low: float | None
    high: float | None
    """The 95% interval of `share`, with entries as the unit. One entry gives none."""

    def __str__(self) -> str:
        return f"{NOUNS[self.of]} per run {change_in_words(self.of, self.before, self.after)}"


def estimate_saving(scorer: Scorer, pairs: Iterable[Pair]) -> Saving:
    """Return the saving in these pairs. Raises `Unmeasurable`."""
    what = scorer.scoring.minimize
    assert what is not None
    by_entry = defaultdict(list)
    for entry, _, champion, challenger in pairs:
        by_entry[entry].append(amounts(what, entry, champion, challenger))
    weight = sum(scorer.weights[entry] for entry in by_entry)
    parts = [
        [scorer.weights[entry] / weight * fmean(side) for side in zip(*runs, strict=True)]
        for entry, runs in sorted(by_entry.items())
    ]
    before, after = map(math.fsum, zip(*parts, strict=True))
    ratio = after / before if before else 1.0
    low = high = None
    if before and len(parts) > 1:  # the delta method for a ratio of two means
        error = stdev(new - ratio * old for old, new in parts) * math.sqrt(len(parts)) / before
        half = t_quantile(len(parts) - 1) * error
        # Even if these entries all save alike, this share of other tasks could save nothing.
        unseen = 1 - 0.05 ** (1 / len(parts))
        cautious = (1 - ratio) * (1 - unseen)
        low, high = min(1 - ratio - half, cautious), max(min(1 - ratio + half, 1.0), cautious)
    return Saving(of=what, before=before, after=after, share=1 - ratio, low=low, high=high)


def saving_rule(pairs: Pairs, opening: Losses, *, sweeps: int, seed: int) -> tuple[Rule, Saving]:
    """Run pairs until the challenger is shown to save enough, or is unlikely to.

    `opening` has an earlier run of the champion on each entry. Raises `Unfinished`.
    """
    # numpy takes a tenth of a second to import, and many commands do not need it.
    from zicato.stats.sign_flip import SignFlipTest

    scorer = pairs.duel.scorer
    what = scorer.scoring.minimize
    assert what is not None
    mean_weight = fmean(scorer.weights[entry] for entry in pairs.entries)

    def weighted(found: Iterable[Pair]) -> list[list[float]]:
        return [
            [scorer.weights[entry] / mean_weight * x for x in amounts(what, entry, *sides)]
            for entry, _, *sides in found
        ]

    earlier = weighted(Pair(e, 0, opening[e][0], opening[e][0]) for e in pairs.entries)
    usual = {entry: spent for entry, (spent, _) in zip(pairs.entries, earlier, strict=True)}
    unit = fmean(usual.values())
    if len(usual) > FIRST_LOOK:
        look = pairs.sweep(0, entries=_first_look(usual))
        if _is_hopeless([old - new for old, new in weighted(look)], unit):
            return _rule(False, estimate_saving(scorer, look), sweeps=0)

    alpha = scorer.scoring.sequential_gate.alpha
    test = SignFlipTest(alpha=alpha, min_gain=SMALLEST_SAVING * unit, unit=unit, seed=seed)
    read: list[Pair] = []
    for done in range(1, sweeps + 1):
        read += (sweep := pairs.sweep(done - 1))
        before, after = zip(*weighted(sweep), strict=True)
        state = test.look(before, after, len(read), done / sweeps)
        found = estimate_saving(scorer, read)
        if not found.after:
            raise Unfinished(
                f"{pairs.duel.challenger} reported no {NOUNS[what]} at all, so it may only have "
                "stopped reporting. If it really needs no model, apply it yourself"
            )
        if state == "win":
            return _rule(found.share >= SMALLEST_SAVING - FLOAT_TOLERANCE, found, sweeps=done)
        savings = [old - new for old, new in weighted(read)]
        is_small = found.share < SMALLEST_SAVING - FLOAT_TOLERANCE
        if state == "futile" or (is_small and _is_hopeless(savings, found.before)):
            return _rule(False, found, sweeps=done)
    return _rule(False if is_small else None, found, sweeps=sweeps)


def saving_in(rules: Iterable[Rule]) -> float | None:
    """Return the share that a verdict's challenger saved, if it was tested for a saving."""
    return next((rule.numbers["saving"] for rule in rules if rule.name == "saving"), None)


def _first_look(usual: dict[str, float]) -> list[str]:
    """Return some entries, of which half are the most expensive: a saving may lie only there."""
    expensive = sorted(usual, key=usual.__getitem__, reverse=True)[: FIRST_LOOK // 2]
    return list(dict.fromkeys([*expensive, *usual]))[:FIRST_LOOK]


def _is_hopeless(savings: Sequence[float], unit: float) -> bool:
    """Return whether the mean saving is too small by more than its standard error."""
    if len(savings) < 2:
        return False
    best = fmean(savings) + stdev(savings) / math.sqrt(len(savings))
    return best < (SMALLEST_SAVING - FLOAT_TOLERANCE) * unit


def _rule(passed: bool | None, found: Saving, *, sweeps: int) -> tuple[Rule, Saving]:
    numbers = {"champion": found.before, "challenger": found.after, "saving": found.share}
    if passed:
        return Rule("saving", True, "", numbers), found
    if passed is None:
        reason = (
            f"not settled: {found}, which {count(sweeps, 'sweep')} cannot tell from noise. "
            "To settle it, raise sequential_gate.max_sweeps or add entries, and propose it again"
        )
        return Rule("saving", None, reason, numbers, ReasonCode.NOT_SETTLED), found
    why = f"and it must save {SMALLEST_SAVING:.0%}"
    if found.share >= SMALLEST_SAVING:
        why = "which is within the noise"
    reason = f"insufficient saving: {found}, {why}"
    return Rule("saving", False, reason, numbers, ReasonCode.INSUFFICIENT_SAVING), found
