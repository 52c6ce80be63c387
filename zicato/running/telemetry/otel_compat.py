"""Use the private attributes of OpenTelemetry. No other module does.

They are `ProxyTracer._tracer` and `ProxyTracer._instrumenting_module_name`, and
`tests/running/test_private_attributes.py` fails if either changes. The GenAI instrumentations'
`TelemetryHandler` has three more, and `tests/docs/test_recipes.py` fails if those change.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def intercept_proxy_tracers(api: Any, choose: Callable[[Any, Any], Any]) -> None:
    """Let `choose` replace the tracer that a proxy tracer is about to start a span with.

    `api` is the module `opentelemetry.trace`. `choose` is given the proxy and the tracer that it
    would use, and returns the tracer to use.
    """
    usual_tracer = api.ProxyTracer._tracer.fget
    api.ProxyTracer._tracer = property(lambda proxy: choose(proxy, usual_tracer(proxy)))


def intercept_content_capture(module: Any, opts_in: Callable[[str], bool]) -> None:
    """Let `opts_in` decide, for each new span, that a GenAI instrumentation records content in it.

    `module` is `opentelemetry.util.genai.handler`. `opts_in` is given the library's name. It is
    asked only if the instrumentation has no provider of its own, and would record no content.
    """
    modes = getattr(module, "ContentCapturingMode", None)

    def intercept(name: str, off: object, on: object) -> None:
        def read(handler: Any) -> object:
            value = vars(handler)[name]
            tracer = getattr(handler, "_tracer", None)
            if value is off and type(tracer).__name__ == "ProxyTracer":
                return on if opts_in(library_name(tracer)) else off
            return value

        def write(handler: Any, value: object) -> None:
            vars(handler)[name] = value

        setattr(module.TelemetryHandler, name, property(read, write))

    if modes:
        intercept("_content_capturing_mode", modes.NO_CONTENT, modes.SPAN_ONLY)
        # An instrumentation may read this only once. It then hands content to the handler, which
        # still puts it in a span only if the mode above says so.
        intercept("_capture_content", False, True)


def library_name(proxy: Any) -> str:
    """Return the name with which a library asked for this proxy tracer."""
    name: str = proxy._instrumenting_module_name
    return name
