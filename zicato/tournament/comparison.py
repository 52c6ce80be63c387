"""The CI gate: is the head worse than the base, better, or neither as far as the runs show?"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.text import count, name_some
from zicato.tournament import gate
from zicato.tournament.allocator import Allocator, Draws
from zicato.tournament.arena import Unit
from zicato.tournament.cost import Cost, dearest_statistics, tabulate_paths
from zicato.tournament.crowning import Slices, floor_rule
from zicato.tournament.dry import DryArena
from zicato.tournament.evidence import SequentialGate, no_regression
from zicato.tournament.gain import Interval, interval
from zicato.tournament.inquiry import REGRESSION_ALPHA, Inquiry, Statistics
from zicato.tournament.pairs import Duel, Pairs
from zicato.tournament.verdict import NOISE, Rule

BASE, HEAD = "base", "head"
MOST_SWEEPS = 16
"""Twice what the holdout gets: nothing stands behind this test, and only close calls go on."""


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["better", "worse", "no_regression_shown"]
    reasons: list[str]
    broken_entries: list[str]
    gain: Interval
    evidence: str
    rules: list[Rule]
    base: Score
    head: Score


def compare(
    duel: Duel,
    slices: Slices,
    seed: int,
    settle_gain: bool,
    statistics: Statistics,
    sweeps: int = MOST_SWEEPS,
) -> Comparison:
    """Only `settle_gain` spends runs on a gain that does not look likely. Raises `Unfinished`."""
    scoring = duel.scorer.scoring
    pairs = Pairs(duel, slices.train, "crown", "gate")
    inquiry = Inquiry(pairs, seed, statistics, sweeps)
    reading = SequentialGate(scoring, seed, statistics, scoring.sequential_gate.max_sweeps)
    found = inquiry.regression(inquiry.measures.total, "loss")
    rules = [no_regression("loss", "loss", found, scoring.promote_margin)]
    per_entry = scoring.pass_rate_monotonicity_scope == "per_entry"

    def fine() -> bool:
        return all(rule.passed for rule in rules)

    if fine() and scoring.pass_rate_monotonicity and not per_entry:
        rules.append(reading.pass_rate(inquiry, REGRESSION_ALPHA, "pass_rate"))
    rules += [reading.channel(inquiry, name) for name in gate.guarded_channels(scoring) if fine()]
    won = (
        fine()
        and inquiry.improvement(reading.sweeps, None if settle_gain else sweeps).state == "win"
    )

    broken: list[str] = []
    if scoring.pass_rate_monotonicity and per_entry:  # even if worse already, to name them all
        broken = inquiry.broken_entries(REGRESSION_ALPHA, tolerated=len(slices.train))
        rules.append(Rule("pass_rate", not broken, f"pass-rate regression on {name_some(broken)}"))
    if fine() and slices.floors:
        rules.append(floors := floor_rule(duel, slices.floors))
        rates = floors.numbers["pass_rates"]
        broken += [entry for entry, floor in slices.floors.items() if rates[entry] < floor - NOISE]

    base, head = pairs.scores()
    better = won and gate.margin_rule(base, head, scoring).passed
    evidence = (
        f"loss {base.scalar:.3f} -> {head.scalar:.3f}, "
        f"pass rate {base.pass_rate:.0%} -> {head.pass_rate:.0%}, over {pairs.describe()}"
    )
    if found.clipped:
        evidence += f"; {count(found.clipped, 'very unequal pair')} counted for less"
    evidence += "".join(f"; {note}" for note in sorted({*base.fallbacks, *head.fallbacks}))
    return Comparison(
        verdict="worse" if not fine() else "better" if better else "no_regression_shown",
        reasons=[rule.reason for rule in rules if not rule.passed],
        broken_entries=broken,
        gain=interval(duel, pairs.sweeps, slices.train),
        evidence=evidence,
        rules=rules,
        base=base,
        head=head,
    )


def comparison_cost(scorer: Scorer, slices: Slices, settle_gain: bool) -> Cost:
    """The cheapest path is a head that is plainly worse, though no entry breaks."""
    scoring = scorer.scoring

    def path(step: float, statistics: Statistics, dearest: bool) -> Counter[str]:
        def draw(unit: Unit) -> Loss:
            unsteady = dearest and "/steady/" in arena.keys[unit.replicate]
            loss = step if unit.generation == HEAD else 0.0
            failure = (loss + unsteady) / scoring.namespace_weights["failure:"]
            guarded = dict.fromkeys(gate.guarded_channels(scoring), 1.0)
            return Loss(1.0, channels={**guarded, "failure:": failure})

        arena = DryArena(Allocator(Draws(), 0), draw)
        compare(
            Duel(arena, scorer.without_plugin(), BASE, HEAD), slices, 0, settle_gain, statistics
        )
        return Counter(_term(arena.keys[unit.replicate]) for unit in arena.losses)

    cheapest = min((path(step, Statistics(), False) for step in (1e9, -1e9, 0)), key=Counter.total)
    return tabulate_paths(cheapest, path(-1e9, dearest_statistics(False), True), None)


def _term(key: str) -> str:
    if "/floor/" in key:
        return "floors"
    return "entry_guard" if key.startswith("guard/") else "sweeps"
