"""Waiting for users' code to import OpenTelemetry. If it never does, neither do we."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

from zicato.isolation.wire import Link
from zicato.running.telemetry.meter import SpanMeter

if TYPE_CHECKING:
    from zicato.running.telemetry.listener import Listener

FLUSH_SECONDS = 3.0

_API, _SDK = "opentelemetry.trace", "opentelemetry.sdk.trace"


class SpanWatch:
    """Made before users' code is imported. It is a finder, so it sees late imports too."""

    def __init__(self) -> None:
        self._listener: Listener | None = None
        self._meter: SpanMeter | None = None
        self._hooks: dict[str, Callable[[Any], None]] = {
            _API: self._serve_proxies,
            _SDK: self._listen,
        }
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        for name in self._hooks.keys() & sys.modules.keys():  # imported at start-up
            self._imported(sys.modules[name])
        if self._listener:
            self._listener.adopt(sys.modules[_API].get_tracer_provider())

    def warm_up(self) -> None:
        """After the import, so that no run has to load the SDK for itself."""
        if _API in sys.modules:
            with harmless():
                _import_sdk()

    def meter(self, link: Link, *, drifts: bool) -> SpanMeter:
        """Spans count from here on."""
        self._link = link
        self._meter = SpanMeter(
            link, drifts, lambda: self._listener.current() if self._listener else None
        )
        if self._listener:
            self._listener.meter = self._meter
        return self._meter

    def report_backoff(self, seconds: float) -> None:
        """Tell the client that a model's SDK is about to wait. Outside a run this does nothing."""
        if self._meter:
            self._meter.backoff(seconds)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Ends with a flush of users' exporters, since the process may be killed after any turn."""
        assert self._meter is not None
        self._meter.begin_turn()
        pid = os.getpid()  # a child that users' code forks must not stop the clock
        try:
            yield
        finally:
            if self._listener and pid == os.getpid() and (flusher := self._listener.start_flush()):
                self._link.send({"type": "flushing"})
                flusher.join(FLUSH_SECONDS)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._hooks or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_tell(module: ModuleType) -> None:
            execute(module)
            self._imported(module)

        loader.exec_module = execute_and_tell
        return spec

    def _imported(self, module: ModuleType) -> None:
        with harmless():
            if hook := self._hooks.pop(module.__name__, None):
                hook(module)

    def _listen(self, sdk: ModuleType) -> None:
        from zicato.running.telemetry.listener import Listener

        self._listener = Listener()
        self._listener.meter = self._meter

    def _serve_proxies(self, api: Any) -> None:
        """Libraries hold proxy tracers, which drop their spans while no provider is set."""
        find = api.ProxyTracer._tracer.fget

        def tracer(proxy: Any) -> Any:
            found = find(proxy)
            with harmless():
                unset = isinstance(api.get_tracer_provider(), api.ProxyTracerProvider)
                if unset and self._meter and _import_sdk() and self._listener:
                    return self._listener.stand_in(proxy._instrumenting_module_name)
            return found

        api.ProxyTracer._tracer = property(tracer)


@contextlib.contextmanager
def harmless() -> Iterator[None]:
    """A fault of ours, as with a release that we do not know, is shown and fails no run."""
    try:
        yield
    except Exception:
        traceback.print_exc()


@functools.cache
def _import_sdk() -> bool:
    try:
        importlib.import_module(_SDK)
    except ImportError:  # the extra is absent
        return False
    return True
