"""What predicates and Python judges are given, and what a judge gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A run that completed."""

    entry_id: str
    input: str
    """The user's first message."""
    final_output: str
    context: dict[str, Any] = field(default_factory=dict)
    transcript: list[dict[str, str]] = field(default_factory=list)
    """Messages in order, each with `role` (`user` or `assistant`) and `content`."""
    events: list[dict[str, Any]] = field(default_factory=list)
    """What the harness reported through its context, each with a `type`."""
    runtime_ms: float = 0.0


@dataclass(frozen=True)
class Violation:
    """A judge's finding. Without a severity it has the one that the board gives the judge."""

    detail: str = ""
    severity: Literal["info", "warning", "critical"] | None = None
