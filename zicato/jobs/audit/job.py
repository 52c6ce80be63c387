"""Measures the champion against itself and, in a preflight, against copies that were made worse."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zicato.contract.settings import Project
from zicato.engine.cache import RunCache
from zicato.engine.evaluator import CachingEvaluator, Version
from zicato.engine.events import Event, Listener
from zicato.engine.job import Execution, Job
from zicato.engine.runner import Runner
from zicato.engine.stops import StopCode, Stopped
from zicato.jobs.audit import findings
from zicato.jobs.audit.result import AuditResult, Mode, Probe
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.plan import Plan, Structures
from zicato.mutation.degrade import degraded
from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament import noise
from zicato.tournament.evaluator import Cell, Evaluator, SideBySide
from zicato.tournament.replicates import ReplicateKey
from zicato.workspace.epoch import Epoch
from zicato.workspace.health import margin_findings
from zicato.workspace.records import NoiseFloor

PROBE_SWEEPS = 2
"""The sweeps of each degraded copy. It is meant to be plainly worse, so few are enough."""


@dataclass(frozen=True, kw_only=True)
class AuditStarted(Event):
    """An audit or a preflight is about to make its runs."""

    mode: Mode
    champion: str
    entries: int
    sweeps: int
    probes: int

    @property
    def runs(self) -> int:
        return (self.sweeps + PROBE_SWEEPS * self.probes) * self.entries


class _ChampionOnlyCache(RunCache):
    """Stores the champion's runs. A degraded copy is no generation, so its runs are dropped."""

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        if record.generation == self._epoch.config.champion:
            super().write(record, snapshot)


class Audit(Job[AuditResult]):
    """Runs `runs` sweeps of the champion. With `points` to degrade as well, it is a preflight."""

    def __init__(
        self,
        project: Project,
        options: EvolveOptions,
        structures: Structures,
        *,
        runs: int,
        points: int = 0,
    ) -> None:
        self._plan = Plan(project, options, structures)
        self._sweeps = runs
        self._points = points
        super().__init__(self._plan.project, self._plan.contract, options)

    def run(self, runner: Runner, listener: Listener) -> AuditResult:
        plan = self._plan
        plan.require_whole_board(runner.entries)
        with plan.workspace.writing():
            epoch = plan.open_epoch(listener)
            board = self.contract.board
            cache = _ChampionOnlyCache(self.project, epoch, board, seed=self.seed, fast=True)
            execution = Execution(self, runner, listener)
            result = AuditResult(
                spending=execution.budget.spending(),
                mode="preflight" if self._points else "audit",
                epoch=epoch.id,
                champion=epoch.config.champion,
            )
            with execution.running():
                result = self._measure(execution, epoch, cache, result)
        return replace(result, spending=execution.budget.spending(), stop=execution.stop)

    def _measure(
        self, execution: Execution, epoch: Epoch, cache: RunCache, result: AuditResult
    ) -> AuditResult:
        """Make the runs, store the noise floor, and return the result with all that they show."""
        champion = result.champion
        scorer = self._plan.scorer
        train = self._plan.split(epoch.config.holdout).train
        source = epoch.snapshot(champion)
        copies = itertools.islice(degraded(source, self._plan.checked.surface), self._points)
        versions = {champion: Version(source)}
        points = {}
        for number, (point, snapshot) in enumerate(copies, 1):
            versions[f"probe{number}"] = Version(snapshot)
            points[f"probe{number}"] = point
        self._announce(execution, result, entries=len(train), probes=len(points))

        evaluator = CachingEvaluator(execution, cache, versions.__getitem__, baseline=champion)
        first = cache.allocator.draws.next  # so that a second audit reuses no run of the first
        keys = (ReplicateKey("audit", first + sweep) for sweep in range(self._sweeps))
        cells = [(entry, number) for number in map(evaluator.replicate, keys) for entry in train]
        losses = SideBySide(evaluator, [champion], cells).by_entry(champion)
        scalars = noise.sweep_scalars(scorer, losses)
        replicates = scorer.scoring.tournament.resolved.replicates
        floor = NoiseFloor(
            generation=champion,
            sweeps=self._sweeps,
            delta_std=noise.delta_std(scorer, losses, replicates),
            max_abs_delta=max(scalars) - min(scalars),
        )
        epoch.config.noise_floor = floor
        epoch.save()
        result = replace(result, floor=floor, findings=[*margin_findings(scorer.scoring, floor)])

        with execution.recording_stops():  # the noise floor stands, even if the probes are cut off
            for name, point in points.items():
                loss = self._probe_loss(evaluator, name, cells[: PROBE_SWEEPS * len(train)])
                delta = None if loss is None else loss - statistics.fmean(scalars)
                result = replace(result, probes=[*result.probes, Probe(point, delta)])
            if self._points:
                result = self._with_advice(result, floor, len(epoch.config.holdout))
        return result

    def _announce(
        self, execution: Execution, result: AuditResult, *, entries: int, probes: int
    ) -> None:
        """Tell the listener how many runs will be made. Raises `Stopped` if a cap is too low."""
        started = AuditStarted(
            mode=result.mode,
            champion=result.champion,
            entries=entries,
            sweeps=self._sweeps,
            probes=probes,
        )
        execution.listener(started)
        if cap := execution.budget.limit_exceeded_by(now=started.runs):
            raise Stopped(
                StopCode.CAP_TOO_LOW,
                f"this {result.mode} needs {started.runs:,} runs, which would exceed {cap.cap}, so "
                "nothing was spent. Raise the limit, or ask for fewer runs.",
            )

    def _probe_loss(self, evaluator: Evaluator, name: str, cells: Sequence[Cell]) -> float | None:
        """Return a degraded copy's loss, or None if it only crashed, or made a grader fail."""
        runs = SideBySide(evaluator, [name], cells)
        if runs.missing:
            return None
        score = self._plan.scorer.score(runs.by_entry(name))
        return None if score.not_completed == score.runs else score.scalar

    def _with_advice(self, result: AuditResult, floor: NoiseFloor, holdout: int) -> AuditResult:
        """Return the result with the preflight's signal, findings and verdict."""
        scoring = self.contract.scoring
        deltas = [abs(probe.delta) for probe in result.probes if probe.delta is not None]
        signal = max(deltas, default=None)
        found = [
            *result.findings,
            *findings.signal_findings(scoring, floor, signal, probe_sweeps=PROBE_SWEEPS),
            *findings.holdout_findings(scoring, holdout),
        ]
        return replace(result, signal=signal, findings=found, verdict=findings.advice(found))
