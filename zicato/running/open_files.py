"""Fit the number of concurrent runs to this machine's limit on open files."""

from __future__ import annotations

import contextlib
import resource

PER_RUN = 7
"""A run needs three descriptors for each of its two processes, and one to lock its checkout."""
RESERVED = 64
"""An allowance for everything else that the client has open."""
ROOM_FOR_SERVERS = 8
"""If possible the limit is set to this multiple of the need, since each lease takes one too."""


def fit_concurrency(wanted: int) -> int:
    """Raise the limit as far as needed and allowed, and return how many of `wanted` runs fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = RESERVED + PER_RUN * wanted
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        return wanted
    for target in (ROOM_FOR_SERVERS * needed, needed):
        limit = target if hard == resource.RLIM_INFINITY else min(target, hard)
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            soft = max(soft, limit)
            break
    return max(1, min(wanted, (soft - RESERVED) // PER_RUN))
