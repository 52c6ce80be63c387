"""Redacts and shortens a trace, once the graders have seen it whole."""

from __future__ import annotations

from typing import Any

from zicato._util.redaction import Redactor
from zicato._util.secrets import without_secret_fields
from zicato._util.text import json_text, shorten
from zicato.running.record import RunRecord, Step

MAX_STEPS = 500
MAX_VALUE_CHARACTERS = 4_000
MAX_TRACE_CHARACTERS = 60_000
"""These three keep the traces of a long search to a size that can be stored and searched."""
NO_ROOM = "[left out, since the trace is too long]"
_ERROR_WITHOUT_CONTENT = "failed"
_LONGEST_NAME = 200


def fit_trace(record: RunRecord, redact: Redactor, *, keep_content: bool) -> None:
    """Make a record's trace fit to be stored. Without `keep_content`, it loses all its texts."""
    steps = record.trace
    if all(step.kind == "turn" for step in steps):
        return
    if keep_content and _is_fit(steps, redact):
        return
    seen_by_graders = record.tool_calls
    if (excess := len(steps) - MAX_STEPS) > 0:  # How a run began and how it ended say the most.
        record.steps_left_out += excess
        del steps[MAX_STEPS // 2 : MAX_STEPS // 2 + excess]
    for step in steps:
        step.name = redact.shortened(step.name, _LONGEST_NAME)
    if keep_content:
        _fit_content(steps, redact)
    else:
        for step in steps:
            step.input = step.output = None
            step.error = None if step.error is None else _ERROR_WITHOUT_CONTENT
    if record.tool_calls != seen_by_graders:
        before, after = (
            [(call.name, call.arguments) for call in calls]
            for calls in (seen_by_graders, record.tool_calls)
        )
        if not keep_content:
            record.lost_from_calls = "content"
        elif record.lost_from_calls in ("", "results"):
            record.lost_from_calls = "results" if before == after else "arguments"


def _is_fit(steps: list[Step], redact: Redactor) -> bool:
    """Return whether a trace can be stored as it is. Most can, and one scan of it shows that."""
    values = [v for step in steps for v in (step.input, step.output, step.error) if v is not None]
    sizes = [len(json_text(value)) for value in values]
    if (
        len(steps) > MAX_STEPS
        or sum(sizes) > MAX_TRACE_CHARACTERS
        or max(sizes, default=0) > MAX_VALUE_CHARACTERS
        or max(len(step.name) for step in steps) > _LONGEST_NAME
    ):
        return False
    texts = {step.name for step in steps}
    keys: dict[str, bool] = {}
    for value in values:  # It grows, so that this visits all that is nested.
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            keys |= dict.fromkeys(value, True)
            values += value.values()
    text = "\n".join([*texts, *keys])
    return without_secret_fields([keys, text]) == [keys, text] and redact(text) == text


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
    value = without_secret_fields(value)
    if not isinstance(value, str):
        value = _redacted(value, redact)
        if len(text := json_text(value)) <= MAX_VALUE_CHARACTERS:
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
