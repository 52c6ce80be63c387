"""Turns a number of runs into dollars and time, by what the last stored runs took."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from zicato._util.text import count
from zicato.contract.variants import WORKTREE
from zicato.report.money import dollars, price_note
from zicato.running.record import RunRecord, Usage
from zicato.tournament.cost.estimate import Cost
from zicato.workspace.epoch import Epoch
from zicato.workspace.results import Results, StoredResult
from zicato.workspace.store import Workspace

MOST_RUNS_READ = 2_000
"""So many runs give a steady mean, and reading them takes well under a second."""
NO_BASIS = "To estimate dollars and time too, store some runs first, as with `zicato eval`."


@dataclass(frozen=True, kw_only=True)
class Basis:
    """Holds what an average run took, and which stored runs that is known from."""

    source: str
    """A generation such as `e0:v3`, or a result's variant such as `r3:worktree`."""
    date: str
    runs: int
    usd_per_run: float | None
    """The price of the harness's and the graders' calls, if the runs have one."""
    seconds_per_run: float
    concurrency: int

    def usd(self, runs: int) -> float | None:
        return None if self.usd_per_run is None else runs * self.usd_per_run

    def seconds(self, runs: int) -> float:
        """Return how long so many runs take, if as many as possible are made at once."""
        return runs * self.seconds_per_run / max(min(self.concurrency, runs), 1)


class _StoredRuns(NamedTuple):
    made_at: str
    source: str
    runs: Iterable[RunRecord]


def find_basis(workspace: Workspace, concurrency: int) -> Basis | None:
    """Return the averages of the champion's runs or of the latest result's, whichever are newer."""
    epoch = workspace.current()
    result = Results(workspace.folder).latest()
    found = [*([_of_epoch(epoch)] if epoch else []), *([_of_result(result)] if result else [])]
    for made_at, source, records in sorted(found, key=lambda stored: stored.made_at, reverse=True):
        scored = (run for run in records if run.scored)
        if not (runs := list(itertools.islice(scored, MOST_RUNS_READ))):
            continue
        harness = Usage.total(run.usage for run in runs)
        usd = Usage.total([harness, *(run.grader_usage for run in runs)]).usd
        return Basis(
            source=source,
            date=made_at[:10],
            runs=len(runs),
            usd_per_run=None if usd is None or harness.is_empty else usd / len(runs),
            seconds_per_run=statistics.fmean(run.runtime_ms for run in runs) / 1000,
            concurrency=concurrency,
        )
    return None


def proposer_usd_per_round(workspace: Workspace) -> float | None:
    """Return what the proposer cost per round in the latest evolve that played one, if known."""
    epoch = workspace.current()
    played = [past for past in (epoch.invocations() if epoch else []) if past.rounds]
    if not played or (costs := played[-1].costs) is None:
        return None
    usd = costs.by_role["proposer"].usd
    return None if usd is None else usd / played[-1].rounds


def estimate_json(cost: Cost, basis: Basis | None) -> dict[str, Any]:
    """Return the keys of `zicato cost --json` that are about dollars and time."""
    cases = {"min": cost.min_runs, "typical": cost.typical_runs, "max": cost.max_runs}
    return {
        **{f"{case}_usd": basis and basis.usd(runs) for case, runs in cases.items()},
        **{f"{case}_seconds": basis and basis.seconds(runs) for case, runs in cases.items()},
        "based_on": basis and asdict(basis),
    }


def estimate_sentences(cost: Cost, basis: Basis | None) -> Iterator[str]:
    """Yield the dollars and the time that the runs take, and what that estimate rests on."""
    if basis is None:
        yield NO_BASIS
        return
    usd = _range(cost, lambda runs: dollars(basis.usd(runs)))
    time = _range(cost, lambda runs: duration(basis.seconds(runs)))
    time += f", with {count(basis.concurrency, 'run')} at a time"
    each = duration(basis.seconds_per_run)
    if basis.usd_per_run is None:
        yield f"These runs take {time}."
    else:
        yield f"These runs cost {usd}, and take {time}."
        each = f"{dollars(basis.usd_per_run)} and {each}"
    yield (
        f"That rests on {count(basis.runs, 'stored run')} of {basis.source}, from {basis.date}, "
        f"which took {each} on average. The time is that of the harness alone."
    )
    if basis.usd_per_run is None:
        yield (
            "Those runs have no price. For dollars, have the harness report its model calls, give "
            "any unknown model a price in [tool.zicato.prices], and run `zicato eval`."
        )
    else:
        yield price_note()


def _range(cost: Cost, amount: Callable[[int], str]) -> str:
    """Return the amount for the typical number of runs, with those for the least and the most."""
    least, most = amount(cost.min_runs), amount(cost.max_runs)
    return f"about {amount(cost.typical_runs)}" + ("" if least == most else f" ({least} to {most})")


def _of_epoch(epoch: Epoch) -> _StoredRuns:
    config = epoch.config
    created_at = epoch.experiment(config.champion).created_at
    made_at = max([created_at, *(past.updated_at for past in epoch.invocations())])
    return _StoredRuns(made_at, f"{config.id}:{config.champion}", epoch.runs.of(config.champion))


def _of_result(result: StoredResult) -> _StoredRuns:
    """Return the runs of the working tree if it is among the variants, or else the baseline's."""
    variants = result.header.variants
    variant = WORKTREE if WORKTREE in variants else variants[0]
    runs = (run for run in result.runs() if run.generation == variant)
    return _StoredRuns(result.header.started_at, f"{result.id}:{variant}", runs)


def duration(seconds: float) -> str:
    """Return a time such as "0.04 s", "12 s", "25 min" or "3.5 h"."""
    if seconds < 10:
        return f"{round(seconds, 3):.2g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
