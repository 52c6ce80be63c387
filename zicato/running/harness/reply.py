"""Turns what a harness returns into the text that is graded."""

from __future__ import annotations

import enum
import json
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping, Set, ValuesView
from typing import Any


def as_text(reply: object) -> str:
    """Return a reply that is text as it is, and any other as JSON. Raises `TypeError`."""
    if isinstance(reply, enum.Enum | bytes | bytearray):
        return as_text(_as_json_data(reply))
    if isinstance(reply, str):
        return reply

    def convert(value: Any) -> Any:
        data = _as_json_data(value)
        if data is not value:
            return data
        # A date or a path has a text of its own. Any other object has only Python's repr.
        if value is reply and type(value).__str__ is object.__str__:
            raise TypeError(
                f"the harness returned a {type(value).__name__}, which is neither text nor JSON "
                "data. Return the text of the reply."
            )
        return str(value)

    return json.dumps(reply, ensure_ascii=False, default=convert)


def _as_json_data(value: Any) -> Any:
    """Return the data that a value holds, or the value itself if it is of no known type."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        return value.decode()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    dataclasses = sys.modules.get("dataclasses")  # no dataclass exists before it is imported
    if dataclasses and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):  # Their order changes from process to process.
        return sorted(value, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x)))
    if isinstance(value, Set | ValuesView | deque | range):
        return list(value)
    if isinstance(value, Iterator | AsyncIterator):
        raise TypeError(
            "the harness returned a generator or an iterator. Join the stream, and return its text."
        )
    return value
