"""How many runs can be in flight within this machine's limit on open files."""

from __future__ import annotations

import contextlib
import resource

PER_RUN = 7
"""Three for the harness's process, three for its grader's, and one for a view of its own."""
RESERVED = 64
ROOM_FOR_SERVERS = 8
"""The limit is raised by this factor more, if it can be, since each fork server takes one too."""


def most_in_flight(wanted: int) -> int:
    """Raise the limit as far as is needed and allowed, and return how many runs it has room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = RESERVED + PER_RUN * wanted
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        return wanted
    for limit in (ROOM_FOR_SERVERS * needed, needed):
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            soft = max(soft, limit)
            break
    return max(1, min(wanted, (soft - RESERVED) // PER_RUN))
