"""Reads a YAML file as documents that know the line of each of their values.

They are built from the parser's events. PyYAML's own loaders would turn `no` into false and 012
into 10, and need several times the memory.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from zicato._util.strict_json import MAX_NESTING, TOO_DEEP
from zicato._util.tables.columns import Unquoted, object_from
from zicato._util.tables.nested import Document, Steps
from zicato._util.text import one_line
from zicato._util.text_files import MAX_FILE_BYTES
from zicato.errors import ConfigError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_UNQUOTED = re.compile(
    r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|[Tt]rue|TRUE|[Ff]alse|FALSE"
)
_CAUSES = {"\t": "indent with spaces, not tabs", "`": "a Markdown fence is no part of it"}
"""For the first character of a bad line, a cause that the parser's message does not name."""
_MERGE_KEY = "<<"
_SMALLEST_VALUE = 8
"""The characters that any value counts as, so that empty lists cannot be repeated for free."""


def yaml_documents(text: str, name: str) -> Iterator[Document]:
    """Yield each document of a file."""
    builder = _Builder(yaml.parse(text, _LOADER), name)
    try:
        for event in builder.events:
            if isinstance(event, yaml.NodeEvent):
                data = builder.build(event, 0)
                yield Document(data, functools.partial(builder.line_of, data, _line(event)))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = "".join(text.split("\n", line)[line - 1 : line]).lstrip(" ")[:1]
        cause = _CAUSES.get(start, error.problem)
        raise ConfigError(f"{name}:{line}: not valid YAML: {cause}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{name}: not valid YAML: {one_line(str(error))}.") from None


class _Builder:
    """Builds data from events. An alias shares the data of its anchor."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events = events
        self._name = name
        self._lines: dict[int, int] = {}
        """The line of each object and list, by its `id`."""
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """The data of each anchor, its size, and how deep it is."""
        self._size = 0
        self._repeated_size = 0
        self._deepest = 0

    def line_of(self, data: Any, line: int, steps: Steps) -> int:
        for step in steps:
            data = data[step]
            line = self._lines.get(id(data), line) if isinstance(data, dict | list) else line
        return line

    def build(self, event: Any, depth: int) -> Any:
        """Return the value that starts with `event`."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        size_before = self._size
        if event.anchor:
            deepest_before, self._deepest = self._deepest, depth
        self._size += _SMALLEST_VALUE
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            data = _scalar(event)
        else:
            data = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (data, self._size - size_before, self._deepest - depth)
            self._deepest = max(self._deepest, deepest_before)
        return data

    def _collection(self, start: Any, depth: int) -> Any:
        self._reach(depth, start)
        items = []
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            items.append(self.build(event, depth))
        data = items if isinstance(start, yaml.SequenceStartEvent) else self._mapping(items, start)
        self._lines[id(data)] = _line(start)
        return data

    def _mapping(self, items: list[Any], start: Any) -> dict[str, Any]:
        if any(isinstance(key, dict | list) for key in items[::2]):
            raise self._error(start, 'a key is not text. Put text that starts with "{" in quotes')
        own = object_from(
            [(str(key), item) for key, item in zip(items[::2], items[1::2], strict=True)]
        )
        bases = own.pop(_MERGE_KEY, [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self._error(start, f'"{_MERGE_KEY}" must name a mapping')
            own = base | own
        return own

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f'"*{event.anchor}" has no anchor above it. Put text in quotes'
            )
        data, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._size += size
        self._repeated_size += size
        if self._repeated_size > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES // 2**20
            raise self._error(event, f"its aliases unpack to more than the limit of {limit} MB")
        return data

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            raise self._error(event, TOO_DEEP)

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self._name}:{_line(event)}: {problem}.")


def _scalar(event: Any) -> str | None:
    text: str = event.value
    if event.style or event.tag:
        return text
    return None if text in _NULLS else Unquoted(text) if _UNQUOTED.fullmatch(text) else text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
