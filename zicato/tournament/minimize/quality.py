"""Tests whether a challenger's pass rate is within the tolerance of the epoch's baseline."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from zicato._util.text import count
from zicato.stats.constants import FLOAT_TOLERANCE, Z_95
from zicato.stats.tolerance import Scores, Step, ToleranceTest
from zicato.tournament.paired.pairs import Pair, Pairs, Unfinished
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.verdict import Rule

SMALLEST_BOARD = 20
"""A smaller board may take as many pairs as one of this size, since pairs are the evidence."""
HOPEFUL_Z = 1.65
"""The test gives up if its pairs would run out even with a change this many errors better."""
SPARE = 2
"""Advice allows for this many times the pairs that a test needs on average."""
MOST_SWEEPS = 1_000
"""The highest `max_sweeps` that can be set, and so advised."""


def most_pairs(entries: int, sweeps: int) -> int:
    """Return how many pairs of runs the test may take on so many entries."""
    return sweeps * max(entries, SMALLEST_BOARD)


def plain_fall(train: Pairs) -> Rule | None:
    """Return a failed rule if one sweep of the train entries is far outside the tolerance.

    Such a challenger need not use up a query of the holdout. A second sweep would show smaller
    falls, but the holdout may well make up for those. Raises `Unfinished`.
    """
    train.extend_to(1)
    if not any(pair.champion.completed for pair in train.all):
        raise Unfinished(f"no run of the baseline {train.duel.champion} completed")
    if not train.duel.scorer.with_verdict.intersection(train.entries):
        return None
    found = _Comparison([train])
    found.run(Step(0.0, dict.fromkeys(found.entries, 1)))
    return found.rejection("the train entries") if found.is_outside else None


def quality_rule(parts: Sequence[Pairs], sweeps: int) -> tuple[Rule, str]:
    """Run pairs until the rule is decided, and return it with a phrase on what was seen.

    The `parts` of the board have the baseline as their champion. Raises `Unfinished`.
    """
    found = _Comparison(parts)
    test = found.test
    limit = most_pairs(len(found.entries), sweeps)
    while step := test.next_step(limit - test.pairs):
        found.run(step)
        if test.is_shown:
            within = f"shown to be within {rate_in_points(found.tolerance)}"
            return Rule("quality", True, "", found.numbers()), f"{found.describe()}, {within}"
        if found.is_outside:
            return found.rejection("the board"), found.describe()
        has_seen_noise = test.pairs > len(found.entries)
        hope = test.change + HOPEFUL_Z * test.error
        if has_seen_noise and test.pairs_needed(hope) > limit - test.pairs:
            break
    return found.deferral(), found.describe()


class _Comparison:
    """Feeds the test with the pairs of the entries that can pass or fail."""

    def __init__(self, parts: Sequence[Pairs]) -> None:
        self._parts = parts
        self._duel = parts[0].duel
        scorer = self._duel.scorer
        self.entries = [e for part in parts for e in part.entries if e in scorer.with_verdict]
        self.tolerance = scorer.scoring.quality_tolerance
        self.test = ToleranceTest({e: scorer.weights[e] for e in self.entries}, self.tolerance)
        self._read: dict[str, list[Pair]] = defaultdict(list)

    @property
    def is_outside(self) -> bool:
        return self.test.change + Z_95 * self.test.error < -self.tolerance - FLOAT_TOLERANCE

    def run(self, step: Step) -> None:
        """Read each entry's next pairs, whether or not another test has already paid for them."""
        done = Counter({entry: len(pairs) for entry, pairs in self._read.items()})
        scores: dict[str, list[Scores]] = defaultdict(list)
        for part in self._parts:
            cells = [(done[e] + n, e) for e in part.entries for n in range(step.runs.get(e, 0))]
            for pair in part.at(cells):
                self._read[pair.entry].append(pair)
                scores[pair.entry].append((pair.champion.score or 0, pair.challenger.score or 0))
        self.test.add(step, scores)

    def numbers(self) -> dict[str, object]:
        test = self.test
        return {
            "baseline": self._duel.champion,
            "change": test.change,
            "low": test.low,
            "tolerance": self.tolerance,
            "pairs": test.pairs,
        }

    def describe(self) -> str:
        """Return a phrase such as "pass rate 90.0% for v0 and 89.5% for v3, over 250 pairs"."""
        duel = self._duel
        runs = {entry: [pair.champion for pair in pairs] for entry, pairs in self._read.items()}
        before = duel.scorer.without_plugin().score(runs).mean_score
        return (
            f"pass rate {before:.1%} for {duel.champion} and {before + self.test.change:z.1%} for "
            f"{duel.challenger} over {count(self.test.pairs, 'pair')} of runs"
        )

    def rejection(self, where: str) -> Rule:
        fall, tolerance = rate_in_points(-self.test.change), rate_in_points(self.tolerance)
        reason = (
            f"outside quality_tolerance: the pass rate on {where} is {fall} below "
            f"{self._duel.champion}'s, and at most {tolerance} may be lost"
        )
        return Rule("quality", False, reason, self.numbers(), ReasonCode.OUTSIDE_TOLERANCE)

    def deferral(self) -> Rule:
        """Return the undecided rule, with the settings that would be likely to decide it."""
        test = self.test
        doubt = min(-test.low, Z_95 * test.error + self.tolerance - min(test.change, 0))
        remedy = f"raise quality_tolerance to {min(math.ceil(100 * doubt + 0.5), 99) / 100:g}"
        needed = test.pairs + test.pairs_needed(min(test.change, 0))
        sweeps = SPARE * needed / most_pairs(len(self.entries), 1)
        if self._duel.scorer.scoring.sequential_gate.max_sweeps < sweeps < MOST_SWEEPS:
            remedy += f", or sequential_gate.max_sweeps to about {math.ceil(sweeps / 10) * 10}"
        side = "below" if test.change < 0 else "above"
        reason = (
            f"not settled: the pass rate is {rate_in_points(abs(test.change))} {side} "
            f"{self._duel.champion}'s, and a fall of more than {rate_in_points(self.tolerance)} "
            f"is not ruled out. To settle it, {remedy}, and propose it again"
        )
        return Rule("quality", None, reason, self.numbers(), ReasonCode.NOT_SETTLED)


def rate_in_points(rate: float) -> str:
    """Return a difference in pass rate without a sign, such as "2.5 points"."""
    figure = f"{round(100 * rate, 1):g}"
    return f"{figure} {'point' if figure == '1' else 'points'}"
