"""The number by which structures and the screen rank challengers under `minimize`."""

from __future__ import annotations

from dataclasses import dataclass

from zicato.scoring.scalar import Losses, Scorer
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.minimize.amounts import amounts


@dataclass(frozen=True)
class RelativeSpending:
    """Compares runs with one run of each entry: the champion's spending, the baseline's score."""

    scorer: Scorer
    champion: Losses
    baseline: Losses

    def __call__(self, losses: Losses) -> float:
        """Return the spending as a share of the champion's. Lower is better.

        Runs that are outside the tolerance get no credit for a saving, and their fall is added.
        """
        scorer = self.scorer
        what = scorer.scoring.minimize
        assert what is not None
        theirs = own = 0.0
        for entry in sorted(losses):
            for loss in losses[entry]:
                before, after = amounts(what, entry, self.champion[entry][0], loss)
                theirs += scorer.weights[entry] * before / len(losses[entry])
                own += scorer.weights[entry] * after / len(losses[entry])
        share = own / theirs if own and theirs else 1.0
        known = [entry for entry in losses if entry in self.baseline]
        before, after = (
            scorer.without_plugin().score({entry: side[entry] for entry in known}).mean_score
            for side in (self.baseline, losses)
        )
        if before - after > scorer.scoring.quality_tolerance + FLOAT_TOLERANCE:
            return max(share, 1.0) + before - after
        return share
