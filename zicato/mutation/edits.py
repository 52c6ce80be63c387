"""Turns edits that were made directly to files into patches."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from zicato._util.text import one_line
from zicato.errors import ConfigError
from zicato.mutation.point import Point
from zicato.mutation.proposal import Refused
from zicato.mutation.source_text import BOM, normal_line_ends
from zicato.mutation.surface import Surface
from zicato.source.diff import changed_paths
from zicato.source.snapshot import Snapshot

_REMEDY = "Edit the mutation points only."
_LINES_COMPARED = 200
"""How many lines are compared to describe an edit. difflib is quadratic, or worse."""
_OPENERS_BACKWARDS = re.compile(r"(?:\s*\()+")
_CLOSERS = re.compile(r"(?:,?\s*\))+")


def patches_from_edits(before: Snapshot, after: Snapshot, surface: Surface) -> list[dict[str, str]]:
    """Return a patch for each edited point, or raise `Refused` if anything else was edited.

    A change of line ends does not count as an edit.
    """
    patches: list[dict[str, str]] = []
    for path in changed_paths(before, after):
        if path not in before.files or path not in after.files:
            verb = "deleted" if path in before.files else "created"
            raise Refused(f"{one_line(path)} was {verb}, outside any mutation point. {_REMEDY}")
        patches += _file_patches(path, before.files[path], after.files[path], surface)
    if not patches:
        raise Refused("no mutation point was changed.")
    return patches


def _file_patches(
    path: str, before: bytes, after: bytes, surface: Surface
) -> Iterator[dict[str, str]]:
    """Yield a patch for each outermost point of one file that was edited."""
    try:
        texts = [normal_line_ends(data.decode().removeprefix(BOM)) for data in (before, after)]
        old, new = (surface.read(path, text.encode()) for text in texts)
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text.") from None
    except ConfigError as error:
        raise Refused(f"after the edit, {error.problems[0]}") from None
    if old.markers != new.markers:
        raise Refused(f"{path}: a zicato marker was added, removed or changed. Keep them all.")
    outside = [
        _lines_outside(text, side.outermost) for text, side in zip(texts, (old, new), strict=True)
    ]
    if outside[0] != outside[1]:
        first = one_line(_first_change(*outside), 120)
        raise Refused(f"{path} was edited outside the mutation points, at {first!r}. {_REMEDY}")
    old_content = {point.id: point.content for point in old.points}
    for point in new.outermost:
        if point.content != old_content[point.id]:
            yield {"mutation_id": point.id, "new_content": point.content}


def _first_change(old: list[str], new: list[str]) -> str:
    """Return the first line that was removed or added, with its sign."""
    start = next(i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b)
    window = slice(start, start + _LINES_COMPARED)
    lines = difflib.unified_diff(old[window], new[window], n=0)
    return [line for line in lines if line[:1] in "+-"][2]  # The first two are headers.


def _lines_outside(text: str, points: Sequence[Point]) -> list[str]:
    """Return the lines of a file, with each point replaced by `<id>`."""
    pieces = []
    position = 0
    for point in points:
        start, end = point.extent
        before = text[position:start]
        position = end
        if point.kind == "span":
            # An editor may wrap a long string in brackets, so brackets count as part of the point.
            opened = _OPENERS_BACKWARDS.match(before[::-1])
            closed = _CLOSERS.match(text, position)
            if opened and closed:
                before = before[: -opened.end()]
                position = closed.end()
        pieces += [before, f"<{point.id}>\n" if point.kind == "code" else f"<{point.id}>"]
    return "".join([*pieces, text[position:]]).rstrip("\n").split("\n")
