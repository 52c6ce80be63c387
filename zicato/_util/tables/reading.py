"""Reads the wanted columns from a file of any supported format, which its name tells."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zicato._util.tables.columns import (
    EMPTY_CELL,
    MISSING,
    REPEATED,
    Record,
    as_text,
    columns_of,
    is_empty,
    listing,
    no_such_column,
)
from zicato._util.tables.grids import delimited_records
from zicato._util.tables.json_documents import json_documents
from zicato._util.tables.nested import nested_records
from zicato._util.text_files import MAX_FILE_BYTES, decode, read_bytes
from zicato.errors import ConfigError

_TO_JSONL = (
    "Convert it with pandas.read_{}(FILE).to_json('rows.jsonl', orient='records', lines=True)."
)
_UNREAD_FORMATS = {
    ".parquet": _TO_JSONL.format("parquet"),
    **dict.fromkeys([".arrow", ".feather"], _TO_JSONL.format("feather")),
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "Save it as .xlsx or as CSV."),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"], "Unpack it first."),
    **dict.fromkeys(
        [".xml", ".html", ".toml", ".pdf", ".docx", ".db", ".sqlite", ".pkl", ".pickle", ".avro"],
        "Export its rows as CSV, JSON, JSONL, YAML or .xlsx.",
    ),
}


class Row(NamedTuple):
    """Holds the wanted cells of one row, by column, and the line on which the row starts."""

    line: int
    cells: dict[str, Any]


def read_rows(
    path: Path,
    name: str,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    at: str | None = None,
) -> list[Row]:
    """Return the named columns of every row in which one of `columns` is not empty.

    `name` is what errors call the file. An `optional` column is None in the rows that lack it, but
    some row must have it. `at` is the path of the rows in nested data, or the name of a sheet.
    """
    rows = []
    first = None
    unseen = dict.fromkeys(optional)
    for record in _records(path, name, columns, optional, at):
        first = first or record
        cells = {column: record.get(column) for column in (*columns, *optional)}
        for column, cell in cells.items():
            if cell is REPEATED:
                raise ConfigError(
                    f'{name}:{record.line}: two columns are named "{column}". Rename one.'
                )
            if cell is not MISSING:
                unseen.pop(column, None)
            elif column in columns:
                raise no_such_column(name, column, record, line=record.line)
            else:
                cells[column] = None
        if not all(is_empty(cells[column]) for column in columns):
            rows.append(Row(record.line, cells))
    if first and unseen:
        raise no_such_column(name, next(iter(unseen)), first, line=first.line)
    return rows


def cell_text(row: Row, column: str, name: str) -> str:
    """Return a cell as text, or raise `ConfigError` if it is empty or nested."""
    try:
        if text := as_text(row.cells[column]).strip():
            return text
        raise ValueError(EMPTY_CELL)
    except ValueError as problem:
        raise ConfigError(f'{name}:{row.line}: "{column}" {problem}') from None


def list_columns(path: Path, name: str, *, at: str | None = None) -> list[str]:
    """Return lines that show the columns of a file's first row."""
    first = next(_records(path, name, (), (), at), None)
    return listing(first) if first else [f"{name}: has no rows."]


def first_row_columns(path: Path, name: str, main: str, *, at: str | None = None) -> list[str]:
    """Return the columns of the first row that has the column `main`."""
    first = next(_records(path, name, [main], (), at), None)
    return list(columns_of(first)) if first else []


def _records(
    path: Path, name: str, columns: Sequence[str], optional: Sequence[str], at: str | None
) -> Iterator[Record]:
    is_packed = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if is_packed else path).suffix.lower()
    if suffix in _UNREAD_FORMATS:
        raise ConfigError(f"{name}: zicato does not read {suffix} files. {_UNREAD_FORMATS[suffix]}")
    if suffix in (".xlsx", ".xlsm"):
        from zicato._util.tables.workbooks import workbook_records  # Few files need its library.

        return workbook_records(_content(path, name), name, [*columns, *optional], at)
    text = decode(_content(path, name), name)
    if not text or text.isspace():
        raise ConfigError(f"{name}: the file is empty.")
    if text.startswith("version https://git-lfs"):
        raise ConfigError(f"{name}: only points to a file in Git LFS. Run `git lfs pull`.")
    if suffix in (".yaml", ".yml"):
        from zicato._util.tables.yaml_documents import yaml_documents  # PyYAML is slow to import.

        documents = yaml_documents(text, name)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        documents = json_documents(text, name)
    elif text.lstrip().startswith(('{"', "{\n", "[{", "[\n")):
        raise ConfigError(f"{name}: looks like JSON. End its name with .json or .jsonl.")
    elif at is not None:
        raise ConfigError(f"{name}: has only one list of rows. Leave out --rows.")
    else:
        return delimited_records(text, name, [*columns, *optional])
    return nested_records(
        documents, name, columns, at, optional, are_rows=suffix in (".jsonl", ".ndjson")
    )


def _content(path: Path, name: str) -> bytes:
    """Return the bytes of a file, unpacked if its name ends with .gz."""
    if path.suffix.lower() != ".gz":
        return read_bytes(path, name)
    try:
        with gzip.open(path) as packed:
            data = packed.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"{name}: cannot be unpacked: {error}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(
            f"{name}: unpacks to more than the limit of {MAX_FILE_BYTES // 2**20} MB."
        )
    return data
