"""Defines what the `drift_reducer` and `scalar_fn` plugins of `scoring.json` are given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from zicato.contract.scoring import Scoring

__all__ = ["DriftContext", "DriftCount", "ScalarContext"]


class DriftCount(NamedTuple):
    """Counts a run's drift events of one kind and severity."""

    kind: str
    severity: str
    count: int  # type: ignore[assignment]  # It shadows tuple.count.


@dataclass(frozen=True)
class DriftContext:
    """Describes one run to a `drift_reducer`, which returns the run's `drift:` loss."""

    drift_counts: tuple[DriftCount, ...]
    plan_revisions: int
    task_failure_ratio: float
    runtime_ms: float
    weights: Scoring
    builtin_loss: float
    """The loss that the run would have without the plugin."""


@dataclass(frozen=True)
class ScalarContext:
    """Describes one generation on a set of entries to a `scalar_fn`, which returns its scalar."""

    pass_rate: float
    mean_score: float
    drift_loss_mean: float
    namespace_aggregates: Mapping[str, float]
    """Each channel's mean, already weighted."""
    per_judge_loss: Mapping[str, float]
    weights: Scoring
    builtin_scalar: float
    """The scalar that the generation would have without the plugin."""
