"""Warns if a run's trace shows that its score may say nothing about the agent."""

from __future__ import annotations

from collections.abc import Iterator

from zicato.contract.board import Entry
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.running.record import RunRecord
from zicato.running.telemetry.opting_in import CAPTURE_VARIABLE

_NO_CALLS = (
    "an entry checks tool calls, but its run recorded no call of any tool or model. If the agent "
    "made calls, that check says nothing about them. Install the otel extra and have your "
    "framework emit spans, or report the calls with ctx.tool_call and ctx.usage."
)
_NO_ARGUMENTS = (
    "an entry checks a tool's arguments, but they were not recorded, so that check says nothing "
    f"about the agent. Set {CAPTURE_VARIABLE}=SPAN_ONLY, which also sends prompts and arguments to "
    "your own OpenTelemetry exporter, or pass the arguments to ctx.tool_call."
)
_HIDDEN_ERROR = (
    "a run's last model call failed, but the harness still replied, so zicato scored that reply. "
    "To have an outage retried, let the error leave the harness, or raise "
    "zicato.InfrastructureError."
)


def score_warnings(entry: Entry, record: RunRecord) -> Iterator[str]:
    """Yield the warnings for a completed run, whose trace has not been shortened yet."""
    model_calls = [step for step in record.trace if step.kind == "model_call"]
    if model_calls and model_calls[-1].error:
        yield _HIDDEN_ERROR
    specs = [each.spec for each in entry.expectations if each.kind == TOOL_CALLS]
    if not specs:
        return
    if not (model_calls or record.tool_calls):
        yield _NO_CALLS
    lacking = {call.name for call in record.tool_calls if call.arguments is None}
    if any(call["arguments"] and call["name"] in lacking for s in specs for call in s["calls"]):
        yield _NO_ARGUMENTS
