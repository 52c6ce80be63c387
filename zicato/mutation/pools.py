"""The pool of rows from which a few-shot point draws its examples."""

from __future__ import annotations

import re
import string
from dataclasses import dataclass
from pathlib import Path

from zicato.errors import ConfigError
from zicato.mutation.point import Point
from zicato.tables import read_rows


@dataclass(frozen=True)
class Example:
    line: str
    """The row as the point holds it."""
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Pool:
    examples: list[Example]
    pattern: re.Pattern[str]

    def parse(self, line: str) -> Example | None:
        """A line of the point as an example, if it has the format. It need not be in the pool."""
        found = self.pattern.fullmatch(line.strip())
        return Example(line.strip(), found.groups()) if found else None


def load_pool(root: Path, point: Point) -> Pool:
    name, template = point.attributes["examples"], point.attributes["format"].strip()
    try:
        parts = [(text, column) for text, column, _, _ in string.Formatter().parse(template)]
    except ValueError as error:
        raise ConfigError(f"{point.where}: format: {error}. Double a brace that is text.") from None
    columns = [column for _, column in parts if column is not None]
    if not columns or not all(columns):
        raise ConfigError(f'{point.where}: format must name columns, like "{{text}} => {{label}}".')
    if not (root / name).is_file():
        raise ConfigError(
            f'{point.where}: the pool "{name}" does not exist. '
            "Its path is relative to pyproject.toml."
        )
    examples = {}
    for row in read_rows(root / name, name, columns):
        cells = {column: " ".join(cell.split()) for column, cell in row.cells.items()}
        if empty := [column for column in columns if not cells[column]]:
            raise ConfigError(f'{name}:{row.line}: "{empty[0]}" is empty. Fill it or drop the row.')
        line = "".join(text + cells.get(column or "", "") for text, column in parts)
        examples[line] = Example(line, tuple(cells[column] for column in columns))
    if not examples:
        raise ConfigError(f"{name}: has no rows, so {point.where} has nothing to choose from.")
    pattern = "".join(re.escape(text) + ("(.+)" if column else "") for text, column in parts)
    return Pool(list(examples.values()), re.compile(pattern))
