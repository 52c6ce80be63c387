"""Defines the rows of `[tool.zicato.prices]`."""

from __future__ import annotations

from zicato.contract.validation import NonNegative, Strict


class Price(Strict):
    """Holds what a model costs, in US dollars per million tokens."""

    input: NonNegative
    output: NonNegative
    cached_input: NonNegative | None = None
