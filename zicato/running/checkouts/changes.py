"""Finding what has changed in a folder, and putting it back."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

Manifest = dict[str, tuple[int, int]]
"""The size and modification time of each file, by its path. A folder or a link has a marker."""

_FOLDER, _LINK = (-1, 0), (-2, 0)
# From inotify(7): IN_MODIFY, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE.
_WRITES = 0x2 | 0x40 | 0x80 | 0x100 | 0x200


def scan(top: Path, visit: Callable[[str], None] = lambda folder: None) -> Manifest:
    """Return what `top` holds, less bytecode. `visit` is told of each folder before it is read."""
    found: Manifest = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        visit(f"{top}/{prefix}")
        with contextlib.suppress(OSError), os.scandir(f"{top}/{prefix}") as items:
            for item in items:
                if item.is_symlink():
                    found[prefix + item.name] = _LINK
                elif not item.is_dir():
                    facts = item.stat()
                    found[prefix + item.name] = facts.st_size, facts.st_mtime_ns
                elif item.name != "__pycache__":
                    found[prefix + item.name] = _FOLDER
                    pending.append(f"{prefix}{item.name}/")
    return found


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})


def restore(top: Path, backup: Path, paths: Collection[str]) -> None:
    """Make these sorted paths as `backup` has them, with their modification times."""
    for path in paths:
        ours, kept = top / path, backup / path
        if ours.is_dir() and not ours.is_symlink():
            shutil.rmtree(ours)
        elif os.path.lexists(ours):
            ours.unlink()
        if kept.is_dir() and not kept.is_symlink():
            ours.mkdir()
        elif os.path.lexists(kept):
            shutil.copy2(kept, ours, follow_symlinks=False)


class WriteCounter:
    """Saves scans: its count stands still while nothing is written in the folders that it watches.

    Where inotify is missing or has reached a limit, the count rises every time that it is read.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        is_linux = sys.platform == "linux"
        self._descriptor = (
            self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if is_linux else -1
        )
        self._is_complete = self._descriptor >= 0
        self._count = 0

    def watch(self, folder: str) -> None:
        if self._is_complete:
            added = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WRITES)
            self._is_complete = added >= 0

    def count(self) -> int:
        self._count += not self._is_complete
        with contextlib.suppress(BlockingIOError):
            while self._is_complete and os.read(self._descriptor, 2**16):
                self._count += 1
        return self._count

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._is_complete = -1, False
