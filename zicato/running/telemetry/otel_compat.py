"""Use the private attributes of OpenTelemetry. No other module does.

They are `ProxyTracer._tracer` and `ProxyTracer._instrumenting_module_name`.
`tests/running/test_private_attributes.py` fails if either changes.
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


def library_name(proxy: Any) -> str:
    """Return the name with which a library asked for this proxy tracer."""
    name: str = proxy._instrumenting_module_name
    return name
