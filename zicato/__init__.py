"""Score, gate and evolve an LLM agent's harness. The names in `__all__` are the public surface.

PYTEST_DONT_REWRITE: a remote worker imports this module before pytest starts. Without that
marker, pytest would warn that it cannot rewrite the module's assertions.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zicato.api.jobs import compare, evaluate, evolve, gate
    from zicato.api.results import (
        Difference,
        EvalResult,
        EvolveResult,
        GateResult,
        Rate,
        RateChange,
        VariantResult,
    )
    from zicato.contract.kinds.base import ExpectationKind, Outcome
    from zicato.errors import ConfigError, InfrastructureError
    from zicato.mutation.point import Point
    from zicato.proposing.context import ProposerContext
    from zicato.proposing.request import EntryResult, Feedback, PastExperiment, ProposalRequest
    from zicato.running.context import RunContext, current_run
    from zicato.running.result import RunResult, ToolCall, Violation

__all__ = [
    "ConfigError",
    "Difference",
    "EntryResult",
    "EvalResult",
    "EvolveResult",
    "ExpectationKind",
    "Feedback",
    "GateResult",
    "InfrastructureError",
    "Outcome",
    "PastExperiment",
    "Point",
    "ProposalRequest",
    "ProposerContext",
    "Rate",
    "RateChange",
    "RunContext",
    "RunResult",
    "ToolCall",
    "VariantResult",
    "Violation",
    "compare",
    "current_run",
    "evaluate",
    "evolve",
    "gate",
]

# Each name is imported on first use, because every harness process imports this module.
_DEFINED_IN = {
    "ConfigError": "errors",
    "Difference": "api.results",
    "EntryResult": "proposing.request",
    "EvalResult": "api.results",
    "EvolveResult": "api.results",
    "ExpectationKind": "contract.kinds.base",
    "Feedback": "proposing.request",
    "GateResult": "api.results",
    "InfrastructureError": "errors",
    "Outcome": "contract.kinds.base",
    "PastExperiment": "proposing.request",
    "Point": "mutation.point",
    "ProposalRequest": "proposing.request",
    "ProposerContext": "proposing.context",
    "Rate": "api.results",
    "RateChange": "api.results",
    "RunContext": "running.context",
    "RunResult": "running.result",
    "ToolCall": "running.result",
    "VariantResult": "api.results",
    "Violation": "running.result",
    "compare": "api.jobs",
    "current_run": "running.context",
    "evaluate": "api.jobs",
    "evolve": "api.jobs",
    "gate": "api.jobs",
}

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any name.

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module 'zicato' has no attribute {name!r}")
        return getattr(importlib.import_module(f"zicato.{_DEFINED_IN[name]}"), name)
