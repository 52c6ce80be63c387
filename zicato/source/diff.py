"""Computes the difference between two snapshots."""

from __future__ import annotations

import difflib
import io
from collections.abc import Iterator, Sequence

from zicato.source.snapshot import Snapshot

_LARGEST_TABLE = 2**31
"""The memory, in bits, that finding the shortest diff may take. It needs one per pair of lines."""


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    """Return the files that were added, removed or edited, in order."""
    paths = {*before.files, *after.files}
    return sorted(path for path in paths if before.files.get(path) != after.files.get(path))


def unified_diff(before: Snapshot, after: Snapshot) -> bytes:
    """Return a patch for `git apply`, with paths relative to the project."""
    paths = changed_paths(before, after)
    empty = [path for path in paths if not (before.files.get(path) or after.files.get(path))]
    edits = b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for path in paths
        for line in _file_diff(before, after, path)
    )
    # An empty file has no hunk, so only git's own header can name it. Those go last, or git would
    # take the next file's lines for a part of the header.
    statuses = {path: "new" if path in after.files else "deleted" for path in empty}
    headers = (
        f"diff --git a/{path} b/{path}\n{status} file mode 100644\n"
        for path, status in statuses.items()
    )
    return edits + "".join(headers).encode()


def changed_lines(before: Snapshot, after: Snapshot) -> int:
    """Return the number of lines added plus the number removed."""
    return sum(
        line.startswith((b"+", b"-"))
        for path in changed_paths(before, after)
        for line in list(_file_diff(before, after, path))[2:]  # The first two lines name the file.
    )


def _file_diff(before: Snapshot, after: Snapshot, path: str) -> Iterator[bytes]:
    """Yield the lines of one file's unified diff."""
    old, new = (io.BytesIO(side.files.get(path, b"")).readlines() for side in (before, after))
    tab = "\t" if " " in path else ""  # git ends a name with a tab if it contains a space.
    old_name = f"a/{path}{tab}" if path in before.files else "/dev/null"
    new_name = f"b/{path}{tab}" if path in after.files else "/dev/null"
    for number, group in enumerate(_Matcher(old, new).get_grouped_opcodes()):
        if number == 0:
            yield from (f"--- {old_name}\n".encode(), f"+++ {new_name}\n".encode())
        _, old_first, _, new_first, _ = group[0]
        _, _, old_last, _, new_last = group[-1]
        old_range = _hunk_range(old_first, old_last)
        new_range = _hunk_range(new_first, new_last)
        yield f"@@ -{old_range} +{new_range} @@\n".encode()
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                yield from (b" " + line for line in old[old_start:old_end])
            else:
                yield from (b"-" + line for line in old[old_start:old_end])
                yield from (b"+" + line for line in new[new_start:new_end])


def _hunk_range(start: int, end: int) -> str:
    """Return a slice of lines as a hunk's header gives it: the first line from 1, and a count."""
    if end - start == 1:
        return str(end)
    first = start + 1 if end > start else start  # An empty range names the line before it.
    return f"{first},{end - start}"


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Groups changes into hunks as difflib does, but finds the matching lines with rapidfuzz.

    difflib's own search is quadratic. Only its public method `get_matching_blocks` is overridden.
    """

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        super().__init__(None, (), ())
        self._sides = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        from rapidfuzz.distance import Indel, Levenshtein

        numbers: dict[bytes, int] = {}
        old, new = ([numbers.setdefault(x, len(numbers)) for x in side] for side in self._sides)
        method = Indel if len(old) * len(new) <= _LARGEST_TABLE else Levenshtein
        blocks = method.opcodes(old, new).as_matching_blocks()
        return [difflib.Match(block.a, block.b, block.size) for block in blocks]
