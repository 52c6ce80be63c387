"""Collect a process's model calls and tool calls, from reports and from spans."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

from zicato.errors import describe
from zicato.isolation.program import LinkMeter, new_call_key
from zicato.isolation.wire import Link
from zicato.llm.model import Revise, reported_usage
from zicato.llm.usage import ModelCall, model_names
from zicato.running.telemetry.calls import CallCounter, CountedCall, SpanNode
from zicato.running.telemetry.tools import ToolDriftDetector
from zicato.running.trace.reporting import parsed_arguments, step_message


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

    def usage(self, call: ModelCall) -> None:
        """Count a call of `call_llm`, which has checked that nothing within it was reported."""
        with self._lock:
            self._calls.add_report(call, self._current_span(), may_repeat=False)

    def user_reported_call(
        self,
        input_tokens: int,
        output_tokens: int,
        *,
        model: str | None,
        cached_tokens: int | None,
        usd: float | None,
    ) -> None:
        """Count a call from `ctx.usage`, unless a span has counted it."""
        cached_tokens = cached_tokens or 0  # SDKs give None if nothing was cached
        if min(input_tokens, output_tokens, cached_tokens) < 0:
            raise ValueError("token counts cannot be negative")
        if cached_tokens > input_tokens:
            raise ValueError(
                f"cached_tokens ({cached_tokens}) is a part of input_tokens ({input_tokens}), so "
                "it cannot be larger. If your provider counts them apart, add it to input_tokens."
            )
        if usd is not None and not 0 <= usd < math.inf:
            raise ValueError(f"usd must be a finite number that is not negative, not {usd}")
        call = ModelCall(
            input=int(input_tokens),
            output=int(output_tokens),
            cache_read=int(cached_tokens),
            names=model_names(model and str(model)),
            usd=None if usd is None else float(usd),
        )
        with self._lock:
            counted = self._calls.add_report(call, self._current_span(), may_repeat=True)
        self._tell_call_llm(reported_usage.get(), counted)

    def user_reported_tool(
        self, name: str, arguments: object, result: object, error: object
    ) -> None:
        """Record a call from `ctx.tool_call`."""
        message = step_message(
            new_call_key(),
            kind="tool_call",
            name=str(name),
            input=parsed_arguments(arguments),
            output=result,
            error=describe(error)
            if isinstance(error, BaseException)
            else (error and str(error)) or None,
        )
        self._link.send(message)

    def model_span(self, node: SpanNode, call: ModelCall, reply_id: str, library: str) -> None:
        """Count the model call that a span describes."""
        if node.reported is not None and not call.has_tokens:
            return  # `call_llm` will count it
        with self._lock:
            counted = self._calls.add_span(node, call, reply_id, library)
        self._tell_call_llm(node.reported, counted)

    def tool_span(self, node: SpanNode, name: str, arguments: object, *, failed: bool) -> None:
        """Report any drift in the tool call that a span describes."""
        if not self._drifts:
            return
        with self._lock:
            for kind, detail in self._tools.drift(node, name, arguments, failed=failed):
                event = {"type": "drift", "kind": kind, "severity": "warning", "detail": detail}
                self._link.send({"type": "event", "event": event})

    def _tell_call_llm(self, reported: list[Revise] | None, counted: list[CountedCall]) -> None:
        """Tell the `call_llm` in progress, if any, that its call is counted."""

        def revise(call: ModelCall) -> None:
            with self._lock:
                self._calls.revise(counted, call)

        if reported is not None:
            reported.append(revise)
