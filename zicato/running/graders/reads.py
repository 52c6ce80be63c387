"""Noticing the data files that a process reads, such as cases and right answers."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any


class Reads:
    """Those under `root`, by any thread but ours. It cannot be removed, only made deaf."""

    def __init__(self, root: os.PathLike[str] | str, listens: bool = True) -> None:
        self._root, self.listens = os.path.join(root, ""), listens
        self._read, self._written = set[str](), set[str]()
        sys.addaudithook(self._hear)

    def files(self) -> list[str]:
        """Less what it also wrote, which is a log or a cache."""
        return sorted(self._read - self._written)

    def forget(self) -> None:
        self._read = set()

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self.listens or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        name = path.removeprefix(self._root)
        if name == path or threading.current_thread().name.startswith("zicato"):
            return
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(name)
        elif not name.endswith(".py") and not any(map(_is_a_tools, name.split("/"))):
            self._read.add(name)


def _is_a_tools(part: str) -> bool:
    is_named = part in ("__pycache__", "site-packages", "pyproject.toml")
    return is_named or part.startswith(".") or part.endswith(".egg-info")
