"""A verdict on a challenger, and the rules that it is made of."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from zicato.scoring.scalar import Score
from zicato.tournament.reasons import ReasonCode

Decision = Literal["promoted", "rejected", "deferred", "pending"]

_CODES = {
    "complete": ReasonCode.UNFINISHED,
    "complexity": ReasonCode.TOO_COMPLEX,
    "containment": ReasonCode.OUTSIDE_POINTS,
    "contradiction": ReasonCode.CONTRADICTED,
    "entries": ReasonCode.PASS_RATE_FELL,
    "floors": ReasonCode.BELOW_MIN_PASS_RATE,
    "holdout": ReasonCode.HOLDOUT_FAILED,
    "ladder": ReasonCode.NO_HOLDOUT_QUERY,
    "loss": ReasonCode.LOSS_ROSE,
    "pass_rate": ReasonCode.PASS_RATE_FELL,
    "placebo": ReasonCode.PLACEBO_WON,
    "recheck": ReasonCode.UNFINISHED,
    "suite": ReasonCode.SUITE_FAILED,
    "tournament": ReasonCode.NOT_FINALIST,
}
"""The code of each rule that can fail in only one way, by the rule's name."""


@dataclass(frozen=True)
class Rule:
    """The result of one of the gate's rules. A rule that guards a channel has that one's name."""

    name: str
    passed: bool | None
    """None if the evidence ran out before the rule could decide."""
    reason: str = ""
    """Why it did not pass, for people to read."""
    numbers: dict[str, Any] = field(default_factory=dict)
    code: ReasonCode | None = None
    """Why it did not pass, for programs. If none is given, as in old records, it is derived."""

    def __post_init__(self) -> None:
        code = None if self.passed else self.code or self._usual_code()
        object.__setattr__(self, "code", code)

    def _usual_code(self) -> ReasonCode:
        """Return the code that the rule's name implies."""
        if self.name not in ("margin", "ratings"):
            return _CODES.get(self.name, ReasonCode.CHANNEL_ROSE)
        if self.passed is None:
            return ReasonCode.NOT_SETTLED
        # These two fail in two ways, so they are made with a code. Only a record from before there
        # were codes gets here, and its reason begins with the code's value.
        is_regression = self.reason.startswith(ReasonCode.REGRESSED)
        return ReasonCode.REGRESSED if is_regression else ReasonCode.INSUFFICIENT_GAIN


@dataclass(frozen=True)
class Verdict:
    """The rules that a challenger met, in order. The first that did not pass decides."""

    rules: tuple[Rule, ...]
    _: KW_ONLY
    evidence: str = ""
    """One line that says what was seen, and how sure it is."""
    champion: Score | None = None
    challenger: Score | None = None
    """Both are scores on the train entries."""
    holdout_champion: Score | None = None
    holdout_challenger: Score | None = None
    discount: float = 0.0
    """What channels add to the challenger's loss, though no test shows them to be worse."""
    decided_by: str = ""
    """The channel that decided the duel, if the pass rate did not."""

    @property
    def objection(self) -> Rule | None:
        """The first rule that did not pass."""
        return next((rule for rule in self.rules if not rule.passed), None)

    @property
    def decision(self) -> Decision:
        if self.objection is None:
            return "promoted"
        return "deferred" if self.objection.passed is None else "rejected"

    @property
    def reason(self) -> str:
        return self.objection.reason if self.objection else ""

    @property
    def code(self) -> ReasonCode | None:
        return self.objection.code if self.objection else None

    def then(self, *rules: Rule) -> Verdict:
        """Return this verdict with more rules at its end."""
        return replace(self, rules=(*self.rules, *rules))
