"""Listening to OpenTelemetry's SDK, and leaving what it exports as it was."""

from __future__ import annotations

import functools
import random
import threading
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from zicato.llm.model import reported_usage
from zicato.running.telemetry.calls import Count, Node
from zicato.running.telemetry.meter import SpanMeter
from zicato.running.telemetry.watch import harmless

_OPERATION = "gen_ai.operation.name"
_MODEL_OPERATIONS = (
    *("chat", "generate_content", "text_completion"),
    *("completion", "acompletion", "atext_completion", "responses", "aresponses"),  # litellm's
)
_OPENINFERENCE_KIND = "openinference.span.kind"


class Listener(SpanProcessor):
    """Joins every provider that is made from now on, global or not."""

    def __init__(self) -> None:
        self.meter: SpanMeter | None = None
        self._nodes: dict[int, Node] = {}
        self._theirs: list[TracerProvider] = []
        self._unflushed = False
        self._flusher: threading.Thread | None = None
        self._make = make = TracerProvider.__init__

        @functools.wraps(make)
        def make_and_join(provider: TracerProvider, *arguments: Any, **named: Any) -> None:
            make(provider, *arguments, **named)
            self.adopt(provider)

        TracerProvider.__init__ = make_and_join  # type: ignore[method-assign, assignment]
        self.stand_in = functools.cache(lambda library: _StandIn(self._ours.get_tracer(library)))

    @functools.cached_property
    def _ours(self) -> TracerProvider:
        """For spans that have no provider. It is never the global one, which can be set once."""
        provider = TracerProvider.__new__(TracerProvider)
        self._make(provider, sampling.ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False)
        self._join(provider)
        return provider

    def adopt(self, provider: trace.TracerProvider) -> None:
        with harmless():
            if isinstance(provider, TracerProvider):
                self._theirs.append(provider)
                self._join(provider)

    def current(self) -> Node | None:
        return self._nodes.get(trace.get_current_span().get_span_context().span_id)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with harmless():
            node = Node(self._nodes.get(span.parent.span_id) if span.parent else None)
            given = span.attributes or {}
            node.is_tool = (
                given.get(_OPERATION) == "execute_tool" or given.get(_OPENINFERENCE_KIND) == "TOOL"
            )
            node.reported = reported_usage.get()
            self._nodes[span.get_span_context().span_id] = node

    def on_end(self, span: ReadableSpan) -> None:
        self._unflushed = True
        with harmless():
            if self.meter and span.context and (node := self._nodes.get(span.context.span_id)):
                _read(span, node, self.meter)

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True  # older SDKs stop at the first processor that does not say so

    def start_flush(self) -> threading.Thread | None:
        """On a thread, since the batch processor ignores its timeout."""
        if not (self._theirs and self._unflushed) or (self._flusher and self._flusher.is_alive()):
            return None
        self._unflushed = False
        self._flusher = threading.Thread(target=self._flush, daemon=True)
        self._flusher.start()
        return self._flusher

    def _flush(self) -> None:
        for provider in self._theirs:
            with harmless():
                provider.force_flush()

    def _join(self, provider: TracerProvider) -> None:
        provider.sampler = _RecordAll(provider.sampler)
        if type(provider.id_generator) is RandomIdGenerator:
            provider.id_generator = _UnseededIds()
        provider.add_span_processor(self)


def _is_model_call(attributes: Mapping[str, Any]) -> bool:
    if _OPENINFERENCE_KIND in attributes:
        return bool(attributes[_OPENINFERENCE_KIND] == "LLM")
    # Instrumentations that predate the operation's name have only the request's type.
    return attributes.get(_OPERATION, attributes.get("llm.request.type")) in _MODEL_OPERATIONS


def _read(span: ReadableSpan, node: Node, meter: SpanMeter) -> None:
    attributes = span.attributes or {}
    failed = span.status.status_code is trace.StatusCode.ERROR or "error.type" in attributes
    if attributes.get(_OPERATION) == "execute_tool":
        name = str(attributes.get("gen_ai.tool.name", "without a name"))
        meter.tool_span(node, name, attributes.get("gen_ai.tool.call.arguments"), failed)
    elif _is_model_call(attributes):
        count = Count.of(attributes)
        if count.has_tokens or not failed:  # a refused call is an outage, and costs nothing
            library = span.instrumentation_scope.name if span.instrumentation_scope else ""
            meter.model_span(node, count, str(attributes.get("gen_ai.response.id", "")), library)


class _StandIn(trace.NoOpTracer):
    """Of this class, since libraries look for it before they set a provider of their own."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, *arguments: Any, **named: Any) -> trace.Span:
        return self._tracer.start_span(*arguments, **named)

    def start_as_current_span(self, *arguments: Any, **named: Any) -> Any:
        return self._tracer.start_as_current_span(*arguments, **named)


class _RecordAll(sampling.Sampler):
    """What their sampler drops is recorded and not sampled, so exporters still pass it over."""

    def __init__(self, theirs: sampling.Sampler) -> None:
        self._theirs = theirs

    def should_sample(self, *arguments: Any, **named: Any) -> sampling.SamplingResult:
        result = self._theirs.should_sample(*arguments, **named)
        if result.decision is not sampling.Decision.DROP:
            return result
        # Older SDKs give a span only the attributes that its sampler hands back.
        attributes = sampling.ALWAYS_ON.should_sample(*arguments, **named).attributes
        return sampling.SamplingResult(
            sampling.Decision.RECORD_ONLY, attributes, result.trace_state
        )

    def get_description(self) -> str:
        return self._theirs.get_description()


class _UnseededIds(RandomIdGenerator):
    """The default draws on `random`, so both sides of a duel would export the same ids."""

    def generate_span_id(self) -> int:
        return random.SystemRandom().randrange(1, 2**64)

    def generate_trace_id(self) -> int:
        return random.SystemRandom().randrange(1, 2**128)
