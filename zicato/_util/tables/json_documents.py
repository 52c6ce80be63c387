"""Reads a JSON or JSONL file as documents that know the line of each of their values."""

from __future__ import annotations

import functools
import json
import re
from bisect import bisect_left
from collections.abc import Iterator

from zicato._util.strict_json import MAX_NESTING, TOO_DEEP, is_too_deep, json_problem
from zicato._util.tables.columns import DECODER
from zicato._util.tables.nested import Document, Steps
from zicato.errors import ConfigError

_GAP = re.compile(r"[\s,:]*+")
_SKIPPER = json.JSONDecoder(object_pairs_hook=lambda pairs: None, parse_int=len, parse_float=len)
"""Finds where a value ends, and keeps little of it in memory."""


def json_documents(text: str, name: str) -> Iterator[Document]:
    """Yield each top-level value. Commas between them are allowed."""
    lines = _Lines(text)
    start = _after_gap(text, 0)
    while start < len(text):
        try:
            data, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_cut = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
            problem = "the JSON is never closed, so the file may have been cut off."
            raise ConfigError(
                f"{name}:{error.lineno}: {problem if is_cut else json_problem(error)}"
            ) from None
        except RecursionError:
            raise ConfigError(f"{name}:{lines.of(start, ())}: {TOO_DEEP}.") from None
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > MAX_NESTING and is_too_deep(data):
            raise ConfigError(f"{name}:{lines.of(start, ())}: {TOO_DEEP}.")
        yield Document(data, functools.partial(lines.of, start))
        start = _after_gap(text, end)


class _Lines:
    """Finds the line on which a value of valid JSON starts."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._breaks = [found.start() for found in re.finditer("\n", text)]
        self._children = functools.lru_cache(MAX_NESTING)(self._find_children)

    def of(self, start: int, steps: Steps) -> int:
        """Return the line of the value that `steps` lead to from the one at `start`."""
        for step in steps:
            start = self._children(start)[step]
        return bisect_left(self._breaks, start) + 1

    def _find_children(self, start: int) -> dict[str | int, int]:
        """Return where each value of the object or list at `start` begins."""
        text = self._text
        children: dict[str | int, int] = {}
        position = _after_gap(text, start + 1)
        while text[position] not in "]}":
            key = len(children)
            if text[start] == "{":
                key, position = _SKIPPER.raw_decode(text, position)
                position = _after_gap(text, position)
            children[key] = position
            position = _after_gap(text, _SKIPPER.raw_decode(text, position)[1])
        return children


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
