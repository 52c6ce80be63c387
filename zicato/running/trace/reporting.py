"""Sends the steps of a trace out of the harness's process. It must stay quick to import."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping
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
    known = {name: as_data(value) for name, value in fields.items() if value is not None}
    return {"type": "step", "key": key, "step": known | {"sent_at": clock.now()}}


def as_data(value: object) -> Any:
    """Return any value as JSON data of bounded size. What has no such form becomes its text."""
    items_left = MOST_ITEMS

    def convert(value: Any, depth: int) -> Any:
        nonlocal items_left
        items_left -= 1
        if value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, str):
            return shorten(str.__str__(value), LONGEST_TEXT).encode(errors="replace").decode()
        if depth > DEEPEST or items_left < 0:
            return "..."
        if isinstance(value, Mapping):
            pairs = zip(range(items_left), value.items(), strict=False)
            return {convert(str(k), 0): convert(item, depth + 1) for _, (k, item) in pairs}
        if isinstance(value, list | tuple):
            return [convert(item, depth + 1) for item in value[:items_left]]
        return convert(_simpler(value), depth + 1)

    return convert(value, 0)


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
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value.tolist() if hasattr(value, "tolist") else str(value)
    except Exception:  # Recording a call must not make the run fail.
        return f"<{type(value).__name__}>"
