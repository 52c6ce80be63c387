"""`zicato board audit` and `preflight`: is the board's signal larger than its noise?"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato.contract.settings import Project
from zicato.evolve.bench import Bench
from zicato.evolve.cache import Cache
from zicato.evolve.events import Listener
from zicato.evolve.job import Job
from zicato.evolve.ledger import Halt
from zicato.evolve.plan import EvolveOptions, Plan, Structures
from zicato.mutation.degrade import degraded
from zicato.mutation.snapshot import Snapshot
from zicato.report import text
from zicato.report.health import Finding, margin_findings
from zicato.report.summary import Summary
from zicato.report.text import Line
from zicato.running.record import RunRecord
from zicato.scoring.loss import Loss
from zicato.text import count
from zicato.tournament import gate, noise
from zicato.tournament.arena import Unit
from zicato.tournament.verdict import NOISE
from zicato.workspace.records import NoiseFloor

PROBE_SWEEPS = 2


@dataclass(frozen=True)
class Probe:
    point: str
    delta: float
    """The degraded copy's loss minus the champion's."""
    crashed: bool


@dataclass(kw_only=True)
class CalibrationSummary(Summary):
    mode: str
    epoch: str
    champion: str
    floor: NoiseFloor | None = None
    probes: list[Probe] = field(default_factory=list)
    signal: float | None = None
    findings: list[Finding] = field(default_factory=list)
    verdict: str | None = None

    def as_json(self) -> dict[str, Any]:
        floor = self.floor
        data = {
            "mode": self.mode,
            "epoch": self.epoch,
            "champion": self.champion,
            **super().as_json(),
            "delta_std": floor.delta_std if floor else None,
            "max_abs_delta": floor.max_abs_delta if floor else None,
            "recommended_margin": noise.recommended_margin(floor.delta_std) if floor else None,
            "findings": [asdict(finding) for finding in self.findings],
        }
        probes = [asdict(probe) for probe in self.probes]
        preflight = {"verdict": self.verdict, "signal": self.signal, "probes": probes}
        return data | preflight if self.mode == "preflight" else data


class _ChampionOnly(Cache):
    """A degraded copy is no generation, so its runs are not stored."""

    def store(self, record: RunRecord, snapshot: Snapshot) -> None:
        if record.generation == self._epoch.config.champion:
            super().store(record, snapshot)


class Calibration(Job):
    """With no `points` to degrade, this is the audit."""

    summary: CalibrationSummary
    status_at_cap = 2

    def __init__(
        self,
        project: Project,
        options: EvolveOptions,
        structures: Structures,
        runs: int,
        points: int = 0,
    ) -> None:
        super().__init__(options)
        self._plan, self._sweeps, self._points = Plan(project, options, structures), runs, points
        self.project, self.contract = self._plan.project, self._plan.contract

    def open(self, listener: Listener) -> None:
        self._held.enter_context(self._plan.workspace.writing())
        self._epoch = epoch = self._plan.open_epoch(listener)
        self._cache = _ChampionOnly(self.project, epoch, self.contract.board, self.seed, fast=True)
        mode = "preflight" if self._points else "audit"
        self.summary = CalibrationSummary(
            self.ledger.spending, mode=mode, epoch=epoch.id, champion=epoch.config.champion
        )

    def work(self) -> None:
        epoch, summary, scorer = self._epoch, self.summary, self._plan.scorer
        champion, self._train = summary.champion, self._plan.slices(epoch.config.holdout).train
        snapshots = {champion: epoch.snapshot(champion)}
        copies = itertools.islice(
            degraded(snapshots[champion], self._plan.checked.surface), self._points
        )
        probes = {f"probe{number}": copy for number, copy in enumerate(copies, 1)}
        snapshots |= {name: snapshot for name, (_, snapshot) in probes.items()}
        self._announce(len(probes))

        self._bench = Bench(self.launcher, self._cache, snapshots.__getitem__, champion)
        first = self._cache.allocator.draws.next  # so that a second audit replays nothing
        numbers = [self._bench.replicate("audit", str(first + i)) for i in range(self._sweeps)]
        losses = self._measure(champion, numbers)
        scalars = noise.sweep_scalars(scorer, losses)
        summary.floor = epoch.config.noise_floor = NoiseFloor(
            generation=champion,
            runs=self._sweeps,
            delta_std=noise.delta_std(
                scorer, losses, scorer.scoring.tournament.resolved.replicates
            ),
            max_abs_delta=max(scalars) - min(scalars),
        )
        epoch.save()
        summary.findings += margin_findings(scorer.scoring, summary.floor)
        for name, (point, _) in probes.items():
            score = scorer.score(self._measure(name, numbers[:PROBE_SWEEPS]))
            delta = score.scalar - statistics.fmean(scalars)
            summary.probes.append(Probe(point, delta, score.not_completed == score.runs))
        if self._points:
            summary.findings += [*self._window(summary.floor), *self._holdout_note()]
            severities = {finding.severity for finding in summary.findings}
            summary.verdict = (
                "refuse"
                if "critical" in severities
                else "warn"
                if "warning" in severities
                else "ok"
            )

    def lines(self, width: int, verbose: bool) -> Iterator[Line]:
        summary = self.summary
        if floor := summary.floor:
            yield Line(
                f"Noise floor of {floor.generation}: delta_std {floor.delta_std:.3g}, "
                f"widest gap {floor.max_abs_delta:.3g} in {floor.runs} sweeps"
            )
            advice = f"{noise.recommended_margin(floor.delta_std):.3g} (2.5 x delta_std)"
            yield Line(
                "Recommended promote_margin: "
                f"{advice if floor.delta_std else 'any; no noise was seen'}"
            )
        for probe in summary.probes:
            result = (
                "every run crashed, which shows nothing"
                if probe.crashed
                else f"loss {probe.delta:+.3f}"
            )
            yield Line(f"With {probe.point} degraded: {result}")
        yield from text.finding_lines(summary.findings)
        if summary.verdict:
            tones: dict[str, text.Tone] = {"ok": "good", "warn": "warning", "refuse": "bad"}
            yield Line(f"Verdict: {summary.verdict} (advice only)", tones[summary.verdict])
        yield from text.closing_lines(summary)

    def _announce(self, probes: int) -> None:
        runs = (self._sweeps + PROBE_SWEEPS * probes) * len(self._train)
        plan = f"{self._sweeps} sweeps of {self.summary.champion}"
        plan += (
            f" and {PROBE_SWEEPS} of each of {count(probes, 'degraded copy', 'degraded copies')}"
            * bool(probes)
        )
        entries = count(len(self._train), "train entry", "train entries")
        self.listener(
            Line(f"zicato: this {self.summary.mode} spends {runs:,} runs: {plan}, on {entries}")
        )
        if cap := self.ledger.in_the_way(runs):
            raise Halt(f"nothing was spent, since finishing would have {cap}")

    def _measure(self, generation: str, numbers: Sequence[int]) -> dict[str, list[Loss]]:
        units = [Unit(generation, entry, number) for number in numbers for entry in self._train]
        losses = self._bench.run(units)
        if absent := [unit for unit in units if unit not in losses]:
            raise Halt(self._bench.why_absent(absent[0]))
        return {e: [losses[Unit(generation, e, n)] for n in numbers] for e in self._train}

    def _window(self, floor: NoiseFloor) -> Iterator[Finding]:
        scoring, summary = self.contract.scoring, self.summary
        signal = summary.signal = max(
            (abs(p.delta) for p in summary.probes if not p.crashed), default=None
        )
        # A sequential test gathers sweeps, so it can use a signal that one duel could not.
        bar = (
            noise.recommended_margin(floor.delta_std)
            if scoring.by_margin_alone
            else floor.delta_std
        )
        if signal is None:
            cause = "No mutation point could be degraded without crashing every run."
            yield Finding(
                "no_signal_measured", "warning", cause, "Mark a prompt or a number, and try again."
            )
        elif signal <= bar + NOISE:
            yield Finding(
                "empty_window",
                "critical",
                f"Degrading a point moved the loss by {signal:.3g} at most, which does not clear "
                f"the noise ({bar:.3g}), so no margin can be defended.",
                "Add entries that depend on the mutation points, or cut the noise with replicates.",
            )
        elif scoring.promote_margin > signal + NOISE:
            yield Finding(
                "margin_above_achievable",
                "warning",
                f"promote_margin is {scoring.promote_margin:g}, "
                f"and degrading a point moved the loss by {signal:.3g}.",
                "That is room to lose, not to gain. "
                "Check the margin against what a real fix is worth.",
            )

    def _holdout_note(self) -> Iterator[Finding]:
        scoring, size = self.contract.scoring, len(self._epoch.config.holdout)
        if size:
            yield Finding(
                "holdout_note",
                "info",
                f"One of the {size} holdout entries moves its loss by about "
                f"{scoring.pass_weight / size:.3g}; "
                f"its margin is {gate.holdout_margin(scoring):g}, "
                f"and {scoring.holdout_entry_regression_budget} may break.",
                "To let one entry slip, raise both holdout_margin and "
                "holdout_entry_regression_budget.",
            )
