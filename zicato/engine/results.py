"""The part of a result that every job has, and its form as JSON."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from zicato.engine.stops import Stop, StopCode
from zicato.llm.prices import price_source
from zicato.running.billing import Costs
from zicato.running.record import Usage


class ExitStatus(IntEnum):
    """How a job went, as the exit status of a command. The numbers agree with pytest's."""

    OK = 0
    BLOCKED = 1
    NO_VERDICT = 2
    BAD_INPUT = 4


@dataclass(frozen=True, kw_only=True)
class Spending:
    """The runs, model calls, tokens and dollars that a job has used."""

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
    by_version: Mapping[str, Usage] = field(default_factory=dict)
    """The usage of the harness, by the version that ran."""
    unpriced: Sequence[str] = ()
    """The reasons for which calls have no price, each with its remedy."""
    price_source: str = ""
    """Where list prices came from, if the calls were priced by an earlier command."""

    @property
    def usd(self) -> float | None:
        """The price of all calls. It is None if there is no call, or one has no price."""
        return Usage.total(self.usage.values()).usd

    @property
    def costs(self) -> Costs:
        """The part that is about money, in the form that is stored and shown."""
        parts = [*self.usage.values(), *self.by_version.values()]
        has_price = any(usage.calls and usage.usd is not None for usage in parts)
        return Costs(
            by_role=dict(self.usage),
            by_version=dict(self.by_version),
            unpriced=list(self.unpriced),
            price_source=(self.price_source or price_source()) if has_price else "",
        )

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
                "usd": self.usd,
                **{role: usage.model_dump() for role, usage in self.usage.items()},
                "by_version": [
                    {"version": name, **usage.model_dump()}
                    for name, usage in self.by_version.items()
                ],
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

    @property
    def cautions(self) -> list[str]:
        """What a reader should check before trusting the result, a sentence for each."""
        return []

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """Return the result as the public JSON of its mode. This gives the keys that all share."""
        return {
            **self.spending.as_json(),
            "warnings": [*self.cautions, *self.spending.warnings],
            "stopped": self.stop.message if self.stop else None,
        }
