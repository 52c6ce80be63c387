"""Have instrumentations put arguments and messages in their spans, while only zicato gets them.

Setting `CAPTURE_VARIABLE` would be simpler, but not safe: instrumentations read it once, and would
go on recording content for a provider that the user sets later. Child processes would inherit it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from zicato.running.telemetry import otel_compat

CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_ADK_LIBRARIES = ("gcp.vertex.agent", "openinference.instrumentation.google_adk")


class ContentOptIn:
    """Turns content on whenever `spans_are_private()`, unless the user has made a choice."""

    def __init__(self, spans_are_private: Callable[[], bool]) -> None:
        self._spans_are_private = spans_are_private
        self.libraries: set[str] = set()
        """The libraries whose spans have content only because of this."""
        self.hooks: dict[str, Callable[[Any], None]] = {
            "opentelemetry.util.genai.handler": self._patch_genai_handler,
            "google.adk.telemetry.context": self._patch_adk,
        }
        """What to call with each module, once it is imported."""

    def _opts_in(self, *libraries: str) -> bool:
        if os.environ.get(CAPTURE_VARIABLE) or not self._spans_are_private():
            return False
        self.libraries.update(libraries)
        return True

    def _patch_genai_handler(self, module: Any) -> None:
        otel_compat.intercept_content_capture(module, self._opts_in)

    def _patch_adk(self, module: Any) -> None:
        name = "should_add_content_to_experimental_spans"
        usual: Any = getattr(getattr(module, "TelemetryConfig", None), name, None)

        def adds_content(config: Any) -> bool:
            has_chosen = getattr(config, "capture_message_content", None) is not None
            return usual.fget(config) or (not has_chosen and self._opts_in(*_ADK_LIBRARIES))

        if isinstance(usual, property):  # Older versions record content by default.
            setattr(module.TelemetryConfig, name, property(adds_content))
