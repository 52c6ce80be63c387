"""Notice when a run opens a file of the working tree instead of its checkout's version.

This is not a sandbox: it sees only what Python opens. Other Pythons that a run starts load this
file by its path, so it imports nothing of zicato.
"""

from __future__ import annotations

import contextlib
import os
import sys
from binascii import crc32
from collections.abc import Collection
from typing import Any

_LIBRARIES = (
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(os.path.dirname(os.path.dirname(__file__)), ""),
)
"""The directories of the standard library and of zicato, which may be inside the repository."""

ESCAPED = "escaped"
"""Names the note that a run opened a file of the working tree, though its own copy differs."""
SHARED = "shared"
"""Names the note that a run read a linked file that has changed since the copy was made."""
IGNORED = "ignored"
"""Names the note that a run opened a file that `ignore` lists."""
READ = "read"
"""Names the directory with a note for each file of the repository that a run tried to read."""
IGNORED_LIST = "ignored-list"
"""Names the file, beside the notes, that lists the ignored files."""
NOWHERE = "nowhere"
"""Names the missing directory, beside the notes, that the links of ignored files lead into."""


class _Guard:
    """Checks each file that this process opens. `GuardSpec` describes the arguments."""

    def __init__(
        self,
        top: str,
        checkout_top: str,
        absent: Collection[str],
        hidden: Collection[str],
        shared: Collection[str],
        frozen_at_ns: int,
        notes_dir: str,
    ) -> None:
        self._top = os.path.join(os.path.realpath(top), "")
        self._checkout_top = os.path.join(checkout_top, "")
        self._absent = set(absent)
        self._hidden = tuple(f"{path}/" for path in hidden)
        self._shared = set(shared)
        self._frozen_at_ns = frozen_at_ns
        self._notes_dir = notes_dir
        self._seen: set[str] = set()
        self._nowhere = os.path.join(notes_dir, NOWHERE, "")
        self._ignored: set[str] = set()
        listed = os.path.join(notes_dir, IGNORED_LIST)
        with contextlib.suppress(FileNotFoundError), open(listed, "rb") as file:
            self._ignored = set(os.fsdecode(file.read()).split("\0"))

    def check(self, opened: str, flags: int) -> None:
        """Leave a note if the file is a problem, or raise `PermissionError` if it is hidden."""
        if "site-packages" in opened or opened.startswith(_LIBRARIES):
            return
        folder, name = os.path.split(opened)
        if folder.endswith("__pycache__"):  # an import may open the bytecode and never the source
            opened = os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
        real = os.path.realpath(opened)
        for top in (self._nowhere, self._checkout_top, self._top):
            if real.startswith(top) and real[len(top) :] in self._ignored:
                self._note(IGNORED, real[len(top) :])
                return
        is_read = not flags & (os.O_WRONLY | os.O_RDWR)
        if real in self._seen:
            return
        if real.startswith(self._checkout_top):
            # The checkout's own code is known to matter, and is opened by the hundred.
            if is_read and not real.endswith(".py"):
                self._seen.add(real)
                self._note_read(real[len(self._checkout_top) :])
            return
        if not real.startswith(self._top):
            return
        path = real[len(self._top) :]
        if f"{path}/".startswith(self._hidden):
            raise PermissionError(f"a run may not open {path}, which holds the right answers")
        self._seen.add(real)
        if is_read:
            self._note_read(path)
        if path not in self._shared and (path in self._absent or self._differs(path)):
            self._note(ESCAPED, path)
        elif is_read and self._is_new(real):
            self._note(SHARED, path)

    def _note_read(self, path: str) -> None:
        self._note(f"{READ}/{crc32(os.fsencode(path)):x}-{os.path.basename(path)[:50]}", path)

    def _note(self, kind: str, path: str) -> None:
        """Record the first `path` of each kind, as the target of a symbolic link."""
        with contextlib.suppress(OSError):  # making a link is atomic, and fails the second time
            os.symlink(path, os.path.join(self._notes_dir, kind))

    def _is_new(self, real: str) -> bool:
        return os.path.isfile(real) and os.stat(real).st_mtime_ns > self._frozen_at_ns

    def _differs(self, path: str) -> bool:
        """Return whether the checkout has its own copy of `path`, unlike the working tree's."""
        import filecmp

        copy = os.path.realpath(self._checkout_top + path)
        original = self._top + path
        if copy == original or not os.path.isfile(copy):
            return False
        return not (os.path.isfile(original) and filecmp.cmp(copy, original, shallow=False))


def _pass_on_python_path(environment: dict[str, str]) -> None:
    """Add our `PYTHONPATH` to a child's own environment, or it would import the working tree."""
    ours = os.environ.get("PYTHONPATH", "")
    theirs = environment.get("PYTHONPATH", "")
    if isinstance(theirs, str) and ours not in theirs:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, theirs]))


def install(*arguments: Any) -> None:
    """Guard this process from now on. The arguments are the fields of a `GuardSpec`."""
    guard = _Guard(*arguments)

    def audit(event: str, given: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(given[0], int):
            guard.check(os.fsdecode(given[0]), flags=given[2])
        elif event == "subprocess.Popen" and isinstance(given[3], dict):
            _pass_on_python_path(environment=given[3])

    sys.addaudithook(audit)
