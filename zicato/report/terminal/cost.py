"""Puts the cost of a round or a verdict into words."""

from __future__ import annotations

from collections.abc import Iterator

from zicato._util.text import count
from zicato.report.terminal.text import Line
from zicato.tournament.cost.estimate import Cost


def run_range(cost: Cost) -> str:
    """Return a phrase such as "100 to 900 runs, typically about 250"."""
    if cost.max_runs == cost.min_runs:
        return count(cost.min_runs, "run")
    return f"{cost.min_runs:,} to {cost.max_runs:,} runs, typically about {cost.typical_runs:,}"


def cost_warnings(cost: Cost, cap: int | None) -> Iterator[Line]:
    """Yield a warning if the next round cannot reach a verdict, or cannot promote."""
    flag = f"--zicato-max-runs={cap}"
    if cap is not None and cap < cost.min_runs:
        needs = (
            f"that takes at least {cost.min_runs:,} runs. Running the command again resumes the "
            "round"
        )
        yield Line(f"{flag} is too low for a verdict: {needs}.", "warning")
    elif cost.promotion_runs is None:
        cause = "Its gate allows too few sweeps for this board"
        if cap:
            cause = f"Either {flag} is too low for a verdict, or the gate allows too few sweeps"
        yield Line(
            f"Even a perfect challenger could not be promoted in this round. {cause}.", "warning"
        )
    elif cap is not None and cap < cost.promotion_runs:
        needs = f"that takes at least {cost.promotion_runs:,} runs"
        yield Line(
            f"{flag} is enough to reject a challenger, but too low for a promotion: {needs}.",
            "warning",
        )
