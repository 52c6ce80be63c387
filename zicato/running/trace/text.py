"""Writes a trace as lines of text, for people and for proposers."""

from __future__ import annotations

from collections.abc import Iterator

from zicato._util.text import count, json_text, shorten
from zicato.contract.kinds.tool_calls import format_call
from zicato.running.record import RunRecord, Step
from zicato.running.trace.storing import MAX_STEPS


def trace_rows(
    record: RunRecord, *, limit: int, message_limit: int, times: bool = True
) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each message and each call, in the order in which they came.

    `limit` is the most characters of one value of a call. Without `times`, equal runs give equal
    text.
    """
    turn = 0
    for position, message in enumerate(record.transcript):
        is_given = position in record.given
        text = shorten(message["content"], message_limit)
        yield message["role"], f"(given) {text}" if is_given else text
        if message["role"] == "user" and not is_given:
            yield from call_rows(record, limit=limit, times=times, turn=turn)
            turn += 1


def call_rows(
    record: RunRecord, *, limit: int, times: bool = True, turn: int | None = None
) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each model call and each tool call, of one turn or of all."""
    for index, step in enumerate(record.trace):
        if turn not in (None, step.turn):
            continue
        if record.steps_left_out and index == MAX_STEPS // 2:
            yield "...", f"{count(record.steps_left_out, 'step')} left out"
        if step.kind == "tool_call":
            yield "tool", _tool_call(step, limit) + _time(step, times)
        elif step.kind == "model_call":
            yield "model", _model_call(step, limit, _time(step, times))


def _tool_call(step: Step, limit: int) -> str:
    call = shorten(format_call(step.name, step.input), limit)
    if step.error is not None:
        return f"{call} failed: {shorten(step.error, limit)}"
    return call if step.output is None else f"{call} -> {shorten(json_text(step.output), limit)}"


def _model_call(step: Step, limit: int, time: str) -> str:
    """Return a line on the call, and a line each for what was sent, what came back and an error."""
    tokens = ""
    if step.input_tokens or step.output_tokens:
        tokens = f", {step.input_tokens or 0:,} tokens in and {step.output_tokens or 0:,} out"
    lines = [f"{step.name or 'a model'}{tokens}{time}"]
    for label, value in {"sent": step.input, "got": step.output, "failed": step.error}.items():
        if value is not None:
            lines.append(f"{label}: {shorten(json_text(value), limit)}")
    return "\n".join(lines)


def _time(step: Step, is_shown: bool) -> str:
    if not is_shown or step.duration_ms is None:
        return ""
    return f" [{step.duration_ms:,.0f} ms]"
