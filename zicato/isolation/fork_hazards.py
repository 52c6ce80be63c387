"""Detect state that an import can leave behind, and that forked runs must not share."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import random
import sys
import threading
import warnings

_NUMPY_GENERATORS = ("Generator", "RandomState")


def open_descriptors() -> set[int]:
    """Return this process's descriptors, except files open for appending, which runs can share."""
    found = set()
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            if not fcntl.fcntl(int(name), fcntl.F_GETFL) & os.O_APPEND:
                found.add(int(name))
    return found


def fork_hazard(descriptors_before: set[int]) -> str:
    """Return why each run must import the program for itself, or the empty string if not."""
    if sys.platform != "linux":
        return "forking after an import is safe on Linux only"
    if threading.active_count() > 1:
        return "the import left a thread running"
    if _has_native_threads():
        return "the import left a native thread running, which a forked run would wait for in vain"
    gc.collect()
    if open_descriptors() - descriptors_before:
        return "the import left a file or connection open"
    if _has_private_generator():
        return "the import made a random generator, which every replicate would replay"
    return ""


def _has_native_threads() -> bool:
    """Return whether a thread that Python did not start is still running after a trial fork."""
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    # Libraries that are safe to fork, such as numpy's OpenBLAS, end their threads at a fork.
    with warnings.catch_warnings(action="ignore"):  # Python 3.12 warns of a fork with threads
        child = os.fork()
    if not child:
        os._exit(0)
    with contextlib.suppress(ChildProcessError):  # raised if the import set SIGCHLD to be ignored
        os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task")) > 1


def reseeded_generators() -> list[object]:
    """Return the random generators that get a new seed in every run, and so are safe to fork.

    This reads private attributes of numpy and of `tempfile`.
    """
    found = [getattr(random.random, "__self__", None)]
    if numpy_random := sys.modules.get("numpy.random"):
        found.append(numpy_random.mtrand._rand)
    if names := getattr(sys.modules.get("tempfile"), "_name_sequence", None):
        found.append(getattr(names, "_rng", None))  # tempfile renews it after a fork
    return found


def _has_private_generator() -> bool:
    """Return whether a random generator exists whose state every forked run would repeat."""
    kinds: tuple[type, ...] = (random.Random,)
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += tuple(getattr(numpy_random, name) for name in _NUMPY_GENERATORS)
    reseeded = reseeded_generators()
    return any(
        issubclass(type(item), kinds)
        and not isinstance(item, random.SystemRandom)
        and not any(item is known for known in reseeded)
        for item in gc.get_objects()
    )
