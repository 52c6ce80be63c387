"""The part of a result that every job has, and its form as JSON."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from zicato.engine.stops import Stop, StopCode
from zicato.running.record import Usage


class ExitStatus(IntEnum):
    """How a job went, as the exit status of a command. The numbers agree with pytest's."""

    OK = 0
    BLOCKED = 1
    NO_VERDICT = 2
    BAD_INPUT = 4


@dataclass(frozen=True, kw_only=True)
class Spending:
    """The runs, model calls and tokens that a job has used."""

    executed: int
    cached: int
    retried: int
    """Runs that were paid for, but count towards no result, such as those that met an outage."""
    for_gain: int
    """How many of the executed runs measured evolve's gain."""
    ungraded: int
    warnings: Mapping[str, int]
    """How many runs or proposals gave each warning."""
    usage: Mapping[str, Usage]
    """By role: `harness`, `graders` and `proposer`."""

    @property
    def tokens(self) -> int:
        return sum(usage.tokens for usage in self.usage.values())

    @property
    def calls(self) -> int:
        return sum(usage.calls for usage in self.usage.values())

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": {
                "executed": self.executed,
                "cached": self.cached,
                "retried": self.retried,
                "for_gain": self.for_gain,
            },
            "grading_errors": self.ungraded,
            "usage": {
                "calls": self.calls,
                "tokens": self.tokens,
                **{role: usage.model_dump() for role, usage in self.usage.items()},
            },
        }


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """What a job found, what it spent, and why it ended early if it did."""

    spending: Spending
    stop: Stop | None = None

    @property
    def exit_status(self) -> ExitStatus:
        """By default, a job that stopped early has no verdict."""
        if self.stop is None:
            return ExitStatus.OK
        is_bad_input = self.stop.code is StopCode.BAD_INPUT
        return ExitStatus.BAD_INPUT if is_bad_input else ExitStatus.NO_VERDICT

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """Return the result as the public JSON of its mode. This gives the keys that all share."""
        return {**self.spending.as_json(), "stopped": self.stop.message if self.stop else None}
