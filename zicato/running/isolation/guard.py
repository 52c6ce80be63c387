"""Noticing a run that opens a file of the working tree where its own version differs.

This is no sandbox. It sees only what Python opens. Other Pythons that a run starts load this file
by its path, so it imports nothing of zicato.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from typing import Any

_LIBRARIES = (
    os.path.dirname(os.__file__),
    os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
)


class _Guard:
    def __init__(
        self,
        top: str,
        view_top: str,
        absent: Collection[str],
        hidden: Collection[str],
        shared: Collection[str],
        log: str,
    ) -> None:
        self._top = os.path.join(os.path.realpath(top), "")
        self._view_top = os.path.join(view_top, "")
        self._absent = set(absent)
        self._hidden = tuple(f"{path}/" for path in hidden)
        self._shared = set(shared)
        self._log = log
        self._seen: set[str] = set()

    def check(self, opened: str) -> None:
        if "site-packages" in opened or opened.startswith(tuple(f"{x}/" for x in _LIBRARIES)):
            return
        folder, name = os.path.split(opened)
        if folder.endswith("__pycache__"):  # an import may open nothing else
            opened = os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
        real = os.path.realpath(opened)
        if real.startswith(self._view_top) or not real.startswith(self._top) or real in self._seen:
            return
        path = real[len(self._top) :]
        if f"{path}/".startswith(self._hidden):
            raise PermissionError(f"a run may not open {path}, which holds the right answers")
        self._seen.add(real)
        if path not in self._shared and (path in self._absent or self._differs(path)):
            with open(self._log, "ab") as log:
                log.write(os.fsencode(path) + b"\n")

    def _differs(self, path: str) -> bool:
        import filecmp

        ours, theirs = os.path.realpath(self._view_top + path), self._top + path
        if ours == theirs or not os.path.isfile(ours):
            return False
        return not (os.path.isfile(theirs) and filecmp.cmp(ours, theirs, shallow=False))


def install(*arguments: Any) -> None:
    guard = _Guard(*arguments)

    def hear(event: str, given: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(given[0], int):
            guard.check(os.fsdecode(given[0]))

    sys.addaudithook(hear)
