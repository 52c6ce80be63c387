"""Turns what a preflight measured into advice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from zicato.contract.scoring import Scoring
from zicato.jobs.audit.result import Advice
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.stats.intervals import unequal_difference_deviation
from zicato.tournament import gate, noise
from zicato.workspace.finding import Finding
from zicato.workspace.records import NoiseFloor


def signal_findings(
    scoring: Scoring, floor: NoiseFloor, signal: float | None, *, probe_sweeps: int
) -> Iterator[Finding]:
    """Yield a finding if the signal is lost in the noise, or is smaller than the margin."""
    # The signal must stand out from its own noise, and from a duel's if one duel decides.
    deviation = unequal_difference_deviation(
        floor.delta_std, scoring.tournament.resolved.replicates, (probe_sweeps, floor.sweeps)
    )
    if scoring.by_margin_alone:
        deviation = max(deviation, floor.delta_std)
    bar = noise.recommended_margin(deviation)
    if signal is None:
        yield Finding(
            "no_signal_measured",
            "warning",
            "No mutation point could be degraded without crashing every run.",
            "Mark a prompt or a number, and try again.",
        )
    elif signal <= bar + FLOAT_TOLERANCE:
        yield Finding(
            "empty_window",
            "critical",
            f"Degrading a point moved the loss by at most {signal:.3g}, and noise alone can move "
            f"it by {bar:.3g}. No margin can tell such a change from luck.",
            "Add entries that depend on the mutation points, or raise replicates to cut the noise.",
        )
    elif scoring.promote_margin > signal + FLOAT_TOLERANCE:
        yield Finding(
            "margin_above_achievable",
            "warning",
            f"promote_margin is {scoring.promote_margin:g}, "
            f"and degrading a point moved the loss by only {signal:.3g}.",
            "This measures how much worse the agent can get, not how much better. "
            "Check that a real fix could gain as much as the margin.",
        )


def holdout_findings(scoring: Scoring, size: int) -> Iterator[Finding]:
    """Yield a note on how much one entry of the holdout weighs."""
    if size and not scoring.is_sample:  # on a sample, no single entry can veto
        yield Finding(
            "holdout_note",
            "info",
            f"Each of the {size} holdout entries moves the holdout's loss by about "
            f"{scoring.pass_weight / size:.3g}. That loss may rise by "
            f"{gate.holdout_margin(scoring):g}, and {scoring.holdout_entry_regression_budget} of "
            "the entries may break.",
            "To allow one entry to break, raise both holdout_margin and "
            "holdout_entry_regression_budget.",
        )


def advice(findings: Sequence[Finding]) -> Advice:
    """Return the preflight's verdict, which is that of its most severe finding."""
    severities = {finding.severity for finding in findings}
    if "critical" in severities:
        return "refuse"
    return "warn" if "warning" in severities else "ok"
