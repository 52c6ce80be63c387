"""What the gate found, rule by rule."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from zicato.scoring.scalar import Score

Decision = Literal["promoted", "rejected", "deferred", "pending"]

ENTRIES_RULE = "entries"
"""The CI gate's rule that single entries can fail."""
PROMISING_Z = 1.5
"""Below this z, the CI gate pays for no more runs to show a gain that nobody requires."""


@dataclass(frozen=True)
class Rule:
    name: str
    passed: bool | None
    """None if the evidence ran out before the rule could say."""
    reason: str = ""
    numbers: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Conclusion:
    """What one sequential test found."""

    state: Literal["win", "futile", "undecided"]
    sweeps: int
    shift: float
    """The mean difference in the direction that was tested, unclipped."""
    z: float
    clipped: int
    steady: bool
    seed: int


@dataclass
class Findings:
    """What the CI gate's tests found, on either kind of board."""

    rules: list[Rule]
    broken: list[str] = field(default_factory=list)
    """The entries that are shown to have broken, where that is a reason to block."""
    won: bool = False
    """Whether the head won the test for a gain."""
    clipped: int = 0
    discount: float = 0.0
    """As for a `Verdict`."""
    decided_by: str = ""
    """On a sample, the channel whose test made the head better or worse."""

    @property
    def passed(self) -> bool:
        return all(rule.passed for rule in self.rules)


@dataclass
class Verdict:
    rules: list[Rule] = field(default_factory=list)
    """In the order of the gate."""
    evidence: str = ""
    """What was seen and how sure it is, in a line."""
    champion: Score | None = None
    challenger: Score | None = None
    """Both on the train slice."""
    holdout_champion: Score | None = None
    holdout_challenger: Score | None = None
    discount: float = 0.0
    """What channels add to the challenger's loss, though no test shows them to be worse."""
    decided_by: str = ""
    """The channel that decided the duel, if the pass rate did not."""

    @property
    def objection(self) -> Rule | None:
        return next((rule for rule in self.rules if not rule.passed), None)

    @property
    def decision(self) -> Decision:
        if self.objection is None:
            return "promoted"
        return "deferred" if self.objection.passed is None else "rejected"

    @property
    def reason(self) -> str:
        return self.objection.reason if self.objection else ""


def gist(reason: str) -> str:
    """A reason's first words, without the figures and entries that follow."""
    return reason.partition(":")[0].partition(" on ")[0]
