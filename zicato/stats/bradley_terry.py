"""Bradley-Terry ratings of two sides, with standard normal priors."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

from zicato.stats.constants import Z_95

_MOST_STEPS = 50
_PRECISION = 1e-12
"""Newton's method reaches this within about ten steps."""


class Ratings(NamedTuple):
    """How much stronger the challenger is, with the standard error of that."""

    lead: float
    """The challenger's rating minus the champion's."""
    error: float

    @property
    def separated(self) -> bool:
        """Whether the 95% intervals of the centred ratings, +lead/2 and -lead/2, are apart."""
        return abs(self.lead) > Z_95 * self.error

    @property
    def confidence(self) -> float:
        """The probability that the challenger is stronger."""
        return NormalDist().cdf(self.lead / self.error)


def fit(wins: float, games: int) -> Ratings:
    """Return the ratings at the posterior mode, found by Newton's method. A tie is half a win."""
    lead = curvature = 0.0
    for _ in range(_MOST_STEPS):
        chance = 1 / (1 + math.exp(-lead))
        curvature = games * chance * (1 - chance) + 0.5  # the lead's prior has variance 2
        step = (wins - games * chance - lead / 2) / curvature
        lead += step
        if abs(step) < _PRECISION:
            break
    return Ratings(lead, curvature**-0.5)
