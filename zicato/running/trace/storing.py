"""Redacts and shortens a trace, once the graders have seen it whole."""

from __future__ import annotations

import json
from typing import Any

from zicato._util.redaction import Redactor
from zicato._util.secrets import without_secret_fields
from zicato._util.text import shorten
from zicato.running.record import RunRecord, Step

MAX_STEPS = 500
MAX_VALUE_CHARACTERS = 4_000
MAX_TRACE_CHARACTERS = 60_000
"""These three keep the traces of a long search to a size that can be stored and searched."""
NO_ROOM = "[left out, since the trace is too long]"
_ERROR_WITHOUT_CONTENT = "failed"


def fit_trace(record: RunRecord, redact: Redactor, *, keep_content: bool) -> None:
    """Make a record's trace fit to be stored. Without `keep_content`, it loses all its texts."""
    steps = record.trace
    if all(step.kind == "turn" for step in steps):
        return
    seen_by_graders = [(call.name, call.arguments) for call in record.tool_calls]
    if (excess := len(steps) - MAX_STEPS) > 0:  # How a run began and how it ended say the most.
        record.steps_left_out += excess
        del steps[MAX_STEPS // 2 : MAX_STEPS // 2 + excess]
    for step in steps:
        step.name = redact.shortened(step.name, 200)
    if keep_content:
        _fit_content(steps, redact)
    else:
        for step in steps:
            step.input = step.output = None
            step.error = None if step.error is None else _ERROR_WITHOUT_CONTENT
    stored = [(call.name, call.arguments) for call in record.tool_calls]
    record.has_whole_tool_calls &= stored == seen_by_graders


def _fit_content(steps: list[Step], redact: Redactor) -> None:
    """Share the room among the texts. What tools were given comes first, and prompts last."""
    tools = [step for step in steps if step.kind == "tool_call"]
    models = [step for step in steps if step.kind == "model_call"]
    room = MAX_TRACE_CHARACTERS
    for group, field in [
        (tools, "input"),
        (steps, "error"),
        (tools, "output"),
        (models, "output"),
        (models, "input"),
    ]:
        for step in group:
            if (value := getattr(step, field)) is not None:
                value = _fit_value(value, redact) if room > 0 else NO_ROOM
                room -= len(str(value))
                setattr(step, field, value)


def _fit_value(value: Any, redact: Redactor) -> Any:
    """Return a value redacted. One that is too long becomes a shortened text."""
    if not isinstance(value, str):
        value = _redacted(without_secret_fields(value), redact)
        if len(text := json.dumps(value, ensure_ascii=False)) <= MAX_VALUE_CHARACTERS:
            return value
        return shorten(text, MAX_VALUE_CHARACTERS)
    return redact.shortened(value, MAX_VALUE_CHARACTERS)


def _redacted(value: Any, redact: Redactor) -> Any:
    """Return JSON data redacted, its keys too."""
    if isinstance(value, str):
        return redact.shortened(value, MAX_VALUE_CHARACTERS)
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    if not isinstance(value, dict):
        return value
    return {redact(key): _redacted(item, redact) for key, item in value.items()}
