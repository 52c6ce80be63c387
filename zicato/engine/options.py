"""The options that every job has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

Spell = Callable[[str], str]
"""Turns the name of an option, such as `max_runs`, into what the user types to set it."""


@dataclass(frozen=True, kw_only=True)
class Caps:
    """The most that a job may spend. None is no limit."""

    runs: int | None = None
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None

    def __bool__(self) -> bool:
        return any(cap is not None for cap in vars(self).values())


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every job can be told."""

    seed: int = 0
    caps: Caps = field(default_factory=Caps)
    spell: Spell = str
    """Messages name options through this, so a job need not know which interface started it."""
