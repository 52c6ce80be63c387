"""Start reading spans once the user's code imports OpenTelemetry. Until then, do not import it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

from zicato.isolation.wire import Link
from zicato.running.telemetry import otel_compat
from zicato.running.telemetry.errors import printing_errors
from zicato.running.telemetry.meter import SpanMeter
from zicato.running.telemetry.opting_in import ContentOptIn

if TYPE_CHECKING:
    from zicato.running.telemetry.calls import SpanNode
    from zicato.running.telemetry.span_processor import MeterSpanProcessor

FLUSH_SECONDS = 3.0
"""The longest wait for the user's exporters. More would slow each turn if a collector is down."""

_API = "opentelemetry.trace"
_SDK = "opentelemetry.sdk.trace"


class SpanWatch:
    """Connects OpenTelemetry to a process's meter. Create it before importing the user's code.

    It is a finder on `sys.meta_path`, so it also sees an import that happens during a run.
    """

    def __init__(self) -> None:
        self._processor: MeterSpanProcessor | None = None
        self._meter: SpanMeter | None = None
        self._link: Link | None = None
        self._content = ContentOptIn(self._spans_are_private)
        self._hooks: dict[str, Callable[[Any], None]] = {
            _API: self._record_proxy_spans,
            _SDK: self._attach_processor,
            **self._content.hooks,
        }
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        for name in self._hooks.keys() & sys.modules.keys():  # imported at start-up
            self._on_import(sys.modules[name])
        if self._processor:
            self._processor.adopt(sys.modules[_API].get_tracer_provider())

    def warm_up(self) -> None:
        """Import the SDK if the user's code imported the API, so that no run has to import it."""
        if _API in sys.modules:
            with printing_errors():
                _import_sdk()

    def meter(self, link: Link, *, is_harness: bool) -> SpanMeter:
        """Return the meter of this forked process. Spans are counted from now on.

        A harness's meter also reports drift, and the steps of a trace.
        """
        self._link = link
        self._meter = SpanMeter(link, is_harness=is_harness, current_span=self._current_span)
        if self._processor:
            self._processor.meter = self._meter
        return self._meter

    def report_backoff(self, seconds: float) -> None:
        """Tell the client that a model's SDK is about to wait. Outside a run this does nothing."""
        if self._meter:
            self._meter.backoff(seconds)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Count the block as one turn, and then flush the user's exporters.

        The flush cannot wait until exit, because the process may be killed after any turn.
        """
        assert self._meter is not None
        assert self._link is not None
        self._meter.begin_turn()
        pid = os.getpid()  # a child that the user's code forks must not stop the run's clock
        try:
            yield
        finally:
            if (
                self._processor
                and pid == os.getpid()
                and (flusher := self._processor.start_flush())
            ):
                self._link.send({"type": "flushing"})
                flusher.join(FLUSH_SECONDS)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return a spec that calls our hook for a module, once the module is imported."""
        if name not in self._hooks or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_notify(module: ModuleType) -> None:
            execute(module)
            self._on_import(module)

        loader.exec_module = execute_and_notify
        return spec

    def _current_span(self) -> SpanNode | None:
        return self._processor.current_span() if self._processor else None

    def _spans_are_private(self) -> bool:
        """Return whether the user has no provider that a span could reach.

        A proposer has no trace, so its spans need no content.
        """
        if self._meter and not self._meter.is_harness:
            return False
        has_own = self._processor and self._processor.user_providers
        return not has_own and _has_no_provider(sys.modules[_API])

    def _on_import(self, module: ModuleType) -> None:
        with printing_errors():
            if hook := self._hooks.pop(module.__name__, None):
                hook(module)

    def _attach_processor(self, sdk: ModuleType) -> None:
        from zicato.running.telemetry.span_processor import MeterSpanProcessor

        self._processor = MeterSpanProcessor(self._content.libraries)
        self._processor.meter = self._meter

    def _record_proxy_spans(self, api: Any) -> None:
        """Record the spans of proxy tracers, which would drop them while no provider is set."""

        def choose(proxy: Any, usual_tracer: Any) -> Any:
            with printing_errors():
                if _has_no_provider(api) and self._meter and _import_sdk() and self._processor:
                    return self._processor.fallback_tracer(otel_compat.library_name(proxy))
            return usual_tracer

        otel_compat.intercept_proxy_tracers(api, choose)


def _has_no_provider(api: Any) -> bool:
    return isinstance(api.get_tracer_provider(), api.ProxyTracerProvider)


@functools.cache
def _import_sdk() -> bool:
    """Import the SDK, and return whether it is installed."""
    try:
        importlib.import_module(_SDK)
    except ImportError:  # only the API is installed
        return False
    return True
