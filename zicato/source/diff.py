"""The difference between two snapshots."""

from __future__ import annotations

import difflib
import io
from collections.abc import Iterator, Sequence

from zicato.source.snapshot import Snapshot

_LARGEST_TABLE = 2**31
"""In bits. The shortest diff needs one for each pair of lines."""


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    paths = {*before.files, *after.files}
    return sorted(path for path in paths if before.files.get(path) != after.files.get(path))


def unified_diff(before: Snapshot, after: Snapshot) -> bytes:
    """A patch for `git apply`, with paths relative to the project."""
    paths = changed_paths(before, after)
    empty = [path for path in paths if not (before.files.get(path) or after.files.get(path))]
    edits = b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for path in paths
        for line in _file_diff(before, after, path)
    )
    # An empty file has no hunk, so only git's own header can name it. Those go last, or git would
    # take the next file's lines for a part of the header.
    fates = {path: "new" if path in after.files else "deleted" for path in empty}
    headers = (f"diff --git a/{p} b/{p}\n{fate} file mode 100644\n" for p, fate in fates.items())
    return edits + "".join(headers).encode()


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
    for number, group in enumerate(_Matcher(old, new).get_grouped_opcodes()):
        if number == 0:
            yield from (f"--- {old_name}\n".encode(), f"+++ {new_name}\n".encode())
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@\n".encode()
        for kind, old_start, old_end, new_start, new_end in group:
            yield from ((b" " if kind == "equal" else b"-") + x for x in old[old_start:old_end])
            yield from (b"+" + line for line in new[new_start:new_end] if kind != "equal")


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(difflib.SequenceMatcher[bytes]):
    """difflib's grouping into hunks, without its search for matches, which is quadratic."""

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
