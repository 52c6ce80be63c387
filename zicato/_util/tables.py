"""Reads CSV, TSV, JSON and JSONL files as people and spreadsheets save them. Cells stay text."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zicato._util.strict_json import json_problem
from zicato._util.text import count, one_line
from zicato._util.text_files import MAX_FILE_BYTES, read_text
from zicato.errors import ConfigError, suggest

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
"""How far down the header is looked for. Spreadsheets may have a title or notes above it."""


class Row(NamedTuple):
    """Holds the wanted cells of one row, by column, and the line on which the row starts."""

    line: int
    cells: dict[str, str]


def read_rows(path: Path, name: str, columns: Sequence[str]) -> list[Row]:
    """Return the named columns of every row that is not empty.

    `name` is what errors call the file.
    """
    if not (text := read_text(path, name)).strip():
        raise ConfigError(f"{name}: the file is empty.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        rows = _json_rows(text, name, columns)
    else:
        rows = _delimited_rows(text, name, columns)
    return [row for row in rows if any(cell.strip() for cell in row.cells.values())]


def _fold_heading(heading: str) -> str:
    """Return a heading in a form that ignores case, and treats spaces, `_` and `-` alike."""
    return re.sub(r"[\s_-]+", " ", heading).strip().casefold()


def _positions(header: Sequence[str], columns: Sequence[str], where: str) -> dict[str, int]:
    """Return the index of each wanted column in `header`, or raise `ConfigError`."""
    positions = {}
    for column in columns:
        found = [
            i for i, heading in enumerate(header) if _fold_heading(heading) == _fold_heading(column)
        ]
        if not found:
            advice = suggest(column, (one_line(heading, 80) for heading in header))
            raise ConfigError(f'{where}: no column "{column}". {advice}')
        if len(found) > 1:
            raise ConfigError(f'{where}: two columns are named "{column}". Rename one.')
        positions[column] = found[0]
    return positions


def _json_rows(text: str, name: str, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of a JSON array of objects, or of one object after another."""
    # Numbers are kept as they were typed: 1e5 and 1.10 are not 100000.0 and 1.1.
    # An object is a tuple of pairs, since a dict would hide a key that is given twice.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
    )
    between = re.compile(r"[\s,\[\]]*")
    position = 0
    line = 1
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise ConfigError(f"{name}: the array is never closed, so the file may have been cut off.")
    while (gap := between.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            record, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise ConfigError(f"{name}:{error.lineno}: {json_problem(error)}") from None
        except RecursionError:
            raise ConfigError(f"{name}:{line}: nested too deeply.") from None
        if not isinstance(record, tuple):
            raise ConfigError(f"{name}:{line}: each row must be a JSON object.")
        if record:
            keys, values = zip(*record, strict=True)
            where = f"{name}:{line}"
            cells = {
                column: _json_cell(values[index], f'{where}: "{column}"')
                for column, index in _positions(keys, columns, where).items()
            }
            yield Row(line, cells)
        line += text.count("\n", gap.end(), position)


def _json_cell(value: object, where: str) -> str:
    """Return a JSON value as the text of a cell, or raise `ConfigError` if it cannot be one."""
    if isinstance(value, tuple | list):
        raise ConfigError(f"{where} must be text, not nested JSON.")
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    if re.search(r"[\ud800-\udfff]", value):
        raise ConfigError(f"{where}: a \\u escape is half of a character. Write the whole one.")
    return value


def _delimited_rows(text: str, name: str, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows under the header of a CSV or TSV file. A repeated header is skipped."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    separator, header_line = _find_header(text, columns)
    lines = io.StringIO(text).readlines()[header_line - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line
    try:
        header = next(reader, [])
        positions = _positions(header, columns, f"{name}:{line}")
        line = header_line + reader.line_num
        for cells in reader:
            filled = [i for i, cell in enumerate(cells) if cell.strip()]
            if filled and (filled[-1] >= len(header) or len(cells) <= max(positions.values())):
                raise ConfigError(
                    f"{name}:{line}: {count(len(cells), 'cell')} under a header of {len(header)}. "
                    f"Give every column, and quote a cell that contains {separator!r}."
                )
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quote runs over several rows")
            if filled and cells != header:
                yield Row(line, {column: cells[index] for column, index in positions.items()})
            line = header_line + reader.line_num
    except csv.Error as error:
        raise ConfigError(
            f"{name}:{line}: {one_line(str(error))}. A cell that starts with a quote must end with "
            "one, and double those inside."
        ) from None


def _find_header(text: str, columns: Sequence[str]) -> tuple[str, int]:
    """Return the separator and the line number that show most of the wanted columns.

    Ties go to the earliest line, and then to the separator that gives the most cells.
    """
    wanted = {_fold_heading(column) for column in columns}

    def fit(candidate: tuple[str, int]) -> tuple[int, int, int]:
        separator, number = candidate
        cells = next(csv.reader([head[number - 1]], delimiter=separator, skipinitialspace=True))
        return len(wanted & {_fold_heading(cell) for cell in cells}), -number, len(cells)

    head = text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS]
    candidates = [(s, n) for n, line in enumerate(head, 1) if line.strip() for s in _SEPARATORS]
    return max(candidates, key=fit, default=(",", 1))
