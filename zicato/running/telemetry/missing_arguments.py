"""Warns if an entry checks the arguments of a tool, and the run did not record them."""

from __future__ import annotations

from zicato.contract.board import Entry
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.running.record import RunRecord
from zicato.running.telemetry.opting_in import CAPTURE_VARIABLE

_WARNING = (
    "an entry checks a tool's arguments, but they were not recorded, so that check says nothing "
    f"about the agent. Set {CAPTURE_VARIABLE}=SPAN_ONLY, which also sends prompts and arguments to "
    "your own OpenTelemetry exporter, or pass the arguments to ctx.tool_call."
)


def warn_if_arguments_are_missing(entry: Entry, record: RunRecord) -> None:
    """Add the warning to a record whose trace has not been shortened yet."""
    lacking = {
        step.name for step in record.trace if step.kind == "tool_call" and step.input is None
    }
    if lacking and any(
        call["arguments"] and call["name"] in lacking
        for expectation in entry.expectations
        if expectation.kind == TOOL_CALLS
        for call in expectation.spec["calls"]
    ):
        record.warnings.append(_WARNING)
