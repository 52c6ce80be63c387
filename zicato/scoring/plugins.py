"""Calls a scoring plugin, and falls back to the built-in value if the plugin breaks.

A "provenance" is the stored text that says how a value was computed.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

from zicato._util.text import one_line
from zicato.errors import describe

_FALLBACK_TAG = "(fallback: "
"""Marks a fallback in a provenance. It is part of the stored format, so it must not change."""


def call_plugin(
    plugin: Callable[[Any], Any], context: object, builtin: float, token: str
) -> tuple[float, str]:
    """Return the plugin's value with the provenance `token`, or else `builtin` with the cause."""
    try:
        value = plugin(context)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            cause = f"returned a {type(value).__name__}"
        elif not math.isfinite(value):
            cause = f"returned {value}"
        else:
            return float(value), token
    except (Exception, SystemExit) as error:
        cause = f"raised {describe(error)}"
    return builtin, fallback_provenance(token, cause)


def fallback_provenance(token: str, cause: str) -> str:
    """Return the provenance of a built-in value that replaced a broken plugin's."""
    return f"{token} {_FALLBACK_TAG}{one_line(cause)})"


def is_fallback(provenance: str) -> bool:
    return _FALLBACK_TAG in provenance
