"""Records the data files that a process reads, such as test cases and right answers."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any


class ReadRecorder:
    """Records the files under `root` that any thread opens, except zicato's own threads.

    Python cannot remove an audit hook, so set `is_recording` to False to stop recording.
    """

    def __init__(self, root: os.PathLike[str] | str, *, is_recording: bool = True) -> None:
        self._root = os.path.join(root, "")
        self.is_recording = is_recording
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._on_audit_event)

    def files(self) -> list[str]:
        """Return the files that were read. One that was also written is a log or a cache."""
        return sorted(self._read - self._written)

    def forget(self) -> None:
        """Clear the list of files that were read."""
        self._read = set()

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record an `open` event, whose arguments are a path or descriptor, a mode and flags."""
        if event != "open" or not self.is_recording or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        name = path.removeprefix(self._root)
        if name == path or threading.current_thread().name.startswith("zicato"):
            return
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(name)
        elif not name.endswith(".py") and not any(map(_belongs_to_tooling, name.split("/"))):
            self._read.add(name)


def _belongs_to_tooling(part: str) -> bool:
    """Return whether this part of a path names a file or folder of Python or a development tool."""
    is_named = part in ("__pycache__", "site-packages", "pyproject.toml")
    return is_named or part.startswith(".") or part.endswith(".egg-info")
