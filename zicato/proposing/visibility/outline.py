"""Outlines the trace of a failed run, and groups failures by their cause."""

from __future__ import annotations

from collections.abc import Hashable

from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.running.record import RunRecord, Step
from zicato.running.trace.text import trace_rows

OUTLINE_VALUE_CHARACTERS = 160
"""The limit for one value in an outline. It shows a wrong argument, and costs few tokens."""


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
        (check.kind, check.detail.partition("\n")[0] if check.kind == TOOL_CALLS else "")
        for check in record.checks
        if check.score != 1
    )
    tools = frozenset((call.name, call.error is None) for call in record.tool_calls)
    judges = frozenset(violation.judge for violation in record.violations)
    return record.status, exception, missed, tools, judges
