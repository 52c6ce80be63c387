"""The codes that say why a rule did not pass. Programs branch on these, and never on a message."""

from __future__ import annotations

from enum import StrEnum


class ReasonCode(StrEnum):
    """Why a challenger was rejected or deferred.

    The values are stored, and proposers get them as `PastExperiment.reason`, so they never change.
    A code names no entry and no figure, which is what keeps the holdout secret.
    """

    REGRESSED = "challenger regressed"
    INSUFFICIENT_GAIN = "insufficient improvement"
    INSUFFICIENT_SAVING = "insufficient saving"
    OUTSIDE_TOLERANCE = "outside quality_tolerance"
    NOT_SETTLED = "not settled"
    PASS_RATE_FELL = "pass-rate regression"
    CHANNEL_ROSE = "monotonicity_regression"
    LOSS_ROSE = "loss rose"
    HOLDOUT_FAILED = "holdout_not_confirmed"
    NO_HOLDOUT_QUERY = "ladder"
    BELOW_MIN_PASS_RATE = "min_pass_rate"
    TOO_COMPLEX = "diff_complexity_ceiling"
    OUTSIDE_POINTS = "containment_violation"
    SUITE_FAILED = "regression suite failed"
    CONTRADICTED = "gate_contradiction"
    UNFINISHED = "unfinished duel"
    NOT_FINALIST = "not the finalist"
    PLACEBO_WON = "placebo crowned"
