"""Loads the pool of rows from which a few-shot point draws its examples."""

from __future__ import annotations

import os
import re
import string
from dataclasses import dataclass
from pathlib import Path

from zicato._util.tables.reading import cell_text, read_rows
from zicato.errors import ConfigError
from zicato.mutation.point import Point


@dataclass(frozen=True)
class Example:
    """Holds one few-shot example."""

    line: str
    """The row, written in the point's format."""
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Pool:
    """Holds the examples that a point may use, and reads lines that have the point's format."""

    examples: list[Example]
    pattern: re.Pattern[str]
    """Matches a line in the point's format, with its characters in reverse order."""

    def parse(self, line: str) -> Example | None:
        """Return a line as an example, or None if it lacks the format.

        It need not be in the pool.
        """
        if not (found := self.pattern.fullmatch(line.strip()[::-1])):
            return None
        return Example(line.strip(), tuple(cell[::-1] for cell in reversed(found.groups())))


def load_pool(root: Path, point: Point) -> Pool:
    """Read the file that a point's `examples` attribute names, or raise `ConfigError`."""
    name = point.attributes["examples"]
    template = point.attributes["format"].strip()
    try:
        parts = [(text, column) for text, column, _, _ in string.Formatter().parse(template)]
    except ValueError as error:
        raise ConfigError(f"{point.where}: format: {error}. Double a brace that is text.") from None
    columns = [column for _, column in parts if column is not None]
    if not columns or not all(columns):
        raise ConfigError(f'{point.where}: format must name columns, like "{{text}} => {{label}}".')
    if not os.path.isfile(root / name):  # Path.is_file raises for a name that is too long.
        raise ConfigError(
            f'{point.where}: the pool "{name}" does not exist. '
            "Its path is relative to pyproject.toml."
        )
    examples = {}
    for row in read_rows(root / name, name, columns):
        cells = {column: " ".join(cell_text(row, column, name).split()) for column in columns}
        line = "".join(text + cells.get(column or "", "") for text, column in parts)
        examples[line] = Example(line, tuple(cells[column] for column in columns))
    if not examples:
        raise ConfigError(f"{name}: has no rows, so {point.where} has nothing to choose from.")
    return Pool(list(examples.values()), _backwards_pattern(parts))


def _backwards_pattern(parts: list[tuple[str, str | None]]) -> re.Pattern[str]:
    """Return the pattern that splits a reversed line into its cells.

    If a cell contains a separator, the earlier cells should take as much as they can. Matching from
    the end of the line finds that split without backtracking.
    """
    texts = [""]
    for text, column in parts:
        texts[-1] += text
        if column:
            texts.append("")
    last, *between, first = (re.escape(text[::-1]) for text in reversed(texts))
    return re.compile(last + "".join(f"(?>(.+?){text})" for text in between) + f"(.+){first}")
