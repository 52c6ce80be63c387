"""What the CI gate's tests have found, on either kind of board."""

from __future__ import annotations

from dataclasses import dataclass, field

from zicato.tournament.verdict import Rule

ENTRIES_RULE = "entries"
"""The name of the rule that single entries can fail."""


@dataclass
class Findings:
    """Collects the results of the tests, one after another."""

    rules: list[Rule]
    broken: list[str] = field(default_factory=list)
    """The entries that are shown to have broken, where that is a reason to block."""
    won: bool = False
    """Whether the head won the test for a gain."""
    clipped: int = 0
    """How many pairs differed so much that their difference was clipped."""
    discount: float = 0.0
    """What channels add to the head's loss, though no test shows them to be worse."""
    decided_by: str = ""
    """On a sample, the channel whose test made the head better or worse."""

    @property
    def passed(self) -> bool:
        return all(rule.passed for rule in self.rules)
