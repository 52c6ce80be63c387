"""The CI gate: is the head worse than the base, better, or neither as far as the runs show?"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from zicato._util.text import count, name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.stats.intervals import Interval
from zicato.tournament import gate
from zicato.tournament.channels import ChannelChange, channel_change, leading_channel
from zicato.tournament.cost.estimate import (
    CHEAPEST_STATISTICS,
    Cost,
    dearest_statistics,
    tabulate_paths,
)
from zicato.tournament.cost.simulation import SimulatedEvaluator
from zicato.tournament.cost.typical import Draw, typical_runs
from zicato.tournament.evaluator import RunKey
from zicato.tournament.gain import fall_in_loss
from zicato.tournament.paired.pairs import Duel, Pairs, score_pairs
from zicato.tournament.paired.tester import REGRESSION_ALPHA, PairedTester, Statistics
from zicato.tournament.pass_rate import PassRate, pass_rate_change
from zicato.tournament.promotion.final import BoardSplit, floor_rule
from zicato.tournament.promotion.gates import SequentialGate, no_regression
from zicato.tournament.regression.sample import compare_on_sample
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.verdict import ENTRIES_RULE, Findings, Rule

BASE, HEAD = "base", "head"
MOST_SWEEPS = 16
"""Twice what the holdout gets: nothing stands behind this test, and only close calls go on."""


class Move(NamedTuple):
    entry: str
    before: float
    after: float


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["better", "worse", "no_regression_shown"]
    reasons: list[str]
    broken_entries: list[str]
    pass_rate: PassRate | None
    decided_by: ChannelChange | None
    """The channel that brought the verdict about, if it was not the pass rate."""
    gain: Interval
    evidence: str
    cautions: list[str]
    rules: list[Rule]
    base: Score
    head: Score
    """Both over the whole sweeps."""
    fell: list[Move]
    rose: list[Move]
    """The entries whose mean score over all runs moved, the largest move first."""


def _moves(entries: list[str], base: Score, head: Score) -> list[Move]:
    moves = (Move(entry, base.entry_scores[entry], head.entry_scores[entry]) for entry in entries)
    return sorted(moves, key=lambda move: -abs(move.after - move.before))


def compare(
    duel: Duel, split: BoardSplit, seed: int, settle_gain: bool, statistics: Statistics
) -> Comparison:
    """Only `settle_gain` spends runs on a gain that does not look likely. Raises `Unfinished`."""
    scoring = duel.scorer.scoring
    pairs = Pairs(duel, split.train, "crown", "gate")
    run_tests = compare_on_sample if scoring.is_sample else _compare_on_checks
    found = run_tests(pairs, seed, statistics, sweeps=MOST_SWEEPS, settle_gain=settle_gain)
    if found.passed and split.floors:
        found.rules.append(floors := floor_rule(duel, split.floors))
        rates = floors.numbers["pass_rates"]
        found.broken += [
            e for e, floor in split.floors.items() if rates[e] < floor - FLOAT_TOLERANCE
        ]

    before, after = pairs.scores()
    base, head = score_pairs(duel, pairs.whole_sweeps)
    better = found.won and bool(gate.margin_rule(before, after, scoring, found.discount).passed)
    evidence = pairs.describe()
    if found.clipped:
        evidence += f"; {count(found.clipped, 'very unequal pair')} counted for less"
    evidence += "".join(f"; {note}" for note in sorted({*base.fallbacks, *head.fallbacks}))
    return Comparison(
        verdict="worse" if not found.passed else "better" if better else "no_regression_shown",
        reasons=[rule.reason for rule in found.rules if not rule.passed],
        broken_entries=found.broken,
        pass_rate=pass_rate_change(base, head, duel.scorer.weights, "board"),
        decided_by=_deciding_channel(found, better, before, after, scoring),
        gain=fall_in_loss(duel, pairs.whole_sweeps, split.train),
        evidence=evidence,
        cautions=list(pairs.failures.cautions()),
        rules=found.rules,
        base=base,
        head=head,
        fell=_moves(gate.fallen_entries(before, after), before, after),
        rose=_moves(gate.fallen_entries(after, before), before, after),
    )


def _deciding_channel(
    found: Findings, better: bool, base: Score, head: Score, scoring: Scoring
) -> ChannelChange | None:
    failed = next((rule.name for rule in found.rules if not rule.passed), None)
    if failed in gate.guarded_channels(scoring):
        return channel_change(base, head, failed)
    if scoring.is_sample:
        has_verdict = failed == "loss" or (better and failed is None)
        return (
            channel_change(base, head, found.decided_by)
            if has_verdict and found.decided_by
            else None
        )
    if leading := leading_channel(base, head, scoring.promote_margin):
        agrees = failed == "loss" if leading.loss > 0 else better and failed is None
        return leading if agrees else None
    return None


def _compare_on_checks(
    pairs: Pairs, seed: int, statistics: Statistics, *, sweeps: int, settle_gain: bool
) -> Findings:
    scoring = pairs.duel.scorer.scoring
    tester = PairedTester(pairs, seed, statistics, sweeps)
    reading = SequentialGate(scoring, seed, statistics, scoring.sequential_gate.max_sweeps)
    rise = tester.regression(tester.measures.total, "loss")
    rules = [no_regression("loss", "loss", rise, scoring.promote_margin)]
    found = Findings(rules, clipped=rise.clipped)
    if found.passed and scoring.pass_rate_monotonicity and not scoring.guards_each_entry:
        rules.append(reading.pass_rate(tester, REGRESSION_ALPHA, "pass_rate"))
    for channel in gate.guarded_channels(scoring):
        if found.passed:
            rules.append(reading.channel(tester, channel))
    if found.passed:
        thrift = None if settle_gain else sweeps
        found.won = tester.improvement(reading.sweeps, thrift).state == "win"
    if scoring.guards_each_entry:  # even if worse already, to name them all
        found.broken = tester.broken_entries(REGRESSION_ALPHA, tolerated=len(pairs.entries))
        reason = f"pass-rate regression on {name_some(found.broken)}"
        rules.append(Rule(ENTRIES_RULE, not found.broken, reason))
    return found


def comparison_cost(scorer: Scorer, split: BoardSplit, settle_gain: bool) -> Cost:
    """The cheapest path is a head that is plainly worse, though no entry breaks."""
    scoring = scorer.scoring

    def path(step: float, statistics: Statistics, dearest: bool) -> Counter[str]:
        def draw(unit: RunKey) -> Loss:
            unsteady = dearest and "/steady/" in evaluator.keys[unit.replicate]
            loss = step if unit.generation == HEAD else 0.0
            failure = (loss + unsteady) / scoring.namespace_weights["failure:"]
            guarded = dict.fromkeys(gate.guarded_channels(scoring), 1.0)
            return Loss(1.0, channels={**guarded, "failure:": failure})

        evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw)
        compare(
            Duel(evaluator, scorer.without_plugin(), BASE, HEAD), split, 0, settle_gain, statistics
        )
        return Counter(_term(evaluator.keys[unit.replicate]) for unit in evaluator.losses)

    def count_runs(draw: Draw) -> int:
        evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw)
        duel = Duel(evaluator, scorer.without_plugin(), BASE, HEAD)
        compare(duel, split, 0, settle_gain, Statistics())
        return len(evaluator.losses)

    paths = (path(step, CHEAPEST_STATISTICS, False) for step in (1e9, -1e9, 0))
    cheapest = min(paths, key=Counter.total)
    dearest = path(-1e9, dearest_statistics(False), True)
    typical = typical_runs(BASE, count_runs, cheapest.total(), dearest.total())
    return tabulate_paths(cheapest, dearest, None, typical)


def _term(key: str) -> str:
    if "/floor/" in key:
        return "floors"
    return "entry_guard" if key.startswith("guard/") else "sweeps"
