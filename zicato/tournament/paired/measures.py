"""The loss of a single run, scaled so that the plain mean over the entries is the weighted loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Scorer

Measure = Callable[[str, Loss], float]


class Measures:
    """Gives a run's loss, or one part of it, times its entry's weight over the mean weight."""

    def __init__(self, scorer: Scorer, entries: Sequence[str]) -> None:
        self._scoring = scorer.scoring
        weights = scorer.weights
        total = sum(weights[entry] for entry in entries)
        graded = sum(weights[entry] for entry in entries if entry in scorer.with_verdict)
        self._share = {entry: weights[entry] * len(entries) / total for entry in entries}
        # The pass term is a mean over the entries with a verdict only.
        self._graded_share = {
            entry: weights[entry] * len(entries) / graded if entry in scorer.with_verdict else 0.0
            for entry in entries
        }

    def miss(self, entry: str, loss: Loss) -> float:
        """Return how far the run fell short of a full score."""
        return self._graded_share[entry] * (1 - (loss.score or 0.0))

    def total(self, entry: str, loss: Loss) -> float:
        """Return the run's whole loss."""
        value = self._scoring.pass_weight * self.miss(entry, loss)
        return value + self.channels(entry, loss) if loss.channels else value

    def channels(self, entry: str, loss: Loss) -> float:
        """Return what all channels together add to the run's loss."""
        weights = self._scoring.namespace_weights
        return self._share[entry] * sum(weights.get(n, 0.0) * v for n, v in loss.channels.items())

    def channel(self, name: str) -> Measure:
        """Return the measure of what one channel adds to a run's loss."""
        weight = self._scoring.namespace_weights[name]
        return lambda entry, loss: self._share[entry] * weight * loss.channels.get(name, 0.0)
