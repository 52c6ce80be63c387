"""Kill every process that a run has left behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Collection

_PR_SET_CHILD_SUBREAPER = 36  # from prctl(2)
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies, even if it called `setsid`.

    This works on Linux only.
    """
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_group(pid: int) -> None:
    """Kill a process and its group. It must not be reaped yet, or its id may have been reused."""
    for kill in (os.killpg, os.kill):  # it may not have made its group yet
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def kill_children(*, keep: Collection[int] = ()) -> list[int]:
    """Kill this process's children and their groups, except `keep`, and return their ids."""
    children: list[int] = []
    listing = f"/proc/self/task/{os.getpid()}/children"
    with contextlib.suppress(FileNotFoundError), open(listing, "rb") as file:
        children = [pid for pid in map(int, file.read().split()) if pid not in keep]
    for pid in children:
        kill_group(pid)
    return children


def kill_descendants() -> None:
    """Kill and reap children until none is left, including those that are adopted meanwhile."""
    while children := kill_children():
        for pid in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def describe_exit(status: int) -> str:
    """Return how a process ended, as words that can follow "The process"."""
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"
