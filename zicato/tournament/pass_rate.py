"""The change in pass rate between two versions, and its interval for new tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from zicato.scoring.scalar import Score
from zicato.stats import intervals

NOTABLE_CHANGE = 0.05
"""Results say how many entries would show a change of this size, which most teams would act on."""

MeasuredOn = Literal["board", "holdout", "train"]


@dataclass(frozen=True, kw_only=True)
class PassRate:
    """The pass rates of two versions. Each is the weighted mean of the entries' scores."""

    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    """The 95% interval for the change on new tasks. Entries that were trained on give none."""
    entries: int
    on: MeasuredOn
    entries_needed: int
    """About how many such entries would show a change of `NOTABLE_CHANGE`."""

    @property
    def shown(self) -> Literal["better", "worse"] | None:
        """The direction of the change, if the interval leaves out zero."""
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return None
        return "better" if self.low > 0 else "worse"

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "entries_needed"}


def pass_rate_change(
    before: Score, after: Score, weights: Mapping[str, float], on: MeasuredOn
) -> PassRate | None:
    """Compare two scores of the same entries. Return None if no entry can pass or fail."""
    changes = [
        (weights[entry], after.entry_scores[entry] - score)
        for entry, score in before.entry_scores.items()
    ]
    if not changes:
        return None
    bounds = intervals.change_on_new_tasks(changes)
    is_unseen = on != "train"
    return PassRate(
        before=before.mean_score,
        after=after.mean_score,
        change=after.mean_score - before.mean_score,
        low=bounds.low if is_unseen else None,
        high=bounds.high if is_unseen else None,
        entries=len(changes),
        on=on,
        entries_needed=intervals.entries_needed(bounds.error**2 * len(changes), NOTABLE_CHANGE),
    )
