"""Compares what a proposer predicted with what was measured."""

from __future__ import annotations

import re

from zicato.mutation.proposal import Hypothesis
from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.workspace.records import Movement, Outcome


def unexplained(idea: str) -> Hypothesis:
    """Return a hypothesis that predicts nothing, for a challenger that no proposer made."""
    return Hypothesis(core_idea=idea)


def check_hypothesis(outcome: Outcome, hypothesis: Hypothesis, before: Score, after: Score) -> None:
    """Add to the outcome each predicted movement, and whether all of them came true."""

    def measured(score: Score) -> dict[str, float]:
        drift = {f"drift:{kind}": number for kind, number in score.drift_counts.items()}
        judges = {f"judge:{judge}": loss for judge, loss in score.per_judge_loss.items()}
        known = {"pass_rate": score.pass_rate, **score.channel_means, **drift, **judges}
        return {**known, **score.metrics}

    def moved(name: str, expected: str, key: str) -> Movement:
        old, new = (measured(side).get(key, 0.0) for side in (before, after))
        is_known = key.startswith(("drift:", "judge:")) or key in measured(before) | measured(after)
        seen = (
            "neutral"
            if abs(new - old) <= FLOAT_TOLERANCE
            else "increase"
            if new > old
            else "decrease"
        )
        return Movement(
            name=name,
            expected=expected,
            champion=old,
            challenger=new,
            hypothesis_match=seen in expected if is_known else None,
        )

    outcome.drift_movements = [
        moved(m.kind, m.direction, f"drift:{m.kind.lower()}")
        for m in hypothesis.expected_drift_movements
    ]
    outcome.metric_movements = [
        moved(m.metric_name, m.direction, m.metric_name)
        for m in hypothesis.expected_metric_movements
    ]
    if direction := _direction(hypothesis.expected_pass_rate_delta):
        outcome.metric_movements.append(moved("pass_rate", direction, "pass_rate"))
    movements = outcome.drift_movements + outcome.metric_movements
    matches = [m.hypothesis_match for m in movements if m.hypothesis_match is not None]
    outcome.hypothesis_match = all(matches) if matches else None


def _direction(delta: str) -> str:
    """Return the direction of a forecast such as "+0.1" or "0 to +5%", or "" if it has none."""
    text = re.sub(r"(?<=[\d%])\s*-\s*(?=\d)", " ", delta.replace("\u2212", "-"))  # a range's dash
    numbers = [float(found) for found in re.findall(r"[-+]?\d*\.?\d+", text)]
    numbers = numbers or {"+": [1.0], "-": [-1.0]}.get(text.strip(), [])
    seen = {"increase" if n > 0 else "decrease" if n < 0 else "neutral" for n in numbers}
    return "" if {"increase", "decrease"} <= seen else "_or_".join(sorted(seen))
