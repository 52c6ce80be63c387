"""Noticing a run that opens a file of the working tree where its own version differs.

This is no sandbox. It sees only what Python opens. Other Pythons that a run starts load this file
by its path, so it imports nothing of zicato.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Collection
from typing import Any

_LIBRARIES = (
    os.path.dirname(os.__file__),
    os.path.dirname(os.path.dirname(__file__)),
)


class _Guard:
    def __init__(
        self,
        top: str,
        view_top: str,
        absent: Collection[str],
        hidden: Collection[str],
        shared: Collection[str],
        frozen_at: int,
        notes: str,
    ) -> None:
        """Paths are from `top`. `shared` may be opened freely, and `notes` is a folder of ours."""
        self._top = os.path.join(os.path.realpath(top), "")
        self._view_top = os.path.join(view_top, "")
        self._absent = set(absent)
        self._hidden = tuple(f"{path}/" for path in hidden)
        self._shared = set(shared)
        self._frozen_at = frozen_at
        self._notes = notes
        self._seen: set[str] = set()

    def check(self, opened: str, flags: int) -> None:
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
            self._note("escaped", path)
        elif not flags & (os.O_WRONLY | os.O_RDWR) and self._is_new(real):
            self._note("shared", path)

    def _note(self, kind: str, path: str) -> None:
        with contextlib.suppress(OSError):  # a link is made whole, and only once
            os.symlink(path, os.path.join(self._notes, kind))

    def _is_new(self, real: str) -> bool:
        return os.path.isfile(real) and os.stat(real).st_mtime_ns > self._frozen_at

    def _differs(self, path: str) -> bool:
        import filecmp

        ours, theirs = os.path.realpath(self._view_top + path), self._top + path
        if ours == theirs or not os.path.isfile(ours):
            return False
        return not (os.path.isfile(theirs) and filecmp.cmp(ours, theirs, shallow=False))


def _pass_on_python_path(environment: dict[str, str]) -> None:
    """A child with an environment of its own would otherwise import the working tree."""
    ours, theirs = os.environ.get("PYTHONPATH", ""), environment.get("PYTHONPATH", "")
    if isinstance(theirs, str) and ours not in theirs:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, theirs]))


def install(*arguments: Any) -> None:
    guard = _Guard(*arguments)

    def hear(event: str, given: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(given[0], int):
            guard.check(os.fsdecode(given[0]), given[2])
        elif event == "subprocess.Popen" and isinstance(given[3], dict):
            _pass_on_python_path(given[3])

    sys.addaudithook(hear)
