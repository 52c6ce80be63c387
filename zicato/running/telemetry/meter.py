"""Collect a process's model calls and tool calls, from reports and from spans."""

from __future__ import annotations

import threading
from collections.abc import Callable

from zicato.isolation.program import LinkMeter
from zicato.isolation.wire import Link
from zicato.llm.model import reported_usage
from zicato.running.telemetry.calls import CallCounter, SpanNode, TokenCount
from zicato.running.telemetry.tools import ToolDriftDetector


class SpanMeter(LinkMeter):
    """Sends the client each model call once, and with `drifts` the drift of tool calls too.

    `current_span` returns the span that is open. Any thread may use the meter.
    """

    def __init__(
        self, link: Link, *, drifts: bool, current_span: Callable[[], SpanNode | None]
    ) -> None:
        super().__init__(link)
        self._drifts = drifts
        self._current_span = current_span
        self._lock = threading.RLock()  # a finalizer can end a span at any moment
        self._calls = CallCounter(link)
        self._tools = ToolDriftDetector()

    def begin_turn(self) -> None:
        """Forget the calls of the previous turn."""
        self._calls = CallCounter(self._link)
        self._tools = ToolDriftDetector()

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        """Count a call of `call_llm`, which has checked that nothing within it was reported."""
        count = TokenCount(1, input_tokens, output_tokens)
        with self._lock:
            self._calls.add_report(count, self._current_span(), may_repeat=False)

    def user_reported_call(self, input_tokens: int, output_tokens: int) -> None:
        """Count a call from `ctx.usage`, unless a span has counted it."""
        if min(input_tokens, output_tokens) < 0:
            raise ValueError("token counts cannot be negative")
        if (reported := reported_usage.get()) is not None:
            reported.append(True)
        count = TokenCount(1, int(input_tokens), int(output_tokens))
        with self._lock:
            self._calls.add_report(count, self._current_span(), may_repeat=True)

    def model_span(self, node: SpanNode, count: TokenCount, reply_id: str, library: str) -> None:
        """Count the model call that a span describes."""
        with self._lock:
            self._calls.add_span(node, count, reply_id, library)

    def tool_span(self, node: SpanNode, name: str, arguments: object, *, failed: bool) -> None:
        """Report any drift in the tool call that a span describes."""
        if not self._drifts:
            return
        with self._lock:
            for kind, detail in self._tools.drift(node, name, arguments, failed=failed):
                event = {"type": "drift", "kind": kind, "severity": "warning", "detail": detail}
                self._link.send({"type": "event", "event": event})
