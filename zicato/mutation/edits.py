"""Turning files that someone edited by hand into patches."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from zicato._util.text import one_line
from zicato.errors import ConfigError
from zicato.mutation.literals import BOM
from zicato.mutation.markers import normal_line_ends
from zicato.mutation.point import Point
from zicato.mutation.proposal import Refused
from zicato.mutation.surface import Surface
from zicato.source.diff import changed_paths
from zicato.source.snapshot import Snapshot

_RULE = "Edit the mutation points only."
_LINES_COMPARED = 200
_OPENERS_BACKWARDS = re.compile(r"(?:\s*\()+")
_CLOSERS = re.compile(r"(?:,?\s*\))+")


def patches_from_edits(before: Snapshot, after: Snapshot, surface: Surface) -> list[dict[str, str]]:
    """Raises `Refused` for an edit outside the points. Line ends are no edit."""
    patches: list[dict[str, str]] = []
    for path in changed_paths(before, after):
        if path not in before.files or path not in after.files:
            verb = "deleted" if path in before.files else "created"
            raise Refused(f"{one_line(path)} was {verb}, outside any mutation point. {_RULE}")
        patches += _patches(path, before.files[path], after.files[path], surface)
    if not patches:
        raise Refused("no mutation point was changed.")
    return patches


def _patches(path: str, before: bytes, after: bytes, surface: Surface) -> Iterator[dict[str, str]]:
    try:
        texts = [normal_line_ends(data.decode().removeprefix(BOM)) for data in (before, after)]
        old, new = (surface.read(path, text.encode()) for text in texts)
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text.") from None
    except ConfigError as error:
        raise Refused(f"after the edit, {error.problems[0]}") from None
    if old.markers != new.markers:
        raise Refused(f"{path}: a zicato marker was added, removed or changed. Keep them all.")
    rests = [_outside(text, side.outermost) for text, side in zip(texts, (old, new), strict=True)]
    if rests[0] != rests[1]:
        first = one_line(_first_change(*rests), 120)
        raise Refused(f"{path} was edited outside the mutation points, at {first!r}. {_RULE}")
    was = {point.id: point.content for point in old.points}
    for point in new.outermost:
        if point.content != was[point.id]:
            yield {"mutation_id": point.id, "new_content": point.content}


def _first_change(old: list[str], new: list[str]) -> str:
    start = next(i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b)
    window = slice(start, start + _LINES_COMPARED)  # difflib is quadratic, or worse
    lines = difflib.unified_diff(old[window], new[window], n=0)
    return [line for line in lines if line[:1] in "+-"][2]


def _outside(text: str, points: Sequence[Point]) -> list[str]:
    pieces, position = [], 0
    for point in points:
        before, position = text[position : point.extent[0]], point.extent[1]
        if point.kind == "span":  # a long string is often wrapped in brackets, over several lines
            opened, closed = _OPENERS_BACKWARDS.match(before[::-1]), _CLOSERS.match(text, position)
            if opened and closed:
                before, position = before[: -opened.end()], closed.end()
        pieces += [before, f"<{point.id}>\n" if point.kind == "code" else f"<{point.id}>"]
    return "".join([*pieces, text[position:]]).rstrip("\n").split("\n")
