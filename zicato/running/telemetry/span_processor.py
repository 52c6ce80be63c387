"""Read spans from OpenTelemetry's SDK, without changing which spans the user exports."""

from __future__ import annotations

import functools
import random
import threading
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import (
    ReadableSpan,
    Span,
    SpanLimits,
    SpanProcessor,
    TracerProvider,
    sampling,
)
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from zicato._util import clock
from zicato.llm.model import reported_usage
from zicato.running.telemetry.attributes import read_call
from zicato.running.telemetry.calls import SpanNode
from zicato.running.telemetry.content import (
    OPENINFERENCE_KIND,
    OPERATION,
    is_marked_as_tool,
    read_error,
    read_messages,
    read_tool_call,
    tool_name,
)
from zicato.running.telemetry.errors import printing_errors
from zicato.running.telemetry.meter import SpanMeter
from zicato.running.telemetry.model_steps import ModelStep

_MODEL_OPERATIONS = (
    "chat",
    "generate_content",
    "text_completion",
    # litellm uses these names too:
    "completion",
    "acompletion",
    "atext_completion",
    "responses",
    "aresponses",
)


class MeterSpanProcessor(SpanProcessor):
    """Passes model and tool spans to the meter. It joins every provider created after it.

    `opted_in` holds the libraries whose spans have content only because zicato asked for it.
    """

    def __init__(self, opted_in: set[str]) -> None:
        self._opted_in = opted_in
        self.meter: SpanMeter | None = None
        self._nodes: dict[int, SpanNode] = {}
        self.user_providers: list[TracerProvider] = []
        self._unflushed = False
        self._flusher: threading.Thread | None = None
        self._init_provider = TracerProvider.__init__

        @functools.wraps(self._init_provider)
        def init_and_adopt(provider: TracerProvider, *arguments: Any, **named: Any) -> None:
            self._init_provider(provider, *arguments, **named)
            self.adopt(provider)

        TracerProvider.__init__ = init_and_adopt  # type: ignore[method-assign, assignment]
        self.fallback_tracer = functools.cache(
            lambda library: _FallbackTracer(self._fallback_provider.get_tracer(library))
        )
        """Returns the tracer for a library's spans while the user has set no provider."""

    @functools.cached_property
    def _fallback_provider(self) -> TracerProvider:
        """Return our own provider. It is never made the global one, which can be set only once."""
        provider = TracerProvider.__new__(TracerProvider)
        # The usual limits are for exporters. They would cut off messages and arguments.
        unset = SpanLimits.UNSET
        limits = SpanLimits(
            max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset
        )
        self._init_provider(
            provider,
            sampling.ALWAYS_ON,
            Resource.get_empty(),
            shutdown_on_exit=False,
            span_limits=limits,
        )
        self._attach_to(provider)
        return provider

    def adopt(self, provider: trace.TracerProvider) -> None:
        """Read the spans of one of the user's providers, and flush it after each turn."""
        with printing_errors():
            if isinstance(provider, TracerProvider):
                self.user_providers.append(provider)
                self._attach_to(provider)

    def current_span(self) -> SpanNode | None:
        """Return the node of the span that is open in this context, if any."""
        return self._nodes.get(trace.get_current_span().get_span_context().span_id)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with printing_errors():
            node = SpanNode(self._nodes.get(span.parent.span_id) if span.parent else None)
            attributes = span.attributes or {}
            node.is_tool = is_marked_as_tool(attributes)
            node.reported = reported_usage.get()
            self._nodes[span.get_span_context().span_id] = node
            if self.meter and (name := tool_name(span.name, attributes)) is not None:
                facts = read_tool_call(attributes)
                self.meter.tool_step(node, _library(span), name=name, is_running=True, **facts)

    def on_end(self, span: ReadableSpan) -> None:
        self._unflushed = True
        with printing_errors():
            if self.meter and span.context and (node := self._nodes.get(span.context.span_id)):
                self._report_span(span, node, self.meter)

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True  # older SDKs stop flushing at the first processor that returns anything else

    def start_flush(self) -> threading.Thread | None:
        """Start flushing the user's providers and return the thread, or None if there is no need.

        It takes a thread because the SDK's batch processor ignores its timeout.
        """
        is_flushing = self._flusher is not None and self._flusher.is_alive()
        if is_flushing or not (self.user_providers and self._unflushed):
            return None
        self._unflushed = False
        self._flusher = threading.Thread(target=self._flush, daemon=True)
        self._flusher.start()
        return self._flusher

    def _report_span(self, span: ReadableSpan, node: SpanNode, meter: SpanMeter) -> None:
        """Tell the meter of a span that has ended, if it is a tool call or a model call."""
        attributes = span.attributes or {}
        library = _library(span)
        error = _error(span)
        if node.tool_key or tool_name(span.name, attributes) is not None:
            meter.tool_step(
                node,
                library,
                name=tool_name(span.name, attributes),
                is_running=False,
                seconds=clock.now() - node.started,
                error=error,
                **read_tool_call({**_event_attributes(span), **attributes}),
            )
        if attributes.get(OPERATION) == "execute_tool":
            name = str(attributes.get("gen_ai.tool.name", "without a name"))
            arguments = attributes.get("gen_ai.tool.call.arguments")
            if library in self._opted_in:  # Keeping a trace must not change a run's loss.
                arguments = None
            meter.tool_span(node, name, arguments, failed=error is not None)
        elif _is_model_call(span.name, attributes):
            # Some libraries, such as litellm, make the span afterwards, with the call's times.
            seconds = max((span.end_time or 0) - (span.start_time or 0), 0) / 1e9
            started = min(node.started, clock.now() - seconds)
            step = ModelStep(started, seconds, *read_messages(attributes), error)
            reply_id = str(attributes.get("gen_ai.response.id", ""))
            meter.model_span(node, read_call(attributes), step, reply_id, library)

    def _flush(self) -> None:
        for provider in self.user_providers:
            with printing_errors():
                provider.force_flush()

    def _attach_to(self, provider: TracerProvider) -> None:
        """Make a provider record every span, and pass each one to this processor."""
        provider.sampler = _RecordAll(provider.sampler)
        if type(provider.id_generator) is RandomIdGenerator:
            provider.id_generator = _UnseededIds()
        provider.add_span_processor(self)


