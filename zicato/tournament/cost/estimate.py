"""A job's cost in runs: the least, the most and the typical, and what the runs are for."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

DESCRIPTIONS = {
    "champion": "champion's train runs",
    "screen": "screen",
    "selection": "selection",
    "final_duel": "final duel",
    "sweeps": "base and head on the board",
    "entry_guard": "re-runs of single entries",
    "floors": "min_pass_rate floors",
    "holdout": "holdout",
    "recheck": "checking stored runs",
    "placebo": "placebo",
    "rest_of_cap": "the rest of the cap",
}


@dataclass(frozen=True)
class Term:
    """The runs of one step, in the best case and in the worst."""

    term: str
    description: str
    min_runs: int
    max_runs: int


@dataclass(frozen=True)
class Cost:
    """How many runs a round, or a verdict of the CI gate, can take."""

    min_runs: int
    """The best case. For a round, every slot is filled and no challenger is promoted."""
    max_runs: int
    """The worst case: every test runs to its last sweep, and every entry looks broken."""
    promotion_runs: int | None
    """The fewest runs that can promote, or None if no result could."""
    typical_runs: int
    """The mean for a noisy agent, and a change that is neither better nor worse."""
    breakdown: list[Term]
    slots: int = 0
    """How many challengers the proposer is asked for, in the worst case."""

    @classmethod
    def of(
        cls,
        best_case: Counter[str],
        worst_case: Counter[str],
        *,
        typical: int,
        promotion: int | None = None,
        slots: int = 0,
    ) -> Cost:
        """Return the cost, given the runs of each step in both cases."""
        steps = [
            Term(name, DESCRIPTIONS[name], best_case[name], worst_case[name])
            for name in {**worst_case, **best_case}
        ]
        return cls(best_case.total(), worst_case.total(), promotion, typical, steps, slots)
