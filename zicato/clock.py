"""The clock of pytest's process, which a test that freezes time must not stop."""

import time


def now() -> float:
    """Seconds from some fixed moment. freezegun replaces `time.monotonic`, but not this."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)
