"""Computes a generation's scalar: one term for missed expectations, and one for each channel."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from zicato.contract.board import Board
from zicato.contract.scoring import Scoring
from zicato.scoring.api import ScalarContext
from zicato.scoring.loss import Loss
from zicato.scoring.plugins import call_plugin, is_fallback
from zicato.scoring.transforms import apply_transform, describe_transform

Losses = Mapping[str, Sequence[Loss]]
"""Maps an entry's id to the losses of its replicates."""


@dataclass(frozen=True)
class Score:
    """Holds how one generation did on a set of entries. Means use the entries' weights."""

    scalar: float
    mean_score: float = 1.0
    pass_rate: float = 1.0
    entry_scores: dict[str, float] = field(default_factory=dict)
    namespace_aggregates: dict[str, float] = field(default_factory=dict)
    """Each channel's mean, times its weight."""
    pass_term: float = 0.0
    complexity_term: float = 0.0
    channel_means: dict[str, float] = field(default_factory=dict)
    drift_counts: dict[str, float] = field(default_factory=dict)
    per_judge_loss: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    entries: int = 0
    runs: int = 0
    not_completed: int = 0
    scalar_provenance: str = "builtin"
    fallbacks: list[str] = field(default_factory=list)


class Scorer:
    """Turns the losses of a generation's runs into its `Score`."""

    def __init__(
        self, scoring: Scoring, board: Board, *, scalar_fn: Callable[[Any], Any] | None = None
    ) -> None:
        self.scoring = scoring
        self.weights = {entry.id: entry.weight for entry in board.entries}
        self.with_verdict = {entry.id for entry in board.entries if entry.has_verdict}
        """The ids of the entries that pass or fail."""
        self._scalar_fn = scalar_fn

    def without_plugin(self) -> Scorer:
        """Return a scorer that ignores the `scalar_fn` plugin."""
        plain = copy.copy(self)
        plain._scalar_fn = None
        return plain

    def score(self, losses: Losses, complexity: int = 0) -> Score:
        """Return the score of these runs. `complexity` is the size of the generation's change."""
        scoring = self.scoring
        # Sorting makes the sums of floats the same, in whatever order the runs finished.
        entries = sorted(losses)
        total_weight = sum(self.weights[entry] for entry in entries)
        graded_weight = sum(self.weights[entry] for entry in entries if entry in self.with_verdict)
        # One table of means for each of the four mappings in `parts` below.
        means: list[dict[str, float]] = [defaultdict(float) for _ in range(4)]
        entry_scores: dict[str, float] = {}
        score_sum = 0.0
        pass_sum = 0.0
        not_completed = 0
        provenances = set()
        for entry in entries:
            runs = losses[entry]
            run_weight = self.weights[entry] / len(runs)
            for loss in runs:
                not_completed += not loss.completed
                provenances.add(loss.scoring_provenance)
                parts = (loss.channels, loss.drift_counts, loss.per_judge_loss, loss.metrics)
                if any(parts):
                    for mean, part in zip(means, parts, strict=True):
                        for name, value in part.items():
                            mean[name] += value * run_weight / total_weight
            if entry in self.with_verdict:
                scores = [loss.score or 0.0 for loss in runs]
                entry_scores[entry] = sum(scores) / len(runs)
                score_sum += self.weights[entry] * entry_scores[entry]
                pass_sum += run_weight * (len(scores) - scores.count(0.0))

        channels, drift_counts, per_judge_loss, metrics = (dict(sorted(m.items())) for m in means)
        mean_score = score_sum / graded_weight if graded_weight else 1.0
        pass_rate = pass_sum / graded_weight if graded_weight else 1.0
        aggregates = {
            name: weight * channels.get(name, 0.0) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
            for name, weight in sorted(scoring.namespace_weights.items())
        }
        pass_term = scoring.pass_weight * apply_transform(scoring.pass_transform, 1 - mean_score)
        complexity_term = scoring.diff_complexity_weight * complexity
        scalar = pass_term + sum(aggregates.values()) + complexity_term

        provenance = "builtin"
        if scoring.pass_transform and scoring.pass_transform.op != "linear":
            provenance = f"transform:pass={describe_transform(scoring.pass_transform)}"
        if self._scalar_fn:
            context = ScalarContext(
                pass_rate=pass_rate,
                mean_score=mean_score,
                drift_loss_mean=channels.get("drift:", 0.0),
                namespace_aggregates=MappingProxyType(aggregates),
                per_judge_loss=MappingProxyType(per_judge_loss),
                weights=scoring.model_copy(deep=True),  # The plugin could edit its dicts.
                builtin_scalar=scalar,
            )
            name = f"plugin:scalar_fn={scoring.scalar_fn}"
            scalar, provenance = call_plugin(self._scalar_fn, context, scalar, name)
        return Score(
            scalar=scalar,
            mean_score=mean_score,
            pass_rate=pass_rate,
            entry_scores=entry_scores,
            namespace_aggregates=aggregates,
            pass_term=pass_term,
            complexity_term=complexity_term,
            channel_means=channels,
            drift_counts=drift_counts,
            per_judge_loss=per_judge_loss,
            metrics=metrics,
            entries=len(entries),
            runs=sum(len(losses[entry]) for entry in entries),
            not_completed=not_completed,
            scalar_provenance=provenance,
            fallbacks=sorted(filter(is_fallback, {*provenances, provenance})),
        )
