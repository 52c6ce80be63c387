"""The clock of pytest's process, which a test that freezes time must not stop."""

import time

TICK = 0.25
"""How often whoever waits on a `Stopwatch` must read it, in seconds."""


def now() -> float:
    """Seconds from some fixed moment. freezegun replaces `time.monotonic`, but not this."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Stopwatch:
    """Counts only the time in which its reader was awake, for deadlines that must be fair.

    A long gap between two readings means Ctrl-Z, a machine asleep, or a busy neighbouring thread.
    """

    def __init__(self) -> None:
        self._last = now()
        self._seconds = 0.0

    def read(self) -> float:
        last, self._last = self._last, now()
        self._seconds += min(self._last - last, 2 * TICK)
        return self._seconds
