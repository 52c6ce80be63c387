"""Turns the runs of several variants into pass rates, differences and costs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any, Literal, NamedTuple

from zicato.contract.board import Entry
from zicato.jobs.eval.store import RunSummary
from zicato.running.record import Usage
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.stats.intervals import Interval, change_among_several, rate_on_new_tasks

Runs = Mapping[str, Sequence[RunSummary]]
"""One variant's runs, by entry."""
Verdict = Literal["better", "worse", "not_shown"]
CostUnit = Literal["usd", "tokens"]


class TagScore(NamedTuple):
    """Holds the pass rate of the entries that have one tag."""

    entries: int
    pass_rate: Interval


@dataclass(frozen=True)
class Difference:
    """A variant's change in pass rate from the baseline, on new tasks."""

    change: Interval
    tolerance: float | None

    @property
    def verdict(self) -> Verdict:
        if self.change.low > 0:
            return "better"
        return "worse" if self.change.high < 0 else "not_shown"

    @property
    def as_good(self) -> bool | None:
        """Whether a fall of more than the tolerance is ruled out, if a tolerance was given."""
        return None if self.tolerance is None else self.change.low >= -self.tolerance

    def as_json(self) -> dict[str, Any]:
        change, low, high = vars(self.change).values()
        as_good = {} if self.as_good is None else {"as_good": self.as_good}
        return {"change": change, "low": low, "high": high, "verdict": self.verdict, **as_good}


@dataclass(frozen=True, kw_only=True)
class VariantScore:
    """How one variant did. While runs are missing, it has only counts and costs."""

    name: str
    entries: int
    runs: int
    passed_runs: int
    not_completed: Mapping[str, int]
    """How many runs crashed or timed out, by status."""
    usage: Usage
    """What the harness used in all its runs. The graders are not included."""
    latency_ms: tuple[float, float] | None
    """The median and the 95th percentile."""
    pass_rate: Interval | None = None
    passes_every_time: Interval | None = None
    by_tag: Mapping[str, TagScore] = field(default_factory=dict)
    entry_scores: Mapping[str, float] = field(default_factory=dict)
    failing: Sequence[str] = ()
    """The entries that passed no run."""
    flaky: Sequence[str] = ()
    """The entries that passed some runs, and failed others."""
    versus_baseline: Difference | None = None
    is_pareto_optimal: bool | None = None
    """Whether no variant beats it on pass rate and cost together. None if a cost is unknown."""

    def cost(self, unit: CostUnit) -> float | None:
        return self.usage.usd if unit == "usd" else self.usage.tokens or None

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "entries": self.entries,
            "runs": self.runs,
            "pass_rate": self.pass_rate and asdict(self.pass_rate),
            "passes_every_time": self.passes_every_time and asdict(self.passes_every_time),
            "by_tag": {
                tag: {"entries": found.entries, **asdict(found.pass_rate)}
                for tag, found in self.by_tag.items()
            },
            "failing": list(self.failing),
            "flaky": list(self.flaky),
            "not_completed": sum(self.not_completed.values()),
            "usd": self.usage.usd,
            "tokens": self.usage.tokens,
            "latency_ms": self.latency_ms
            and dict(zip(("p50", "p95"), self.latency_ms, strict=True)),
            "versus_baseline": self.versus_baseline and self.versus_baseline.as_json(),
            "pareto_optimal": self.is_pareto_optimal,
        }


def count_runs(name: str, runs: Runs) -> VariantScore:
    """Return a variant's counts and costs, which mean something even if runs are missing."""
    every_run = [run for of_entry in runs.values() for run in of_entry]
    failed = (run.status for run in every_run if run.is_scored and run.status != "completed")
    # A run that crashed says nothing of how long a reply takes.
    times = sorted(run.runtime_ms for run in every_run if run.status != "crashed")
    return VariantScore(
        name=name,
        entries=len(runs),
        runs=len(every_run),
        passed_runs=sum(run.succeeded for run in every_run),
        not_completed=Counter(failed),
        usage=Usage.total(run.usage for run in every_run),
        latency_ms=(_percentile(times, 0.5), _percentile(times, 0.95)) if times else None,
    )


def score_variants(
    runs: Mapping[str, Runs], entries: Sequence[Entry], tolerance: float | None
) -> list[VariantScore]:
    """Score variants that have every run. The first is the baseline."""
    graded = [entry for entry in entries if entry.has_verdict]
    scores = [_score(name, of_variant, graded) for name, of_variant in runs.items()]
    if len(scores) == 1 or not graded:
        return scores
    baseline, *others = scores
    for index, variant in enumerate(others, 1):
        before, after = baseline.entry_scores, variant.entry_scores
        changes = [(entry.weight, after[entry.id] - before[entry.id]) for entry in graded]
        difference = Difference(change_among_several(changes, len(others)), tolerance)
        scores[index] = replace(variant, versus_baseline=difference)
    if (unit := cost_unit(scores)) is None:
        return scores
    return [
        replace(score, is_pareto_optimal=not any(_beats(other, score, unit) for other in scores))
        for score in scores
    ]


def cost_unit(scores: Sequence[VariantScore]) -> CostUnit | None:
    """Return the unit in which the cost of every variant is known, if there is one."""
    units: tuple[CostUnit, ...] = ("usd", "tokens")
    return next((unit for unit in units if all(s.cost(unit) is not None for s in scores)), None)


def _score(name: str, runs: Runs, graded: Sequence[Entry]) -> VariantScore:
    """Score one variant on the entries that can pass or fail."""
    counted = count_runs(name, runs)
    if not graded:
        return counted
    means = {entry.id: fmean(run.score or 0.0 for run in runs[entry.id]) for entry in graded}
    outcomes = {entry.id: {run.succeeded for run in runs[entry.id]} for entry in graded}
    tagged = defaultdict(list)
    for entry in graded:
        for tag in set(entry.tags):
            tagged[tag].append(entry)

    def rate(entries: Sequence[Entry], scores: Mapping[str, float]) -> Interval:
        return rate_on_new_tasks([(entry.weight, scores[entry.id]) for entry in entries])

    always = {entry: float(seen == {True}) for entry, seen in outcomes.items()}
    return replace(
        counted,
        pass_rate=rate(graded, means),
        passes_every_time=rate(graded, always) if counted.runs > counted.entries else None,
        by_tag={
            tag: TagScore(len(tagged[tag]), rate(tagged[tag], means)) for tag in sorted(tagged)
        },
        entry_scores=means,
        failing=[entry for entry, seen in outcomes.items() if seen == {False}],
        flaky=[entry for entry, seen in outcomes.items() if len(seen) > 1],
    )


def _beats(first: VariantScore, second: VariantScore, unit: CostUnit) -> bool:
    """Return whether `first` is better in pass rate or in cost, and worse in neither."""
    assert first.pass_rate
    assert second.pass_rate
    gain = first.pass_rate.estimate - second.pass_rate.estimate
    saving = (second.cost(unit) or 0) - (first.cost(unit) or 0)
    return min(gain, saving) >= -FLOAT_TOLERANCE and max(gain, saving) > FLOAT_TOLERANCE


def _percentile(ordered: Sequence[float], share: float) -> float:
    """Return the smallest value that at least this share of the values do not exceed."""
    return round(ordered[math.ceil(share * len(ordered)) - 1], 1)
