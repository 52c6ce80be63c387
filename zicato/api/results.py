"""Defines what the functions of the Python API return. The fields are those of the public JSON."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# The verdicts are spelled out here, since importing the jobs would double the time of an import.


@dataclass(frozen=True, kw_only=True)
class Rate:
    """A pass rate, with its 95% interval for new tasks."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class RateChange:
    """The pass rates of two versions. `low` and `high` bound the change on new tasks."""

    before: float
    after: float
    change: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A variant's change in pass rate from the baseline, with its interval for new tasks."""

    change: float
    low: float
    high: float
    verdict: Literal["better", "worse", "not_shown"]
    as_good: bool | None = None
    """Whether a fall of more than the tolerance is ruled out. It is None without a tolerance."""


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    """How one variant did."""

    name: str
    entries: int
    pass_rate: Rate | None
    by_tag: Mapping[str, Rate]
    failing: tuple[str, ...]
    flaky: tuple[str, ...]
    usd: float | None
    tokens: int
    latency_ms: Mapping[str, float] | None
    versus_baseline: Difference | None


@dataclass(frozen=True, kw_only=True, repr=False)
class _JobResult:
    """What every result has. `print` shows it as the terminal does, and a notebook as a table."""

    exit_status: int
    """The status with which pytest ended."""
    stopped: str | None
    """Why the job ended early, if it did."""
    warnings: tuple[str, ...]
    """What to check before trusting the result."""
    usd: float | None
    """What the job is estimated to have spent, if that is known."""
    _exported: Mapping[str, Any] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--zicato-json` writes it."""
        return copy.deepcopy(dict(self._exported["data"]))

    def rows(self) -> list[dict[str, Any]]:
        """Return a dict for each run, which `pandas.DataFrame` takes as they are."""
        return copy.deepcopy(list(self._exported["rows"]))

    def __repr__(self) -> str:
        return str(self._exported["text"])

    def _repr_html_(self) -> str:
        return str(self._exported["html"])


@dataclass(frozen=True, kw_only=True, repr=False)
class EvalResult(_JobResult):
    """The result of `zicato.evaluate` and of `zicato.compare`."""

    id: str
    variants: tuple[VariantResult, ...]
    """The variants in the order in which they were named. The first is the baseline."""

    @property
    def pass_rate(self) -> Rate | None:
        """The pass rate of the first variant. It is None if runs are missing."""
        return self.variants[0].pass_rate


@dataclass(frozen=True, kw_only=True, repr=False)
class GateResult(_JobResult):
    """The result of `zicato.gate`."""

    verdict: Literal["better", "worse", "no_regression_shown", "unchanged", "undecided"]
    pass_rate: RateChange | None


@dataclass(frozen=True, kw_only=True, repr=False)
class EvolveResult(_JobResult):
    """The result of `zicato.evolve`."""

    epoch: str
    champion: str
    pass_rate: RateChange | None
