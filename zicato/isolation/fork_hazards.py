"""Detect state that an import can leave behind, and that forked runs must not share."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import threading
import warnings

from zicato.isolation.generators import ImportedGenerators

_RESTARTED_AFTER_FORK = ("OtelBatchSpan", "OtelBatchLog")
"""How the names begin of the threads that OpenTelemetry starts again in a forked process."""


def open_descriptors() -> set[int]:
    """Return this process's descriptors, except files open for appending, which runs can share."""
    found = set()
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            if not fcntl.fcntl(int(name), fcntl.F_GETFL) & os.O_APPEND:
                found.add(int(name))
    return found


def fork_hazard(descriptors_before: set[int], generators: ImportedGenerators) -> str:
    """Return why each run must import the program for itself, or the empty string if not."""
    if sys.platform != "linux":
        return "forking after an import is safe on Linux only"
    for thread in threading.enumerate():
        is_other = thread is not threading.current_thread()
        if is_other and not thread.name.startswith(_RESTARTED_AFTER_FORK):
            return f'the import left the thread "{thread.name}" running'
    if _has_native_threads():
        return "the import left a native thread running"
    if open_descriptors() - descriptors_before:
        return "the import left a file or a connection open"
    if not generators.are_safe:
        return "the import seeded or used a random generator of its own"
    return ""


def _has_native_threads() -> bool:
    """Return whether a thread that Python did not start is still running after a trial fork."""
    if len(os.listdir("/proc/self/task")) <= threading.active_count():
        return False
    # Libraries that are safe to fork, such as numpy's OpenBLAS, end their threads at a fork.
    with warnings.catch_warnings(action="ignore"):  # Python 3.12 warns of a fork with threads
        child = os.fork()
    if not child:
        os._exit(0)
    with contextlib.suppress(ChildProcessError):  # raised if the import set SIGCHLD to be ignored
        os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task")) > threading.active_count()
