"""The CI gate: is the head worse than the base, better, or neither as far as the runs show?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from zicato._util.text import count, name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.stats.intervals import Interval
from zicato.tournament import gate
from zicato.tournament.channels import ChannelChange, channel_change, leading_channel
from zicato.tournament.gain import fall_in_loss
from zicato.tournament.holdout import BoardSplit
from zicato.tournament.paired.conclusion import no_regression
from zicato.tournament.paired.pairs import Duel, Pairs, score_pairs
from zicato.tournament.paired.tester import REGRESSION_ALPHA, PairedTester, Statistics
from zicato.tournament.pass_rate import PassRate, pass_rate_change
from zicato.tournament.promotion.floors import floor_rule
from zicato.tournament.promotion.gates import SequentialGate
from zicato.tournament.regression.findings import ENTRIES_RULE, Findings
from zicato.tournament.regression.sample import compare_on_sample
from zicato.tournament.verdict import Rule

BASE = "base"
HEAD = "head"
MOST_SWEEPS = 16
"""Twice what the holdout gets, since no other test follows. Only close calls take that many."""


class Move(NamedTuple):
    """An entry's mean score on the base and on the head."""

    entry: str
    before: float
    after: float


@dataclass(frozen=True)
class Comparison:
    """The CI gate's verdict, with the figures that explain it."""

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
    """Both scores are over the sweeps that had every entry."""
    fell: list[Move]
    rose: list[Move]
    """The entries whose mean score over all runs moved, the largest move first."""


def _moves(entries: list[str], base: Score, head: Score) -> list[Move]:
    moves = (Move(entry, base.entry_scores[entry], head.entry_scores[entry]) for entry in entries)
    return sorted(moves, key=lambda move: -abs(move.after - move.before))


def compare(
    duel: Duel, split: BoardSplit, seed: int, statistics: Statistics, *, settle_gain: bool
) -> Comparison:
    """Run the base and the head until there is a verdict. Raises `Unfinished`.

    Without `settle_gain`, no runs are spent on showing a gain that does not look likely.
    """
    scoring = duel.scorer.scoring
    pairs = Pairs(duel, split.train, "crown", "gate", looks_ahead=True)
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
    better = found.won and bool(
        gate.margin_rule(before, after, scoring, discount=found.discount).passed
    )
    evidence = pairs.describe()
    if found.clipped:
        evidence += f"; {count(found.clipped, 'very unequal pair')} got a lower weight"
    evidence += "".join(f"; {note}" for note in sorted({*base.fallbacks, *head.fallbacks}))
    reasons = [rule.reason for rule in found.rules if not rule.passed]
    if reasons and scoring.minimize:
        reasons[-1] += ". A saving does not make up for that: minimize applies only to evolve"
    return Comparison(
        verdict="worse" if not found.passed else "better" if better else "no_regression_shown",
        reasons=reasons,
        broken_entries=found.broken,
        pass_rate=pass_rate_change(base, head, duel.scorer.weights, "board"),
        decided_by=_deciding_channel(found, before, after, scoring, better=better),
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
    found: Findings, base: Score, head: Score, scoring: Scoring, *, better: bool
) -> ChannelChange | None:
    """Return the channel that brought the verdict about, if the pass rate did not."""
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
    """Run the tests for a board of checks in turn, until one shows that the head is worse."""
    scoring = pairs.duel.scorer.scoring
    tester = PairedTester(pairs, seed, statistics, regression_sweeps=sweeps)
    criterion = SequentialGate(scoring, seed, statistics, scoring.sequential_gate.max_sweeps)
    rise = tester.regression(tester.measures.total, "loss")
    rules = [no_regression("loss", "loss", rise, scoring.promote_margin)]
    found = Findings(rules, clipped=rise.clipped)
    if found.passed and scoring.pass_rate_monotonicity and not scoring.guards_each_entry:
        rules.append(criterion.pass_rate_rule(tester, REGRESSION_ALPHA, "pass_rate"))
    for channel in gate.guarded_channels(scoring):
        if found.passed:
            rules.append(criterion.channel_rule(tester, channel))
    if found.passed:
        optional = None if settle_gain else sweeps
        found.won = tester.improvement(criterion.sweeps, optional_sweeps=optional).state == "win"
    if scoring.guards_each_entry:  # also if the head is already worse, to name all the entries
        found.broken = tester.broken_entries(REGRESSION_ALPHA, tolerated=len(pairs.entries))
        reason = f"pass-rate regression on {name_some(found.broken)}"
        rules.append(Rule(ENTRIES_RULE, not found.broken, reason))
    return found
