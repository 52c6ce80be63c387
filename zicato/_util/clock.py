"""Tells the time in pytest's process, even while a test has frozen the clock."""

import time

TICK = 0.25
"""How often, in seconds, code that waits on a `Stopwatch` must read it."""


def now() -> float:
    """Return seconds since a fixed moment. freezegun replaces `time.monotonic`, but not this."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Stopwatch:
    """Counts only the time in which its reader was running, so that deadlines are fair.

    A long gap between two readings means Ctrl-Z, a sleeping machine or another busy thread. It
    counts as two ticks at most.
    """

    def __init__(self) -> None:
        self._last = now()
        self._seconds = 0.0

    def read(self) -> float:
        """Return the seconds counted so far."""
        previous = self._last
        self._last = now()
        self._seconds += min(self._last - previous, 2 * TICK)
        return self._seconds
