"""Defines the rows of `[tool.zicato.prices]`."""

from __future__ import annotations

from zicato.contract.validation import NonNegative, Strict


class Price(Strict):
    """Holds what a model costs, in US dollars per million tokens."""

    input: NonNegative
    output: NonNegative
    cached_input: NonNegative | None = None
    """Input that is read from the provider's cache. By default, it costs as much as `input`."""
    cache_write: NonNegative | None = None
    """Input that is written to the cache. By default, it costs as much as `input`."""
    cache_write_1h: NonNegative | None = None
    """Input that is cached for an hour. By default, it costs as much as `cache_write`."""
