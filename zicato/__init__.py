"""Evolve and gate an LLM agent's harness. The names in `__all__` are the public surface.

PYTEST_DONT_REWRITE: a remote worker imports this module before pytest starts. Without that
marker, pytest would warn that it cannot rewrite the module's assertions.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zicato.errors import InfrastructureError
    from zicato.mutation.point import Point
    from zicato.proposing.context import ProposerContext
    from zicato.proposing.request import EntryResult, Feedback, PastExperiment, ProposalRequest
    from zicato.running.context import RunContext, current_run
    from zicato.running.result import RunResult, Violation

__all__ = [
    "EntryResult",
    "Feedback",
    "InfrastructureError",
    "PastExperiment",
    "Point",
    "ProposalRequest",
    "ProposerContext",
    "RunContext",
    "RunResult",
    "Violation",
    "current_run",
]

# Each name is imported on first use, because every harness process imports this module.
_DEFINED_IN = {
    "EntryResult": "proposing.request",
    "Feedback": "proposing.request",
    "InfrastructureError": "errors",
    "PastExperiment": "proposing.request",
    "Point": "mutation.point",
    "ProposalRequest": "proposing.request",
    "ProposerContext": "proposing.context",
    "RunContext": "running.context",
    "RunResult": "running.result",
    "Violation": "running.result",
    "current_run": "running.context",
}

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any name.

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module 'zicato' has no attribute {name!r}")
        return getattr(importlib.import_module(f"zicato.{_DEFINED_IN[name]}"), name)
