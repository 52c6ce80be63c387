"""Computes one run's loss, channel by channel."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from zicato.contract.scoring import Scoring
from zicato.scoring.api import DriftContext, DriftCount
from zicato.scoring.transforms import apply_transform, describe_transform

Event = Mapping[str, Any]

LARGEST = 1e100
"""The bound on a loss. It must stay finite in sums and squares, whatever a harness reports."""


@dataclass(frozen=True, slots=True)
class Loss:
    """Holds all that a decision needs to know about a run. The channels are not yet weighted."""

    score: float | None
    """From 0 to 1, or None for an entry that neither passes nor fails."""
    completed: bool = True
    channels: Mapping[str, float] = field(default_factory=dict)
    drift_counts: Mapping[str, float] = field(default_factory=dict)
    per_judge_loss: Mapping[str, float] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    scoring_provenance: str = "builtin"
    usd: float | None = None
    """The estimated price of the harness's model calls, if it is known."""

    @property
    def passed(self) -> bool | None:
        return None if self.score is None else self.score > 0


def drift_context(
    events: Sequence[Event], runtime_ms: float, scoring: Scoring, disabled: Collection[str]
) -> DriftContext:
    """Count a run's events and compute the built-in drift loss, ignoring the `disabled` kinds."""
    ignored = {kind.lower() for kind in disabled}
    counts = Counter(
        (event["kind"], event["severity"])
        for event in events
        if event["type"] == "drift" and event["kind"] not in ignored
    )
    revisions = sum(event["type"] == "plan_revised" for event in events)
    tasks = [event["ok"] for event in events if event["type"] == "task"]
    loss = scoring.plan_revision_weight * revisions + sum(
        scoring.severity_weights[severity]
        * scoring.per_kind_weights.get(kind, 1.0)
        * min(LARGEST, apply_transform(scoring.drift_kind_aggregation.get(kind), number))
        for (kind, severity), number in sorted(counts.items())
    )
    return DriftContext(
        drift_counts=tuple(DriftCount(*key, number) for key, number in sorted(counts.items())),
        plan_revisions=revisions,
        task_failure_ratio=tasks.count(False) / len(tasks) if tasks else 0.0,
        runtime_ms=runtime_ms,
        weights=scoring,
        builtin_loss=loss,
    )


def run_loss(
    drift: DriftContext,
    *,
    completed: bool,
    score: float | None,
    violations: Sequence[tuple[str, str]] = (),
    metrics: Sequence[tuple[str, float]] = (),
    reduced: tuple[float, str] | None = None,
) -> Loss:
    """Return the loss of a run.

    Each violation is a judge's name and a severity. `reduced` is the loss and the provenance that
    the `drift_reducer` plugin gave, if there is one. A metric named `channel:name` adds to that
    channel.
    """
    scoring = drift.weights
    drift_loss, provenance = reduced or (drift.builtin_loss, _drift_provenance(scoring))

    by_kind: Counter[str] = Counter()
    for kind, _, number in drift.drift_counts:
        by_kind[kind] += number

    severities = {str(name): weight for name, weight in scoring.severity_weights.items()}
    by_judge: dict[str, float] = defaultdict(float)
    for judge, severity in violations:
        by_judge[judge] += (
            severities[severity]
            * scoring.per_judge_weights.get(judge, scoring.default_judge_weight)
            * scoring.per_kind_weights.get("custom", 1.0)
        )

    failure = scoring.task_failure_weight * (drift.task_failure_ratio if completed else 1.0)
    channels: dict[str, float] = defaultdict(float)
    channels |= {
        "drift:": drift_loss,
        "judge:": sum(by_judge.values()),
        "failure:": failure + (0.0 if completed else scoring.not_completed_weight),
        "runtime:": drift.runtime_ms / 1000,
        "schema:": by_kind["schema_violation"],
    }
    totals: dict[str, float] = defaultdict(float)
    for name, value in metrics:
        totals[name] = _bounded(totals[name] + value)
    for name, value in totals.items():
        if ":" in name:
            channels[name.partition(":")[0] + ":"] += value
    return Loss(
        score=score,
        completed=completed,
        channels={name: _bounded(value) for name, value in sorted(channels.items()) if value},
        drift_counts=dict(by_kind),
        per_judge_loss=dict(by_judge),
        metrics={name: value for name, value in totals.items() if value},
        scoring_provenance=provenance,
    )


def _bounded(value: float) -> float:
    return float(min(max(value, -LARGEST), LARGEST))


def _drift_provenance(scoring: Scoring) -> str:
    """Return the provenance of a drift loss that no plugin computed."""
    transforms = [
        f"{kind}={describe_transform(transform)}"
        for kind, transform in sorted(scoring.drift_kind_aggregation.items())
        if transform.op != "linear"
    ]
    return f"transform:drift{{{','.join(transforms)}}}" if transforms else "builtin"
