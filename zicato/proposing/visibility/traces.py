"""Decides what a proposer may read of a train run, and groups failures by their cause."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from zicato.contract.tool_calls import ToolCallsKind
from zicato.proposing.visibility.quotes import Quotes
from zicato.running.record import RunRecord, Step
from zicato.running.trace.text import trace_rows

WITHHELD = "[withheld]"
"""Replaces a text that quotes a secret."""
OUTLINE_VALUE_CHARACTERS = 160
"""The limit for one value in an outline. It shows a wrong argument, and costs few tokens."""


def censored(record: RunRecord, secret: Quotes, *, keep_content: bool) -> RunRecord:
    """Return a copy of a run without the replies and the values of calls that quote a secret.

    A value goes as a whole, since a retrieved entry has its answer beside it. Without
    `keep_content`, calls keep only their names, even if the run was stored with more.
    """

    def hide(value: Any, prefix: str = "") -> Any:
        if value is None:
            return None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return WITHHELD if secret.in_text(f"{prefix} {text}") else value

    def censor(step: Step) -> Step:
        values: dict[str, Any] = {"input": None, "output": None, "error": step.error and "failed"}
        if keep_content:
            # With the tool's name before them, the arguments read like an expected call.
            values = {
                "input": hide(step.input, step.name),
                "output": hide(step.output),
                "error": hide(step.error),
            }
        return step.model_copy(update={**values, "name": hide(step.name)})

    transcript = [
        message if message["role"] == "user" else {**message, "content": hide(message["content"])}
        for message in record.transcript
    ]
    trace = [step if step.kind == "turn" else censor(step) for step in record.trace]
    return record.model_copy(update={"transcript": transcript, "trace": trace})


def outline(record: RunRecord) -> list[str]:
    """Return a short line for each step between a run's first message and its last reply.

    It leaves out what a model was sent, which mostly repeats the mutation points, and a model's
    answer that the harness only passed on.
    """
    replies = {m["content"].strip() for m in record.transcript if m["role"] == "assistant"}

    def adds_something(step: Step) -> bool:
        is_reply = isinstance(step.output, str) and step.output.strip() in replies
        has_news = step.error is not None or not (step.output is None or is_reply)
        return step.kind != "model_call" or has_news

    bare = {"input": None, "input_tokens": None, "output_tokens": None}
    steps = [
        step.model_copy(update=bare) if step.kind == "model_call" else step
        for step in filter(adds_something, record.trace)
    ]
    brief = record.model_copy(update={"trace": steps, "steps_left_out": 0})
    limit = OUTLINE_VALUE_CHARACTERS
    rows = list(trace_rows(brief, limit=limit, message_limit=limit, times=False))[1:]
    if rows and rows[-1][0] == "assistant":
        rows.pop()
    # The first line on a model call has only the model's name.
    texts = ((label, text.partition("\n")[2] if label == "model" else text) for label, text in rows)
    return [
        f"{label}{' ' if label == 'model' else ': '}{' '.join(text.split())}"
        for label, text in texts
    ]


def cause(record: RunRecord) -> Hashable:
    """Return a value that is equal for runs which went wrong in the same way."""
    exception = record.error.rpartition("\n")[2].partition(":")[0]
    missed = tuple(
        # For tool calls, the first line says what was wrong, and names nothing but tools.
        (check.kind, check.detail.partition("\n")[0] if check.kind == ToolCallsKind.name else "")
        for check in record.checks
        if check.score != 1
    )
    tools = frozenset((call.name, call.error is None) for call in record.tool_calls)
    judges = frozenset(violation.judge for violation in record.violations)
    return record.status, exception, missed, tools, judges
