"""Why a job ends early. Programs branch on the code, and people read the message."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class StopCode(Enum):
    """The kinds of reason for which a job stops."""

    MAX_RUNS = auto()
    MAX_TOKENS = auto()
    MAX_USD = auto()
    MAX_SECONDS = auto()
    CAP_TOO_LOW = auto()
    """The job could not finish within a cap, so it did not start."""
    INTERRUPTED = auto()
    OUTAGE = auto()
    BAD_INPUT = auto()
    WRITE_FAILED = auto()
    FILE_CHANGED = auto()
    """A file changed while runs were reading it."""
    RUN_MISSING = auto()
    """A run has no result, for instance because a fixture skipped it."""
    GRADER_FAILED = auto()
    BASELINE_FAILED = auto()
    """No run of the champion, or of the gate's base, completed."""
    UNFINISHED = auto()
    """Too many runs have no usable score for there to be a verdict."""
    NOT_COMPARABLE = auto()
    """The gate cannot give its two sides the very thing that changed."""
    HOLDOUT_SPENT = auto()
    NO_CHALLENGER = auto()
    """The proposer has nothing left, or nothing that can run."""
    NO_ROOM = auto()
    """What is left of the run cap is too little for another round."""
    NO_TOKENS = auto()
    """The only caps are on tokens or dollars, and the runs use none of them."""
    NO_PRICE = auto()
    """There is a cap on dollars, and what the job spends cannot be priced."""


CAPS = frozenset({StopCode.MAX_RUNS, StopCode.MAX_TOKENS, StopCode.MAX_USD, StopCode.MAX_SECONDS})


@dataclass(frozen=True)
class Stop:
    """The reason for which a job ended early."""

    code: StopCode
    message: str


class Stopped(Exception):
    """Raised to end a job's work. What was finished is kept, and the rest can be resumed."""

    def __init__(self, code: StopCode, message: str) -> None:
        super().__init__(message)
        self.stop = Stop(code, message)


class CapReached(Stopped):
    """Going on would exceed a cap. `cap` is the option that set it, with its value."""

    def __init__(self, code: StopCode, cap: str) -> None:
        super().__init__(code, f"reached {cap}")
        self.cap = cap


def interrupted() -> Stopped:
    return Stopped(StopCode.INTERRUPTED, "interrupted")
