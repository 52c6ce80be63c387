"""Reads rows of cells under a header: CSV and TSV text, and the sheets of a workbook."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from zicato._util.tables.columns import Record, fold, is_position, no_such_column, splits
from zicato._util.text import count, one_line
from zicato._util.text_files import MAX_FILE_BYTES
from zicato.errors import ConfigError

_SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 20
"""How far down the header is looked for. Spreadsheets may have a title or notes above it."""

Cells = Sequence[str]


def delimited_records(text: str, name: str, columns: Sequence[str]) -> Iterator[Record]:
    """Yield the rows of a CSV or TSV file. Its separator is the one that shows the most columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    lines = io.StringIO(text).readlines()
    heads = {
        separator: [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            for line in lines[:HEADER_WITHIN_ROWS]
        ]
        for separator in _SEPARATORS
    }

    def fit(separator: str) -> tuple[int, int, int]:
        head = heads[separator]
        top, found = find_header(head, columns)
        widths = Counter(len(cells) for cells in head[top:] if cells)
        width = len(head[top])
        return found, 0 if found or width < 2 else widths[width], width

    separator = max(_SEPARATORS, key=fit)
    top, _ = find_header(heads[separator], columns)
    rows = _parsed(lines[top:], separator, name, first_line=top + 1)
    advice = f"Give every column, and quote a cell that contains {separator!r}."
    return grid_records(rows, name, columns, advice)


def find_header(head: Sequence[Cells], columns: Sequence[str]) -> tuple[int, int]:
    """Return the index of the first row that names the most columns, and how many it names.

    If no row names one, it is the first row that is as wide as most are.
    """
    names = [{fold(key) for key, _ in splits(c)} for c in columns if not is_position(c)]
    found = [sum(not keys.isdisjoint(map(fold, cells)) for keys in names) for cells in head]
    if any(found):
        return found.index(max(found)), max(found)
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    usual = Counter(width for width in widths if width > 1).most_common(1)
    least = usual[0][0] if usual else 1
    # Without a header, a narrow first row may be data, which must not be skipped silently.
    least = 1 if columns and not names else least
    return next((top for top, width in enumerate(widths) if width >= least), 0), 0


def grid_records(
    rows: Iterator[tuple[int, Cells]], name: str, columns: Sequence[str], advice: str = ""
) -> Iterator[Record]:
    """Yield the rows under the first, which is the header. A repeated header is skipped.

    If all columns are positions and the first row does not name them, there is no header.
    """
    header_line, header = next(rows, (1, []))
    has_header = not columns or not all(map(is_position, columns)) or {*columns} <= {*header}
    if not has_header:
        rows = chain([(header_line, header)], rows)
    rows = (row for row in rows if any(map(str.strip, row[1])))
    first = list(islice(rows, 1))
    headings = [cell.strip() if has_header else "" for cell in header]
    keys = [heading or str(position) for position, heading in enumerate(headings)]
    positions: dict[str, int] = {}
    for column in columns:
        if not (found := _position(column, headings, f"{name}:{header_line}")):
            line, cells = first[0] if first else (header_line, [""] * len(keys))
            sample = Record(line, dict(zip(keys, cells, strict=False)))
            raise no_such_column(name, column, sample, line=header_line)
        positions.update([found])
    needed = max(positions.values(), default=0) + 1 if columns else 0
    # The first row has every column, so that a caller can list them.
    wanted = {key: position for position, key in enumerate(keys)} | positions
    for line, cells in chain(first, rows):
        if len(cells) < needed or any(map(str.strip, cells[len(header) :])):
            above = "a header" if has_header else "a first row"
            problem = f"{count(len(cells), 'cell')} under {above} of {len(header)}"
            raise ConfigError(f"{name}:{line}: {problem}. {advice}")
        if cells != header or not has_header:
            yield Record(line, {k: cells[at] for k, at in wanted.items() if at < len(cells)})
            wanted = positions


def _position(column: str, headings: Cells, where: str) -> tuple[str, int] | None:
    """Return the start of a column's path that names a cell, and the index of that cell."""
    for key, _ in splits(column):
        found = [index for index, heading in enumerate(headings) if fold(heading) == fold(key)]
        if len(found) > 1:
            raise ConfigError(f'{where}: two columns are named "{key}". Rename one.')
        if found:
            return key, found[0]
        if is_position(key) and -len(headings) <= int(key) < len(headings):
            return key, int(key) % len(headings)
    return None


def _parsed(
    lines: Iterable[str], separator: str, name: str, *, first_line: int
) -> Iterator[tuple[int, Cells]]:
    """Yield the cells of each row, with the line on which the row starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quote runs over several rows")
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ConfigError(
            f"{name}:{line}: {one_line(str(error))}. A cell that starts with a quote must end with "
            "one, and double those inside."
        ) from None
