"""Describes one model call by all that decides its price.

Harness processes import this module, so it knows no prices. Those are in `prices.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple


class ModelCall(NamedTuple):
    """Holds the tokens of one model call, and says which model was called."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    """The part of `input` that was read from the provider's cache."""
    cache_write: int = 0
    """The part of `input` that was written to the provider's cache."""
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""
    reasoning: int = 0
    """The part of `output` that the model spent on reasoning."""
    tokens_are: Literal["reported", "estimated", "missing"] = "reported"
    names: Sequence[str] = ()
    """The model's names. The one in the reply comes first, and the one that was asked for last."""
    provider: str = ""
    url: str = ""
    """The server's address. It may hold a key, so it is never stored or shown."""
    usd: float | None = None
    """The price, if the caller has stated it."""

    @property
    def has_tokens(self) -> bool:
        return bool(self.input or self.output)


def model_names(*names: object) -> tuple[str, ...]:
    """Return the names that are given, each once."""
    return tuple(dict.fromkeys(name for name in names if name and isinstance(name, str)))
