"""The change in pass rate between two versions, and its interval for new tasks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from zicato.scoring.scalar import Score

NOTABLE_CHANGE = 0.05
"""The change for which we say how many entries would show it."""
POWER = 0.8
"""How often that many entries would show it."""

_Z = NormalDist().inv_cdf(0.975)

Slice = Literal["board", "holdout", "train"]


@dataclass(frozen=True, kw_only=True)
class PassRate:
    """Rates are weighted means of the entries' scores."""

    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    """The 95% interval for the change on new tasks. Entries that were trained on give none."""
    entries: int
    on: Slice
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
    before: Score, after: Score, weights: Mapping[str, float], on: Slice
) -> PassRate | None:
    """Compare two scores of the same entries. Return None if no entry can pass or fail.

    The entry is the unit, since rerunning an entry says nothing about other tasks. Half an entry
    that was fixed and half an entry that broke are added: without them, the interval is too
    narrow whenever a small board happens to have few entries that changed.
    """
    changes = [
        (weights[entry], after.entry_scores[entry] - score)
        for entry, score in before.entry_scores.items()
    ]
    if not changes:
        return None
    total = sum(weight for weight, _ in changes)
    # The added entry weighs what an entry does that is picked in proportion to its weight.
    added = sum(weight**2 for weight, _ in changes) / total
    size = total / added  # the effective number of entries
    centre = sum(weight * change for weight, change in changes) / (total + added)
    squares = sum((weight * (change - centre)) ** 2 for weight, change in changes)
    squares += added**2 * (1 + centre**2)
    error = math.sqrt(squares / (total * (total + added)))
    half = t_quantile(size) * error
    is_unseen = on != "train"
    return PassRate(
        before=before.mean_score,
        after=after.mean_score,
        change=after.mean_score - before.mean_score,
        low=max(centre - half, -1.0) if is_unseen else None,
        high=min(centre + half, 1.0) if is_unseen else None,
        entries=len(changes),
        on=on,
        entries_needed=_entries_needed(error**2 * len(changes)),
    )


def t_quantile(degrees: float) -> float:
    """Return the 97.5th percentile of Student's t, by Abramowitz and Stegun's series 26.7.5."""
    z = _Z
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return sum(term / degrees**power for power, term in enumerate(terms))


def _entries_needed(variance: float) -> int:
    # A change of five points flips at least one entry in twenty, however few flipped here.
    variance = max(variance, NOTABLE_CHANGE * (1 - NOTABLE_CHANGE))
    needed = variance * ((_Z + NormalDist().inv_cdf(POWER)) / NOTABLE_CHANGE) ** 2
    return int(float(f"{needed:.2g}"))
