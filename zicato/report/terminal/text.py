"""Lines and tables for a terminal. Our own text is ASCII, since a console may not be UTF-8."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from tabulate import tabulate

from zicato._util.text import one_line, printable, shorten
from zicato.report.word_diff import DiffRow, diff_rows

Tone = Literal["plain", "good", "warning", "bad"]
COLOURS = {"good": "green", "warning": "yellow", "bad": "red"}
_NARROWEST_LAST_COLUMN = 40
"""In a narrower column, a reason would wrap after every few words."""
_LONGEST_TEXT = 400
"""The characters of a table's cell or a diff's line. One long value must not fill the screen."""
_CONTEXT = 120
"""How much of a long unchanged stretch of a line is shown."""


class Line(NamedTuple):
    """A line of output. Its tone sets its colour, and only plain lines are hidden by `-q`."""

    text: str = ""
    tone: Tone = "plain"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], width: int = 100) -> list[Line]:
    """Return a table whose last column wraps to fit the width."""
    cells = [[one_line(str(cell), _LONGEST_TEXT) for cell in row] for row in rows]
    if not cells:
        return []
    columns = list(zip(headers, *cells, strict=True))[:-1]
    used = sum(max(len(column[0]) + 2, *map(len, column)) + 2 for column in columns)
    room = max(width - used - 1, _NARROWEST_LAST_COLUMN)
    # tabulate's own wrapping fails on cells that look like numbers.
    cells = [[*row[:-1], textwrap.fill(row[-1], room, break_on_hyphens=False)] for row in cells]
    text = tabulate(cells, headers, disable_numparse=True)
    return [Line(line.rstrip()) for line in text.split("\n")]


def diff_lines(patch: str, most: int | None = None) -> list[Line]:
    """Return the lines of a diff, with additions as good and removals as bad.

    With `most`, only that many lines are returned, and a long line keeps only what is near its
    changes.
    """
    rows = diff_rows(printable(patch))
    shown = [Line(_near_changes(row) if most else row.text, row.tone) for row in rows[:most]]
    if more := len(rows) - len(shown):
        shown.append(Line(f"... {more} more lines, which `zicato diff` shows"))
    return shown


def _near_changes(row: DiffRow) -> str:
    if len(row.text) <= _LONGEST_TEXT:
        return row.text
    return "".join(
        shorten(text, _LONGEST_TEXT if is_new else _CONTEXT) for text, is_new in row.parts
    )
