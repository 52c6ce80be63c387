"""Makes copies of a harness that are worse on purpose, to show whether a board notices."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from zicato._util.hashing import digest
from zicato.mutation.patches import apply_patches
from zicato.mutation.point import Point, as_number, bounds, is_python_code, list_attribute
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.source_text import is_marker_line
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot


def degraded(snapshot: Snapshot, surface: Surface) -> Iterator[tuple[str, Snapshot]]:
    """Yield each point's id with a copy of the snapshot in which that point is made worse.

    Long texts come first. Code comes last, because without it a harness mostly just crashes.
    """

    def priority(point: Point) -> tuple[bool, int, str]:
        return is_python_code(point), -len(point.content), digest(point.id)

    for point in sorted(surface.patchable_points(snapshot).values(), key=priority):
        try:
            patch = Patch(mutation_id=point.id, new_content=_worse_content(point))
            yield point.id, apply_patches(snapshot, [patch], surface)
        except Refused:
            continue


def _worse_content(point: Point) -> str:
    """Return another choice, a number's farthest bound, `pass` for code, or garbled text."""
    old = point.content.strip()
    if choices := [choice for choice in list_attribute(point, "enum") if choice != old]:
        return point.content.replace(old, choices[-1], 1)
    if (number := as_number(old)) is not None:
        ends = [end for end in bounds(point) if math.isfinite(end)] or [0, 1]
        farthest = float(max(ends, key=lambda end: abs(end - number)))
        is_whole = isinstance(number, int) and farthest.is_integer()
        return point.content.replace(old, str(int(farthest) if is_whole else farthest), 1)
    lines = point.content.split("\n")
    if is_python_code(point):
        indent = next((line[: -len(line.lstrip())] for line in lines if line.strip()), "")
        return "\n".join([*filter(is_marker_line, lines), f"{indent}pass\n"])
    # Words are spelled backwards, which keeps the layout and placeholders that code relies on.
    word = re.compile(r"(\{+[^{}]*\}+|%\S+|\$\w+)|[^\W\d]+")
    return "\n".join(
        line if is_marker_line(line) else word.sub(lambda m: m[1] or m[0][::-1], line)
        for line in lines
    )
