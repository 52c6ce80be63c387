"""Finds the points that `[tool.zicato.points]` declares, which need no marker in their file."""

from __future__ import annotations

from zicato._util.text import one_line
from zicato.contract.points import PointSpec
from zicato.mutation.point import Kind, Point
from zicato.mutation.source_text import BOM, line_starts, normal_line_ends, split_lines


def declared_point(name: str, spec: PointSpec, data: bytes) -> Point:
    """Return the point in a file with this content, or raise `ValueError`."""
    text = data.decode()
    lines = split_lines(text.removeprefix(BOM))
    first, last = 0, len(lines)
    if spec.after is not None:
        found = _lines_with(spec.after, lines, spec.file)
        if len(found) > 1:
            raise ValueError(
                f'"{one_line(spec.after, 40)}" is on lines {found[0] + 1} and {found[1] + 1} of '
                f"{spec.file}. Give a text that only one line has."
            )
        first = found[0] + 1
    if spec.before is not None:
        place = f"{spec.file} below line {first}" if first else spec.file
        last = first + _lines_with(spec.before, lines[first:], place)[0]
    starts = line_starts(text)
    extent = starts[first], starts[last]
    kind: Kind = "file" if spec.after is None and spec.before is None else "code"
    content = normal_line_ends(text[slice(*extent)])
    return Point(name, kind, content, spec.attributes, spec.file, max(first, 1), extent=extent)


def _lines_with(text: str, lines: list[str], place: str) -> list[int]:
    """Return the indexes of the lines that are `text`, or else of those that contain it."""
    whole = [index for index, line in enumerate(lines) if line.strip() == text.strip()]
    if found := whole or [index for index, line in enumerate(lines) if text in line]:
        return found
    raise ValueError(f'no line of {place} has "{one_line(text, 40)}".')
