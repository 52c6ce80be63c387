"""Define what predicates and Python judges receive, and what a judge returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ToolCall:
    """Describes one call that the agent made to a tool."""

    name: str
    arguments: Any = None
    """JSON data, usually an object. It is None if none were recorded."""
    result: Any = None
    error: str | None = None
    """What went wrong, or None if the call succeeded."""
    turn: int = 0
    """Which of the harness's replies it was made for, counted from 0."""


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """Describes a run that completed, for a predicate or a judge to grade."""

    entry_id: str
    input: str
    """The first of the user's messages that the harness replied to."""
    final_output: str
    context: dict[str, Any] = field(default_factory=dict)
    transcript: list[dict[str, str]] = field(default_factory=list)
    """Messages in order, each with `role` (`user` or `assistant`) and `content`."""
    events: list[dict[str, Any]] = field(default_factory=list)
    """What the harness reported through its context, each with a `type`."""
    runtime_ms: float = 0.0
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The agent's calls to tools, in the order in which they began."""
    given: list[int] = field(default_factory=list)
    """The positions in `transcript` of the history that the entry gave the harness."""


@dataclass(frozen=True)
class Violation:
    """Reports what a judge found. Without a `severity`, it has the judge's from the board."""

    detail: str = ""
    severity: Literal["info", "warning", "critical"] | None = None
