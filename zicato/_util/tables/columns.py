"""Finds a column in a row, which may be nested, and converts the value that it holds.

A row is JSON data, except that numbers are kept as they were typed: 1e5 and 1.10 are not 100000.0
and 1.1.
"""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from zicato._util.text import one_line
from zicato.errors import ConfigError, suggest

MISSING: Any = object()
REPEATED: Any = object()
"""Stands for the value of a key that is given twice. Only using that key is an error."""
WHOLE_ROW = "."
EMPTY_CELL = "is empty. Fill it, or drop the row."
"""Follows the name of a column in an error."""
_COLUMNS_LISTED = 30
_DEEPEST_LISTED = 3


class Unquoted(str):
    """Holds a number, `true` or `false` as it was typed."""

    __slots__ = ()


class Record(NamedTuple):
    """Holds one row, and the line on which it starts."""

    line: int
    data: Any
    parents: tuple[Any, ...] = ()
    """The objects that the row is nested in, innermost first. Their keys are columns too."""

    def get(self, column: str) -> Any:
        """Return the value of a column, or `MISSING`."""
        found = lookup(self.data, column)
        for parent in self.parents:
            if found is MISSING:
                found = lookup(parent, column)
        return found


def object_from(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict, with `REPEATED` for a key that comes twice."""
    if len(result := dict(pairs)) < len(pairs):
        result = {}
        for key, value in pairs:
            result[key] = REPEATED if key in result else value
    return result


DECODER = json.JSONDecoder(
    parse_float=Unquoted,
    parse_int=Unquoted,
    parse_constant=lambda name: None if name == "NaN" else name,  # pandas writes NaN for "empty".
    object_pairs_hook=object_from,
)


@functools.lru_cache(4096)
def fold(heading: str) -> str:
    """Return a heading in a form that ignores case, and treats spaces, `_` and `-` alike."""
    return re.sub(r"[\s_-]+", " ", heading).strip().casefold()


def is_position(column: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,9}", column) is not None


@functools.cache
def splits(path: str) -> list[tuple[str, str]]:
    """Return each way to read a path as a key and a rest. A key may have dots of its own."""
    parts = path.split(".")
    return [(".".join(parts[:n]), ".".join(parts[n:])) for n in range(len(parts), 0, -1)]


def lookup(data: Any, path: str) -> Any:
    """Return the value at a dotted path, or `MISSING`.

    A key applied to a list gives the list of its items' values. Text that holds JSON is opened.
    """
    if path == WHOLE_ROW or data is REPEATED:
        return data
    for key, rest in splits(path):
        if (child := _child(data, key)) is not MISSING:
            return lookup(child, rest) if rest else child
    if isinstance(data, list) and not is_position(path.partition(".")[0]):
        values = [lookup(item, path) for item in data]
        return MISSING if MISSING in values else values
    inner = opened(data)
    return MISSING if inner is data else lookup(inner, path)


def _child(data: Any, key: str) -> Any:
    if isinstance(data, dict):
        if key in data:
            return data[key]
        found = [value for name, value in data.items() if fold(name) == fold(key)]
        return REPEATED if len(found) > 1 else next(iter(found), MISSING)
    if isinstance(data, list) and is_position(key) and -len(data) <= int(key) < len(data):
        return data[int(key)]
    return MISSING


def opened(data: Any) -> Any:
    """Return the object or list in a text that is JSON, and anything else as it is."""
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        try:
            return DECODER.decode(data)
        except (ValueError, RecursionError):
            pass
    return data


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value is MISSING or value == []


def as_text(value: Any) -> str:
    """Return the text of a cell, or raise `ValueError` with a phrase that follows its name."""
    if isinstance(value, dict | list):
        inner = next((path for path, _ in _leaves(value, "", 1)), "")
        advice = inner and f' To take a part of it, add its key or position, such as "{inner}".'
        raise ValueError(f"must be text, not nested data.{advice}")
    data = value if isinstance(value, str) else as_json(value)
    text = data if isinstance(data, str) else "" if data is None else json.dumps(data)
    if not text.isascii() and re.search(r"[\ud800-\udfff]", text):
        raise ValueError("has a \\u escape that is half of a character. Write the whole one.")
    return str(text)


def as_json(value: Any) -> Any:
    """Return a cell as plain JSON data, or raise `ValueError` as `as_text` does."""
    if isinstance(value, dict):
        return {as_text(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    if value is REPEATED:
        raise ValueError("has a key that is given twice. Remove one.")
    if isinstance(value, Unquoted):
        is_too_large = value[-1].isdigit() and not math.isfinite(float(value))
        return str(value) if is_too_large else json.loads(value.lower())
    return as_text(value) if isinstance(value, str) else None if value is MISSING else value


def columns_of(record: Record) -> dict[str, str]:
    """Return the first columns of a row, each with a sample of its value."""
    own = _leaves(record.data, "", _DEEPEST_LISTED)
    shared = (
        (f".{key}", value)
        for parent in record.parents
        if isinstance(parent, dict)
        for key, value in parent.items()
        if isinstance(value, str)
    )
    first = islice((pair for pairs in (own, shared) for pair in pairs), _COLUMNS_LISTED)
    return {one_line(path[1:], 80): _sample(value) for path, value in first}


def listing(record: Record) -> list[str]:
    """Return lines that show the columns of a row."""
    columns = columns_of(record)
    width = max(map(len, columns), default=0)
    rows = (f"    {name:<{width}}  {sample}".rstrip() for name, sample in columns.items())
    return [f"  The columns, with their values on line {record.line}:", *rows] if columns else []


def no_such_column(name: str, column: str, record: Record, *, line: int) -> ConfigError:
    """Return the error for a column that the row on `line` lacks."""
    advice = suggest(column, columns_of(record))
    advice = advice if advice.startswith("Did") else ""
    return ConfigError(f'{name}:{line}: no column "{column}". {advice}'.strip(), *listing(record))


def _leaves(data: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the path and the value of each part of a row. Only the row itself may be a list."""
    data = opened(data) if path and isinstance(opened(data), dict) else data
    if isinstance(data, dict) and data and depth:
        for key, value in data.items():
            yield from _leaves(value, f"{path}.{key}", depth - 1)
    elif isinstance(data, list) and not path:
        for position, value in enumerate(data):
            yield from _leaves(value, f".{position}", depth - 1)
    elif path:
        yield path, data


def _sample(value: Any) -> str:
    try:
        data = value if isinstance(value, str) else json.dumps(as_json(value), ensure_ascii=False)
    except ValueError:
        return "?"
    return one_line(data, 60)
