"""The result of one sequential test, and the rule that turns it into a regression."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate
from zicato.tournament.verdict import Rule

PROMISING_Z = 1.5
"""Below this z, the CI gate pays for no more runs to show a gain that nobody requires."""


@dataclass(frozen=True)
class Conclusion:
    """What one sequential test found. Its fields are stored, as the numbers of a rule."""

    state: Literal["win", "futile", "undecided"]
    """`futile` means that more runs were unlikely to bring a win."""
    sweeps: int
    shift: float
    """The mean difference in the direction that was tested, without clipping."""
    z: float
    clipped: int
    """How many pairs differed so much that their difference was clipped."""
    steady: bool
    """Whether every run repeated exactly, so that the harness seems deterministic."""
    seed: int


def is_worse(found: Conclusion, margin: float) -> bool:
    """Return whether a test for a regression was won, by at least the margin.

    Without the margin, a prompt three tokens longer would be a certain regression.
    """
    is_large = found.shift > FLOAT_TOLERANCE and found.shift >= margin - FLOAT_TOLERANCE
    return found.state == "win" and is_large


def no_regression(name: str, subject: str, found: Conclusion, margin: float) -> Rule:
    """Return the rule that fails if the test shows that `subject` rose."""
    reason = f"{subject} rose by {found.shift:.3g}"
    return gate.rule(name, not is_worse(found, margin), reason, margin=margin, **asdict(found))
