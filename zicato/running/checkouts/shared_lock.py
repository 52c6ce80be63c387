"""Share a directory between processes, so that the last one to leave removes it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from pathlib import Path


def hold(path: Path) -> int:
    """Take a shared lock on a directory or a file, and return the descriptor that holds it."""
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def release(descriptor: int, *, remove_if_last: Path) -> None:
    """Release a lock from `hold`, and remove the directory if no other process holds that lock."""
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(remove_if_last, ignore_errors=True)
    os.close(descriptor)
