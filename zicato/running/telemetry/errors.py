"""Keeps an error in our handling of spans from failing the user's run."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator


@contextlib.contextmanager
def printing_errors() -> Iterator[None]:
    """Print an error of ours and go on, so that an unknown OpenTelemetry release fails no run."""
    try:
        yield
    except Exception:
        traceback.print_exc()
