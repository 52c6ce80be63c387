"""Checks the entries that have a `min_pass_rate`."""

from __future__ import annotations

from collections.abc import Mapping

from zicato._util.text import name_some
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate
from zicato.tournament.evaluator import SideBySide
from zicato.tournament.paired.pairs import Duel, Unfinished
from zicato.tournament.replicates import ReplicateKey
from zicato.tournament.verdict import Rule

FLOOR_RUNS = 10
"""The runs of each such entry. They measure its pass rate in steps of ten points."""


def floor_rule(duel: Duel, floors: Mapping[str, float]) -> Rule:
    """Return the rule that the challenger must reach each entry's `min_pass_rate`.

    It makes runs of its own, since those that won the duel were lucky. Raises `Unfinished`.
    """
    keys = (ReplicateKey("guard", index, check="floor") for index in range(FLOOR_RUNS))
    numbers = [duel.evaluator.replicate(key) for key in keys]
    cells = [(entry, number) for number in numbers for entry in floors]
    runs = SideBySide(duel.evaluator, [duel.challenger], cells)
    if runs.missing:
        raise Unfinished(f"min_pass_rate could not be checked: {runs.why_incomplete()}")
    rates = {
        entry: sum(bool(loss.passed) for loss in losses) / FLOOR_RUNS
        for entry, losses in runs.by_entry(duel.challenger).items()
    }
    below = [
        f"{entry} ({rates[entry]:.0%} of {FLOOR_RUNS} runs, minimum {floor:.0%})"
        for entry, floor in floors.items()
        if rates[entry] < floor - FLOAT_TOLERANCE
    ]
    reason = f"min_pass_rate: {name_some(below, most=3)}"
    return gate.rule("floors", not below, reason, pass_rates=rates, floors=dict(floors))
