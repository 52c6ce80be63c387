"""A process's one meter, which hears of model calls from reports and from spans."""

from __future__ import annotations

import threading
from collections.abc import Callable

from zicato.isolation.program import LinkMeter
from zicato.isolation.wire import Link
from zicato.llm.model import reported_usage
from zicato.running.telemetry.calls import Calls, Count, Node
from zicato.running.telemetry.tools import Tools


class SpanMeter(LinkMeter):
    """`drifts` is whether tool calls are watched too. `current` gives the span that is open."""

    def __init__(self, link: Link, drifts: bool, current: Callable[[], Node | None]) -> None:
        super().__init__(link)
        self._drifts, self._current = drifts, current
        self._lock = threading.RLock()  # a finalizer can end a span at any moment
        self.begin_turn()

    def begin_turn(self) -> None:
        self._calls, self._tools = Calls(self._link), Tools()

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        """From `call_llm`, which knows that nothing within it has told of the call."""
        with self._lock:
            self._calls.report(Count(1, input_tokens, output_tokens), self._current(), False)

    def own_call(self, input_tokens: int, output_tokens: int) -> None:
        """From `ctx.usage`."""
        if min(input_tokens, output_tokens) < 0:
            raise ValueError("token counts cannot be negative")
        if (reported := reported_usage.get()) is not None:
            reported.append(True)
        count = Count(1, int(input_tokens), int(output_tokens))
        with self._lock:
            self._calls.report(count, self._current(), True)

    def model_span(self, node: Node, count: Count, reply_id: str, library: str) -> None:
        with self._lock:
            self._calls.span(node, count, reply_id, library)

    def tool_span(self, node: Node, name: str, arguments: object, failed: bool) -> None:
        if not self._drifts:
            return
        with self._lock:
            for kind, detail in self._tools.drift(node, name, arguments, failed):
                event = {"type": "drift", "kind": kind, "severity": "warning", "detail": detail}
                self._link.send({"type": "event", "event": event})
