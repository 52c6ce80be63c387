"""Sends the steps of a trace out of the harness's process. It must stay quick to import."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping
from itertools import islice
from typing import Any

from zicato._util import clock
from zicato._util.text import shorten
from zicato.isolation.wire import Message

LONGEST_TEXT = 1_000_000
"""Graders see this many characters of one text. More would only fill the memory."""
MOST_ITEMS = 10_000
DEEPEST = 20
"""These two bound a value that is very large, or that contains itself."""
FROM_CONTEXT = "ctx.tool_call"
"""The `source` of a tool call that the harness has reported itself."""


def step_message(key: str, **fields: Any) -> Message:
    """Return the message that reports a step, or adds to the step that has this key.

    `fields` are those of `Step`, but with `started` (by `clock.now`) and `seconds` for its times.
    A field that is None leaves what is known as it is. Without `started`, a step is taken to begin
    when it is first reported.
    """
    known = {"sent_at": clock.now()}
    for name, value in fields.items():
        if value is not None:
            known[name] = as_data(value)
    return {"type": "step", "key": key, "step": known}


def as_data(value: object) -> Any:
    """Return any value as JSON data of bounded size. What has no such form becomes its text."""
    return _convert(value, 0, [MOST_ITEMS])


def _convert(value: Any, depth: int, items_left: list[int]) -> Any:
    """Convert a value for `as_data`. `items_left` holds one number, which all its parts share."""
    items_left[0] -= 1
    kind = type(value)
    if kind is str and len(value) <= LONGEST_TEXT and value.isascii():
        return value
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value
    if kind is float and math.isfinite(value):
        return value
    if isinstance(value, str):
        return shorten(str.__str__(value), LONGEST_TEXT).encode(errors="replace").decode()
    if depth > DEEPEST or items_left[0] < 0:
        return "..."
    depth += 1
    if isinstance(value, (list, tuple)):
        return [_convert(item, depth, items_left) for item in value[: items_left[0]]]
    if kind is dict or isinstance(value, Mapping):
        return {
            _convert(str(name), 0, items_left): _convert(item, depth, items_left)
            for name, item in islice(value.items(), items_left[0])
        }
    return _convert(_simpler(value), depth, items_left)


def parsed_json(value: object) -> object:
    """Return the object or the list that `value` is the JSON text of, or else `value` itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _simpler(value: Any) -> Any:
    """Return the data of a pydantic model, a dataclass, an enum, a set or an array, or a text."""
    try:
        dataclasses = sys.modules.get("dataclasses")
        if isinstance(value, type):
            return str(value)
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        if dataclasses and dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, sys.modules["enum"].Enum):
            return value.value
        if type(value).__module__ in ("decimal", "fractions"):  # Amounts of money often are.
            return int(value) if value == int(value) else float(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value.tolist() if hasattr(value, "tolist") else str(value)
    except Exception:  # Recording a call must not make the run fail.
        return f"<{type(value).__name__}>"
