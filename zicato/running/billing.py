"""Adds up model calls and their prices: those of one process, and those of a whole job."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable

from pydantic import Field

from zicato.llm.prices import PriceList, why_unpriced
from zicato.llm.usage import ModelCall
from zicato.running.record import Data, Usage


class Bill:
    """Collects the model calls of one run or one proposal. Any thread may use it.

    A call is priced only when the total is read, so that pricing adds nothing to a run's time.
    """

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self._new: dict[str, ModelCall] = {}
        self._priced: dict[str, tuple[ModelCall, float | None]] = {}
        self._lock = threading.Lock()

    def add(self, key: str, call: ModelCall) -> None:
        """Record a call. It replaces an earlier description of the call with the same key."""
        with self._lock:
            self._new[key] = call

    def calls(self) -> list[Usage]:
        """Return the usage of each call."""
        return [
            Usage(calls=1, input_tokens=call.input, output_tokens=call.output, usd=usd)
            for call, usd in self._with_prices()
        ]

    def total(self) -> Usage:
        return Usage.total(self.calls())

    def unpriced(self) -> set[str]:
        """Return the reasons for which calls have no price, each with its remedy."""
        return {why_unpriced(call) for call, usd in self._with_prices() if usd is None}

    def _with_prices(self) -> list[tuple[ModelCall, float | None]]:
        with self._lock:
            self._priced |= {key: (call, self._prices.usd(call)) for key, call in self._new.items()}
            self._new.clear()
            return list(self._priced.values())


class BillMeter:
    """Adds the calls of a model in this process to a bill."""

    def __init__(self, bill: Bill) -> None:
        self._bill = bill
        self._numbers = itertools.count()

    def usage(self, call: ModelCall) -> None:
        self._bill.add(str(next(self._numbers)), call)

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """Do nothing, since there is no time limit to extend."""

    def outage(self, error: Exception) -> None:
        """Do nothing, since the error is also raised."""


class Costs(Data):
    """Says what the model calls of one or more jobs cost, by role and by version."""

    by_role: dict[str, Usage] = Field(default_factory=dict)
    by_version: dict[str, Usage] = Field(default_factory=dict)
    """The calls of the harness alone."""
    unpriced: list[str] = Field(default_factory=list)
    """The reasons for which calls have no price, each with its remedy."""
    price_source: str = ""
    """Where list prices came from at the time. It is empty if nothing has a price."""

    @property
    def usd(self) -> float | None:
        return Usage.total(self.by_role.values()).usd

    @classmethod
    def total(cls, parts: Iterable[Costs]) -> Costs:
        """Return the sum of several jobs' costs. It names the last one's source of prices."""
        total = cls()
        for part in parts:
            for sums, more in (total.by_role, part.by_role), (total.by_version, part.by_version):
                for name, usage in more.items():
                    sums.setdefault(name, Usage()).add(usage)
            total.unpriced = sorted({*total.unpriced, *part.unpriced})
            total.price_source = part.price_source or total.price_source
        return total
