"""What any job can tell its listener. Each job adds events of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto


class Event:
    """Something that happened during a job. Events are data: `zicato.report` puts them in words."""


Listener = Callable[[Event], None]
"""Is called with each event, on whichever thread it happens."""


class NoticeCode(Enum):
    """The kinds of warning."""

    INPUT = auto()
    """The project's files or settings are valid, but probably not what the user meant."""
    RUN = auto()
    """A run did something that the user should know about."""
    STALE_CACHE = auto()
    SECRET_VISIBLE = auto()
    """A proposer can read, or has read, something of the holdout or the graders."""
    TREE_MOVED = auto()
    """The working tree has edits that the champion lacks."""
    CANDIDATE = auto()
    """A challenger of the user's could not enter as it is."""
    INTEGRITY = auto()
    """A check of a challenger's files failed, and the scoring says not to block for that."""
    CHAMPION_FAILS_SUITE = auto()
    NOT_WRITTEN = auto()
    """A file that no result depends on could not be written."""


@dataclass(frozen=True)
class Notice(Event):
    """A warning that does not stop the job."""

    code: NoticeCode
    message: str


@dataclass(frozen=True, kw_only=True)
class OutageWait(Event):
    """No run or call starts for `seconds`, because of an outage."""

    seconds: float
    error: str


@dataclass(frozen=True, kw_only=True)
class ConcurrencyLowered(Event):
    """Fewer runs are in flight from now on, because a provider keeps refusing calls."""

    limit: int


@dataclass(frozen=True, kw_only=True)
class SpendChanged(Event):
    """The job has now spent `usd`. It is None if a call has turned out to have no price."""

    usd: float | None


@dataclass(frozen=True, kw_only=True)
class RunFinished(Event):
    """A run was made and graded. This is the argument of a public hook."""

    generation: str
    entry_id: str
    replicate: int
    status: str
    passed: bool | None
    score: float | None
    final_output: str
    runtime_ms: float
    tokens: int
    usd: float | None
    """The harness's tokens, and their estimated price if it is known."""
