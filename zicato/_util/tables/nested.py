"""Finds the rows in nested data, which was read from JSON or YAML."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from zicato._util.tables.columns import MISSING, WHOLE_ROW, Record, fold, is_position, lookup
from zicato._util.text import name_some
from zicato.errors import ConfigError, suggest

_ANY_KEY = "*"
_KEYS_SEARCHED = 50
"""An object with more keys than this holds data under them, and not the sections of a file."""
_DEEPEST_SEARCH = 6

Steps = tuple[str | int, ...]
"""The keys and positions that lead from a document to one of its values."""
Keys = tuple[str, ...]
"""A path without positions. It leads into every item of each list on its way."""


class Document(NamedTuple):
    """Holds one top-level value of a file."""

    data: Any
    line_of: Callable[[Steps], int]


def nested_records(
    documents: Iterator[Document],
    name: str,
    columns: Sequence[str],
    at: str | None,
    optional: Sequence[str],
    *,
    are_rows: bool,
) -> Iterator[Record]:
    """Yield the rows at the path `at`, or else at the only place where they have the columns.

    `are_rows` says that the format has one row in each document. So does a second document.
    """
    head = list(islice((one for one in documents if one.data not in (None, {}, [])), 2))
    if not head:
        return
    finder = _RowFinder(columns, optional, are_rows=are_rows or len(head) > 1)
    if at is None:
        keys = finder.locate(head[0], name)
    else:
        keys = tuple(filter(None, at.split(".")))
        if not any(finder.records(head[0], keys)):
            known = (".".join(path) for path in _paths(head[0].data, ()) if path)
            raise ConfigError(f'{name}: no rows at "{at}". {suggest(at, known)}')
    for document in chain(head, documents):
        yield from finder.records(document, keys)


class _RowFinder:
    """Decides what the rows are by looking for the wanted columns. The first is the main one."""

    def __init__(self, columns: Sequence[str], optional: Sequence[str], *, are_rows: bool) -> None:
        self._columns = columns
        self._optional = optional
        self._are_rows = are_rows

    def locate(self, document: Document, name: str) -> Keys:
        """Return the path of the rows. If none has the columns, it is that of the longest list."""
        firsts = {
            keys: next(self.records(document, keys), None) for keys in _paths(document.data, ())
        }
        fitting = [keys for keys, first in firsts.items() if first and self._has_columns(first)]
        outermost = [
            keys for keys in fitting if not any(keys[:n] in fitting for n in range(len(keys)))
        ]
        if len(outermost) > 1:
            paths = name_some([".".join(keys) for keys in outermost])
            raise ConfigError(
                f"{name}: several lists could hold the rows: {paths}. Name one with --rows."
            )
        if outermost or self._are_rows or isinstance(document.data, list):
            return outermost[0] if outermost else ()
        tables = [keys for keys, first in firsts.items() if first and isinstance(first.data, dict)]

        def likelihood(keys: Keys) -> tuple[int, bool]:
            is_list = isinstance(next(_follow(document.data, keys, (), ()))[0], list)
            return sum(1 for _ in self.records(document, keys)), is_list

        return max(tables, key=likelihood, default=())

    def records(self, document: Document, keys: Keys) -> Iterator[Record]:
        """Yield the rows of a document that are at a path."""
        for table, steps, parents in _follow(document.data, keys, (), ()):
            may_be_row = self._are_rows and not keys
            for row, more in self._rows(table, is_likely_row=may_be_row):
                if row not in (None, {}, []):
                    data = row if isinstance(row, dict | list) else [row]
                    yield Record(document.line_of(steps + more), data, parents)

    def _rows(self, table: Any, *, is_likely_row: bool) -> Iterator[tuple[Any, Steps]]:
        """Yield each row of a list or an object, with the steps that lead to it."""
        main = self._columns[0] if self._columns else WHOLE_ROW
        if isinstance(table, list):
            is_row = is_likely_row and (main == WHOLE_ROW or is_position(main.partition(".")[0]))
            yield from [(table, ())] if is_row else ((row, (n,)) for n, row in enumerate(table))
        elif is_likely_row or not isinstance(table, dict):
            yield table, ()
        elif series := self._series(table):
            for values in zip(*series.values(), strict=True):
                yield dict(zip(series, values, strict=True)), ()
        elif lookup(table, main) is not MISSING and not isinstance(lookup(table, main), dict):
            yield table, ()
        elif all(isinstance(row, dict) for row in table.values()):
            yield from ((row, (key,)) for key, row in table.items())
        else:
            yield table, ()

    def _series(self, table: dict[str, Any]) -> dict[str, list[Any]]:
        """Return the values of each column, if the object holds whole columns and not rows."""
        series = {}
        for column in (*self._columns, *self._optional) or table:
            values = lookup(table, column)
            if isinstance(values, dict) and all(map(is_position, values)):  # as pandas writes it
                values = [values[index] for index in sorted(values, key=int)]
            if not isinstance(values, list) or any(isinstance(one, dict) for one in values[:1]):
                return {}
            series[column] = values
        return series if len({len(values) for values in series.values()}) == 1 else {}

    def _has_columns(self, record: Record) -> bool:
        if not self._columns or lookup(record.data, self._columns[0]) is MISSING:
            return False
        return all(record.get(column) is not MISSING for column in self._columns)


def _paths(data: Any, keys: Keys) -> Iterator[Keys]:
    """Yield the path of each object and list. The first item of a list stands for all."""
    if isinstance(data, dict | list):
        yield keys
    while isinstance(data, list):
        data = next(filter(None, data), None)
    if isinstance(data, dict) and len(keys) < _DEEPEST_SEARCH:
        for key, value in islice(data.items(), _KEYS_SEARCHED):
            yield from _paths(value, (*keys, key))


def _follow(
    data: Any, keys: Keys, steps: Steps, parents: tuple[Any, ...]
) -> Iterator[tuple[Any, Steps, tuple[Any, ...]]]:
    """Yield each value at a path, with its steps and the objects that it is nested in."""
    if not keys:
        yield data, steps, parents
    elif isinstance(data, list):
        for position, item in enumerate(data):
            yield from _follow(item, keys, (*steps, position), parents)
    elif isinstance(data, dict):
        for key, value in data.items():
            if keys[0] == _ANY_KEY or fold(key) == fold(keys[0]):
                yield from _follow(value, keys[1:], (*steps, key), (data, *parents))