def _is_model_call(name: str, attributes: Mapping[str, Any]) -> bool:
    """Return whether a span describes a model call, by any convention that we know."""
    if OPENINFERENCE_KIND in attributes:
        # LlamaIndex's span for building a request has this kind too.
        return attributes[OPENINFERENCE_KIND] == "LLM" and "._prepare_" not in name
    # Instrumentations that predate the operation's name have only the request's type.
    return attributes.get(OPERATION, attributes.get("llm.request.type")) in _MODEL_OPERATIONS


def _event_attributes(span: ReadableSpan) -> dict[str, Any]:
    """Return the attributes of a span's events, each with its event's name in front."""
    return {
        f"{event.name}.{name}": value
        for event in span.events
        for name, value in (event.attributes or {}).items()
    }


def _library(span: ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def _error(span: ReadableSpan) -> str | None:
    """Return why a span failed, or None if it did not."""
    attributes = span.attributes or {}
    if span.status.status_code is not trace.StatusCode.ERROR and "error.type" not in attributes:
        return None
    raised = [event.attributes for event in span.events if event.name == "exception"]
    return read_error(attributes, (raised and raised[-1]) or {}, span.status.description)


class _FallbackTracer(trace.NoOpTracer):
    """Records spans, but passes for a `NoOpTracer`.

    Libraries look for that class before they set a provider of their own.
    """

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, *arguments: Any, **named: Any) -> trace.Span:
        return self._tracer.start_span(*arguments, **named)

    def start_as_current_span(self, *arguments: Any, **named: Any) -> Any:
        return self._tracer.start_as_current_span(*arguments, **named)


class _RecordAll(sampling.Sampler):
    """Records the spans that the user's sampler drops. They stay unsampled, so none is exported."""

    def __init__(self, user_sampler: sampling.Sampler) -> None:
        self._user_sampler = user_sampler

    def should_sample(self, *arguments: Any, **named: Any) -> sampling.SamplingResult:
        result = self._user_sampler.should_sample(*arguments, **named)
        if result.decision is not sampling.Decision.DROP:
            return result
        # Older SDKs give a span only the attributes that its sampler hands back.
        attributes = sampling.ALWAYS_ON.should_sample(*arguments, **named).attributes
        return sampling.SamplingResult(
            sampling.Decision.RECORD_ONLY, attributes, result.trace_state
        )

    def get_description(self) -> str:
        return self._user_sampler.get_description()


class _UnseededIds(RandomIdGenerator):
    """Makes ids without the seeded `random`, or both sides of a duel would export the same ids."""

    def generate_span_id(self) -> int:
        return random.SystemRandom().randrange(1, 2**64)

    def generate_trace_id(self) -> int:
        return random.SystemRandom().randrange(1, 2**128)
