"""Collect a process's model calls and tool calls, from reports and from spans."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any

from zicato.errors import describe
from zicato.isolation.program import LinkMeter, new_call_key
from zicato.isolation.wire import Link
from zicato.llm.chat import Chat, Reply
from zicato.llm.model import Revise, reported_usage
from zicato.llm.usage import ModelCall, model_names
from zicato.running.telemetry.calls import CallCounter, CountedCall, SpanNode
from zicato.running.telemetry.model_steps import ModelStep, ModelSteps
from zicato.running.telemetry.tools import ToolDriftDetector
from zicato.running.trace.reporting import FROM_CONTEXT, parsed_json, step_message


class SpanMeter(LinkMeter):
    """Sends the client each model call once. For a harness, it sends drift and a trace too.

    `current_span` returns the span that is open. Any thread may use the meter.
    """

    def __init__(
        self, link: Link, *, is_harness: bool, current_span: Callable[[], SpanNode | None]
    ) -> None:
        super().__init__(link)
        self.is_harness = is_harness
        self._current_span = current_span
        self._lock = threading.RLock()  # a finalizer can end a span at any moment
        self._calls = CallCounter(link)
        self._tools = ToolDriftDetector()
        self._model_steps = ModelSteps(link)

    def begin_turn(self) -> None:
        """Forget the calls of the previous turn."""
        self._calls = CallCounter(self._link)
        self._tools = ToolDriftDetector()

    def usage(self, call: ModelCall) -> None:
        """Count a call of `call_llm`, which has checked that nothing within it was reported."""
        with self._lock:
            counted = self._calls.add_report(call, self._current_span(), may_repeat=False)
        self._tell_call_llm(reported_usage.get(), counted)

    def call_llm_ended(
        self, chat: Chat, model: str, outcome: Reply | BaseException, started: float
    ) -> None:
        """Put in the trace what the `call_llm` in progress sent, and what came of it."""
        step = ModelStep.of_chat(chat, outcome, started)
        reported = reported_usage.get() or ()
        calls = [call for each in reported if isinstance(each, _Reviser) for call in each.calls]
        with self._lock:
            if calls:
                self._model_steps.describe(calls, step)
            else:
                self._model_steps.failed(model, step)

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
        """Report a call from `ctx.tool_call`. The client joins it with any span of that call."""
        if isinstance(error, BaseException):
            error = describe(error)
        self._link.send(
            step_message(
                new_call_key(),
                kind="tool_call",
                source=FROM_CONTEXT,
                within=_enclosing_tool(self._current_span()),
                name=str(name),
                input=parsed_json(arguments),
                output=result,
                error=str(error) if error else None,
            )
        )

    def tool_step(self, node: SpanNode, library: str, **fields: Any) -> None:
        """Report what a tool's span says, when it begins or ends. See `trace.tool_reports`."""
        if self.is_harness:
            node.tool_key = node.tool_key or new_call_key()
            fields |= {"within": _enclosing_tool(node.parent), "started": node.started}
            self._link.send(step_message(node.tool_key, kind="tool_call", source=library, **fields))

    def model_span(
        self, node: SpanNode, call: ModelCall, step: ModelStep, reply_id: str, library: str
    ) -> None:
        """Count and trace the model call that a span describes."""
        if node.reported is not None and not call.has_tokens:
            return  # `call_llm` will count it
        with self._lock:
            if step.error and not call.has_tokens:  # a refused call costs nothing
                if self.is_harness:
                    self._model_steps.failed_span(node, next(iter(call.names), ""), step, library)
                return
            counted = self._calls.add_span(node, call, reply_id, library)
            self._tell_call_llm(node.reported, counted)
            if self.is_harness:
                self._model_steps.describe(counted, step)

    def tool_span(self, node: SpanNode, name: str, arguments: object, *, failed: bool) -> None:
        """Report any drift in the tool call that a span describes."""
        if not self.is_harness:
            return
        with self._lock:
            for kind, detail in self._tools.drift(node, name, arguments, failed=failed):
                event = {"type": "drift", "kind": kind, "severity": "warning", "detail": detail}
                self._link.send({"type": "event", "event": event})

    def _tell_call_llm(self, reported: list[Revise] | None, counted: list[CountedCall]) -> None:
        """Tell the `call_llm` in progress, if any, that its call is counted."""
        if reported is not None:
            reported.append(_Reviser(counted, self._revise))

    def _revise(self, counted: list[CountedCall], call: ModelCall) -> None:
        with self._lock:
            self._calls.revise(counted, call)


class _Reviser:
    """Lets `call_llm` add what it knows to the `calls` that were counted within it."""

    def __init__(
        self, calls: list[CountedCall], revise: Callable[[list[CountedCall], ModelCall], None]
    ) -> None:
        self.calls = calls
        self._revise = revise

    def __call__(self, call: ModelCall) -> None:
        self._revise(self.calls, call)


def _enclosing_tool(node: SpanNode | None) -> str | None:
    """Return the key of the nearest tool's span at or above `node`."""
    while node and not node.tool_key:
        node = node.parent
    return node.tool_key if node else None
