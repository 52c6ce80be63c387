"""Find what has changed in a directory, and undo it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

Manifest = dict[str, tuple[int, int]]
"""The size and modification time of each file, by its path. Directories and links have markers."""

_FOLDER = (-1, 0)
_LINK = (-2, 0)
# From inotify(7): IN_MODIFY, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE.
_WRITES = 0x2 | 0x40 | 0x80 | 0x100 | 0x200


def scan(top: Path, counter: WriteCounter | None) -> Manifest:
    """Return what `top` holds, except bytecode. `counter` watches each directory first."""
    found: Manifest = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        if counter:
            counter.watch(f"{top}/{prefix}")
        with contextlib.suppress(OSError), os.scandir(f"{top}/{prefix}") as items:
            for item in items:
                if item.is_symlink():
                    found[prefix + item.name] = _LINK
                elif not item.is_dir():
                    status = item.stat()
                    found[prefix + item.name] = status.st_size, status.st_mtime_ns
                elif item.name != "__pycache__":
                    found[prefix + item.name] = _FOLDER
                    pending.append(f"{prefix}{item.name}/")
    return found


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Return the paths that were added, changed or removed, in order."""
    return sorted({path for path, _ in before.items() ^ after.items()})


def restore(top: Path, backup: Path, paths: Collection[str]) -> None:
    """Make these paths as they are in `backup`, with their modification times.

    `paths` must be sorted, so that a directory comes before its contents.
    """
    for path in paths:
        current = top / path
        saved = backup / path
        if current.is_dir() and not current.is_symlink():
            shutil.rmtree(current)
        elif os.path.lexists(current):
            current.unlink()
        if saved.is_dir() and not saved.is_symlink():
            current.mkdir()
        elif os.path.lexists(saved):
            shutil.copy2(saved, current, follow_symlinks=False)


class WriteCounter:
    """Tells cheaply whether anything was written in some directories, so that scans can be skipped.

    If inotify is missing or has reached a limit, the count rises every time that it is read.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = -1
        if sys.platform == "linux":
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._sees_every_write = self._descriptor >= 0
        self._count = 0

    def watch(self, folder: str) -> None:
        """Count the writes in this directory too, but not those in its subdirectories."""
        if self._sees_every_write:
            added = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WRITES)
            self._sees_every_write = added >= 0

    def count(self) -> int:
        """Return a number that has risen if anything may have been written since the last call."""
        if not self._sees_every_write:
            self._count += 1
        with contextlib.suppress(BlockingIOError):
            while self._sees_every_write and os.read(self._descriptor, 2**16):
                self._count += 1
        return self._count

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
        self._sees_every_write = False
