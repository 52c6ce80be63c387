"""The private attributes of libraries that a run's process relies on."""

import contextlib
import random
import re
import tempfile
from pathlib import Path

import numpy.random
from opentelemetry import trace

import zicato
from zicato.isolation.generators import global_generators
from zicato.running.telemetry import otel_compat

CHANGED = "OpenTelemetry has changed {}. Update zicato/running/telemetry/otel_compat.py."


def test_a_proxy_tracer_knows_its_library():
    proxy = trace.ProxyTracerProvider().get_tracer("some.library")
    assert hasattr(proxy, "_instrumenting_module_name"), CHANGED.format(
        "_instrumenting_module_name"
    )
    assert otel_compat.library_name(proxy) == "some.library"


def test_a_proxy_tracer_starts_its_spans_with_the_tracer_that_we_choose(monkeypatch):
    original = vars(trace.ProxyTracer).get("_tracer")
    assert isinstance(original, property), CHANGED.format("ProxyTracer._tracer")
    monkeypatch.setattr(trace.ProxyTracer, "_tracer", original)  # restores it afterwards
    started = []

    class Chosen(trace.NoOpTracer):
        def start_span(self, name, *arguments, **named):
            started.append(name)
            return trace.INVALID_SPAN

        def start_as_current_span(self, name, *arguments, **named):
            return contextlib.nullcontext(self.start_span(name))

    otel_compat.intercept_proxy_tracers(trace, lambda proxy, usual: Chosen())
    proxy = trace.ProxyTracerProvider().get_tracer("some.library")
    proxy.start_span("plain")
    with proxy.start_as_current_span("current"):
        pass
    assert started == ["plain", "current"], CHANGED.format("how ProxyTracer uses _tracer")


def test_only_one_module_uses_them():
    private = re.compile(r"ProxyTracer\._|\._instrumenting")
    sources = Path(zicato.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["otel_compat.py"]


def test_the_generators_that_each_run_reseeds_are_found():
    tempfile.TemporaryDirectory().cleanup()  # tempfile makes its generator on first use
    kinds = [type(generator) for generator in global_generators()]
    assert kinds == [random.Random, numpy.random.MT19937, random.Random], (
        "random, numpy or tempfile has moved its generator. Update isolation/generators.py."
    )
