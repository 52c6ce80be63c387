"""Calling a scoring plugin, which falls back to the built-in value when it breaks."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

from zicato._util.text import one_line
from zicato.errors import describe

FALLBACK = "(fallback: "


def call_plugin(
    plugin: Callable[[Any], Any], context: object, builtin: float, token: str
) -> tuple[float, str]:
    """The plugin's value and its provenance token."""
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
    return f"{token} {FALLBACK}{one_line(cause)})"
