"""Reads the rows of an Excel workbook."""

from __future__ import annotations

import datetime
import functools
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from zicato._util.tables.columns import Record, fold
from zicato._util.tables.grids import HEADER_WITHIN_ROWS, find_header, grid_records
from zicato._util.text import name_some, one_line
from zicato._util.text_files import MAX_FILE_BYTES
from zicato.errors import ConfigError, suggest

MAX_UNPACKED_BYTES = 2 * MAX_FILE_BYTES
"""A workbook's XML is about twice as long as the same rows in JSON."""
MAX_CELLS = 5_000_000
"""The library keeps every cell up to the last filled row and column, empty or not."""
_FILLED_CELL = re.compile(rb'<(?:\w++:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*+(?<!/)>')


def workbook_records(
    data: bytes, name: str, columns: Sequence[str], sheet: str | None
) -> Iterator[Record]:
    """Yield the rows of the named sheet, or else of the only one that has the columns."""
    try:
        _check_size(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible
        ]
        if sheet is not None:
            names = [one for one in book.sheet_names if fold(one) == fold(sheet)]
            if not names:
                raise ConfigError(f'{name}: no sheet "{sheet}". {suggest(sheet, book.sheet_names)}')
        sheets = [found for found in map(book.get_sheet_by_name, names) if found.height]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ConfigError(
            f"{name}: not a readable Excel workbook: {one_line(str(error))}. Save it again as "
            ".xlsx, without a password."
        ) from None
    if not sheets:
        raise ConfigError(f"{name}: the file is empty.")
    headers = [find_header(list(islice(_rows(s), HEADER_WITHIN_ROWS)), columns) for s in sheets]
    most = max(found for _, found in headers)
    best = [(s, top) for s, (top, found) in zip(sheets, headers, strict=True) if found == most]
    if len(best) > 1:
        raise ConfigError(
            f"{name}: several sheets could hold the rows: {name_some([s.name for s, _ in best])}. "
            "Name one with --rows."
        )
    chosen, top = best[0]
    return grid_records(islice(enumerate(_rows(chosen), 1), top, None), name, columns)


def _check_size(data: bytes, name: str) -> None:
    """Raise `ConfigError` if reading the workbook would take too much memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise ConfigError(f"{name}: unpacks to more than the limit of {limit} MB.")
        for part in parts:
            last_row, letters = 0, {b"A"}
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                letters.add(cell[1])
                last_row = max(last_row, int(cell[2]))
            last = max(letters, key=_column_number)
            if last_row * _column_number(last) > MAX_CELLS:
                raise ConfigError(
                    f"{name}: a sheet reaches to column {last.decode()} and row {last_row}, which "
                    f"is more than the limit of {MAX_CELLS:,} cells. Delete the stray cells."
                )


def _column_number(letters: bytes) -> int:
    return functools.reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """Yield each row from the first, without the empty columns on the left."""
    return ([_as_text(cell) for cell in row] for row in sheet.iter_rows())


def _as_text(cell: object) -> str:
    """Return a cell as Excel shows it without a format of its own. A date is written as in ISO."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell).replace("\r\n", "\n")
