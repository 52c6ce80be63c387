"""The gate's rules, on scores that are taken at face value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from zicato._util.text import name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score
from zicato.stats.constants import ENTRY_TOLERANCE, FLOAT_TOLERANCE
from zicato.tournament.verdict import Rule, Verdict

__all__ = ["Score", "evaluate_gate"]


def evaluate_gate(
    parent: Score,
    child: Score,
    weights: Scoring | Mapping[str, Any] | None = None,
    *,
    diff_complexity: int = 0,
) -> Verdict:
    """Rules 0 to 3, under the keys of a `scoring.json`. The result has `decision` and `reason`."""
    scoring = (
        weights if isinstance(weights, Scoring) else Scoring.model_validate({**(weights or {})})
    )
    ceiling = [complexity_rule(diff_complexity, scoring)] if scoring.diff_complexity_ceiling else []
    return Verdict([*ceiling, *score_rules(parent, child, scoring)], "", parent, child)


def score_rules(parent: Score, child: Score, scoring: Scoring) -> list[Rule]:
    rules = [margin_rule(parent, child, scoring)]
    if scoring.pass_rate_monotonicity:
        rules.append(pass_rate_rule(parent, child, scoring))
    return rules + [channel_rule(parent, child, name) for name in guarded_channels(scoring)]


def complexity_rule(complexity: int, scoring: Scoring) -> Rule:
    ceiling = scoring.diff_complexity_ceiling
    reason = f"diff_complexity_ceiling: diff complexity {complexity} exceeds ceiling {ceiling:g}"
    numbers = {"complexity": complexity, "ceiling": ceiling}
    return rule("complexity", complexity <= ceiling + FLOAT_TOLERANCE, reason, **numbers)


def margin_rule(parent: Score, child: Score, scoring: Scoring, discount: float = 0.0) -> Rule:
    """`discount` is a part of the child's loss that is put down to chance."""
    values = [v for side in (parent, child) for v in (side.scalar, side.mean_score)]
    values += [v for side in (parent, child) for v in side.namespace_aggregates.values()]
    if not all(map(math.isfinite, values)):
        return Rule("margin", False, "insufficient improvement: a score is not a finite number")
    gain, margin = parent.scalar - child.scalar + discount, scoring.promote_margin
    if gain < -FLOAT_TOLERANCE:
        reason = f"challenger regressed: loss rose by {-gain:.3g}"
    else:
        reason = f"insufficient improvement: loss fell by {max(gain, 0):.3g}, margin is {margin:g}"
    numbers = {"champion": parent.scalar, "challenger": child.scalar, "margin": margin}
    return rule(
        "margin", gain > FLOAT_TOLERANCE and gain >= margin - FLOAT_TOLERANCE, reason, **numbers
    )


def fallen_entries(parent: Score, child: Score) -> list[str]:
    """An entry that the child has no score for counts, since it cannot be checked."""
    return [
        entry
        for entry, before in parent.entry_scores.items()
        if not child.entry_scores.get(entry, -math.inf)
        >= before - ENTRY_TOLERANCE - FLOAT_TOLERANCE
    ]


def pass_rate_rule(parent: Score, child: Score, scoring: Scoring) -> Rule:
    if scoring.pass_rate_monotonicity_scope == "per_entry":
        fallen = fallen_entries(parent, child)
        reason = f"pass-rate regression on {name_some(fallen)}"
        return rule("pass_rate", not fallen, reason, fallen_entries=fallen)
    before, after = parent.mean_score, child.mean_score
    reason = f"pass-rate regression: mean score fell from {before:.3f} to {after:.3f}"
    return rule(
        "pass_rate", after >= before - FLOAT_TOLERANCE, reason, champion=before, challenger=after
    )


def guarded_channels(scoring: Scoring) -> list[str]:
    guards = sorted(scoring.namespace_monotonicity.items())
    return [name for name, on in guards if on and scoring.namespace_weights.get(name)]


def channel_rule(parent: Score, child: Score, channel: str) -> Rule:
    before, after = (side.namespace_aggregates.get(channel, 0.0) for side in (parent, child))
    reason = f"monotonicity_regression on namespace={channel} rose from {before:.3g} to {after:.3g}"
    return rule(
        channel, after <= before + FLOAT_TOLERANCE, reason, champion=before, challenger=after
    )


def holdout_margin(scoring: Scoring) -> float:
    return scoring.promote_margin if scoring.holdout_margin is None else scoring.holdout_margin


def holdout_rule(parent: Score, child: Score, scoring: Scoring) -> Rule:
    """The holdout only has to hold: a flat result confirms."""
    rise, margin = child.scalar - parent.scalar, holdout_margin(scoring)
    budget = scoring.holdout_entry_regression_budget
    regressed = scoring.pass_rate_monotonicity and not pass_rate_rule(parent, child, scoring).passed
    fallen = fallen_entries(parent, child) if regressed else []
    # Under the aggregate scope even falls too small to name an entry break rule 2.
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
    return Rule(name, passed, "" if passed else reason, numbers)
