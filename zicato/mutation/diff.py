"""The difference between two snapshots."""

from __future__ import annotations

import difflib
import io
from collections.abc import Iterator

from zicato.mutation.snapshot import Snapshot


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    paths = {*before.files, *after.files}
    return sorted(path for path in paths if before.files.get(path) != after.files.get(path))


def unified_diff(before: Snapshot, after: Snapshot) -> bytes:
    """A patch for `git apply`, with paths relative to the project."""
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for path in changed_paths(before, after)
        for line in _file_diff(before, after, path)
    )


def changed_lines(before: Snapshot, after: Snapshot) -> int:
    """Lines added plus lines removed."""
    return sum(
        line.startswith((b"+", b"-"))
        for path in changed_paths(before, after)
        for line in list(_file_diff(before, after, path))[2:]
    )


def _file_diff(before: Snapshot, after: Snapshot, path: str) -> Iterator[bytes]:
    old, new = (io.BytesIO(side.files.get(path, b"")).readlines() for side in (before, after))
    tab = "\t" if " " in path else ""  # how git ends a name with a space in it
    old_name = f"a/{path}{tab}" if path in before.files else "/dev/null"
    new_name = f"b/{path}{tab}" if path in after.files else "/dev/null"
    return difflib.diff_bytes(difflib.unified_diff, old, new, old_name.encode(), new_name.encode())
