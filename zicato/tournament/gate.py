"""The gate's rules. They compare two scores as they are, without asking how noisy those are."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from zicato._util.text import name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score
from zicato.stats.constants import ENTRY_TOLERANCE, FLOAT_TOLERANCE
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.verdict import Rule, Verdict

__all__ = ["Score", "evaluate_gate"]


def evaluate_gate(
    parent: Score,
    child: Score,
    weights: Scoring | Mapping[str, Any] | None = None,
    *,
    diff_complexity: int = 0,
) -> Verdict:
    """Apply the rules for complexity, the margin, the pass rate and guarded channels.

    `weights` has the keys of a `scoring.json`. The result has `decision` and `reason`.
    """
    scoring = (
        weights if isinstance(weights, Scoring) else Scoring.model_validate({**(weights or {})})
    )
    ceiling = [complexity_rule(diff_complexity, scoring)] if scoring.diff_complexity_ceiling else []
    return Verdict(
        (*ceiling, *score_rules(parent, child, scoring)), champion=parent, challenger=child
    )


def score_rules(parent: Score, child: Score, scoring: Scoring) -> list[Rule]:
    """Return the rules for the margin, the pass rate and each guarded channel."""
    rules = [margin_rule(parent, child, scoring)]
    if scoring.pass_rate_monotonicity:
        rules.append(pass_rate_rule(parent, child, scoring))
    return rules + [channel_rule(parent, child, name) for name in guarded_channels(scoring)]


def complexity_rule(complexity: int, scoring: Scoring) -> Rule:
    """Return the rule that a change must not exceed `diff_complexity_ceiling`."""
    ceiling = scoring.diff_complexity_ceiling
    reason = f"diff_complexity_ceiling: diff complexity {complexity} exceeds ceiling {ceiling:g}"
    numbers = {"complexity": complexity, "ceiling": ceiling}
    return rule("complexity", complexity <= ceiling + FLOAT_TOLERANCE, reason, **numbers)


def margin_rule(parent: Score, child: Score, scoring: Scoring, *, discount: float = 0.0) -> Rule:
    """Return the rule that the loss must fall by at least `promote_margin`.

    `discount` is a part of the child's loss that is put down to chance, and is not counted.
    """
    values = [v for side in (parent, child) for v in (side.scalar, side.mean_score)]
    values += [v for side in (parent, child) for v in side.namespace_aggregates.values()]
    if not all(map(math.isfinite, values)):
        reason = "insufficient improvement: a score is not a finite number"
        return Rule("margin", False, reason, code=ReasonCode.INSUFFICIENT_GAIN)
    gain = parent.scalar - child.scalar + discount
    margin = scoring.promote_margin
    numbers = {"champion": parent.scalar, "challenger": child.scalar, "margin": margin}
    if gain > FLOAT_TOLERANCE and gain >= margin - FLOAT_TOLERANCE:
        return Rule("margin", True, "", numbers)
    if gain < -FLOAT_TOLERANCE:
        reason = f"challenger regressed: loss rose by {-gain:.3g}"
        return Rule("margin", False, reason, numbers, ReasonCode.REGRESSED)
    reason = f"insufficient improvement: loss fell by {max(gain, 0):.3g}, margin is {margin:g}"
    return Rule("margin", False, reason, numbers, ReasonCode.INSUFFICIENT_GAIN)


def fallen_entries(parent: Score, child: Score) -> list[str]:
    """Return the entries on which the child scores lower, or has no score to check."""
    return [
        entry
        for entry, before in parent.entry_scores.items()
        if not child.entry_scores.get(entry, -math.inf)
        >= before - ENTRY_TOLERANCE - FLOAT_TOLERANCE
    ]


def pass_rate_rule(parent: Score, child: Score, scoring: Scoring) -> Rule:
    """Return the rule that no entry may score lower or, if so configured, not their mean."""
    if scoring.pass_rate_monotonicity_scope == "per_entry":
        fallen = fallen_entries(parent, child)
        reason = f"pass-rate regression on {name_some(fallen)}"
        return rule("pass_rate", not fallen, reason, fallen_entries=fallen)
    before = parent.mean_score
    after = child.mean_score
    reason = f"pass-rate regression: mean score fell from {before:.3f} to {after:.3f}"
    return rule(
        "pass_rate", after >= before - FLOAT_TOLERANCE, reason, champion=before, challenger=after
    )


def guarded_channels(scoring: Scoring) -> list[str]:
    """Return the channels that have a weight, and that `namespace_monotonicity` forbids to rise."""
    guards = sorted(scoring.namespace_monotonicity.items())
    return [name for name, on in guards if on and scoring.namespace_weights.get(name)]


def channel_rule(parent: Score, child: Score, channel: str) -> Rule:
    """Return the rule that a guarded channel must not rise."""
    before, after = (side.namespace_aggregates.get(channel, 0.0) for side in (parent, child))
    reason = f"monotonicity_regression on namespace={channel} rose from {before:.3g} to {after:.3g}"
    return rule(
        channel, after <= before + FLOAT_TOLERANCE, reason, champion=before, challenger=after
    )


def holdout_margin(scoring: Scoring) -> float:
    return scoring.promote_margin if scoring.holdout_margin is None else scoring.holdout_margin


def holdout_rule(parent: Score, child: Score, scoring: Scoring) -> Rule:
    """Return the rule that the child must not be worse on the holdout. It need not be better."""
    rise = child.scalar - parent.scalar
    margin = holdout_margin(scoring)
    budget = scoring.holdout_entry_regression_budget
    regressed = scoring.pass_rate_monotonicity and not pass_rate_rule(parent, child, scoring).passed
    fallen = fallen_entries(parent, child) if regressed else []
    # Under the aggregate scope the mean can fall although no single entry falls by much.
    too_many = len(fallen) > budget or (regressed and budget == 0)
    held = rise <= margin + FLOAT_TOLERANCE
    cause = f"loss rose by {rise:.3g}, margin is {margin:g}"
    if held:
        cause = f"pass-rate regression on {name_some(fallen) or 'the mean'}, budget is {budget}"
    return rule(
        "holdout",
        held and not too_many,
        f"holdout_not_confirmed: {cause}",
        champion=parent.scalar,
        challenger=child.scalar,
        margin=margin,
        fallen_entries=fallen,
        budget=budget,
    )


def rule(name: str, passed: bool, reason: str, **numbers: object) -> Rule:
    """Return a rule that has its reason only if it failed."""
    return Rule(name, passed, "" if passed else reason, numbers)
