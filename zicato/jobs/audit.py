"""`zicato board audit` and `preflight`: is the board's signal larger than its noise?"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato._util.text import count
from zicato.contract.settings import Project
from zicato.engine.budget import Stopped
from zicato.engine.cache import RunCache
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.events import Listener
from zicato.engine.job import NO_VERDICT, Job
from zicato.jobs.evolve.plan import EvolveOptions, Plan, Structures
from zicato.mutation.degrade import degraded
from zicato.report.summary import Summary
from zicato.report.terminal import text
from zicato.report.terminal.text import Line
from zicato.running.record import RunRecord
from zicato.scoring.loss import Loss
from zicato.source.snapshot import Snapshot
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate, noise
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.pairs import Unfinished
from zicato.workspace.health import Finding, margin_findings
from zicato.workspace.records import NoiseFloor

PROBE_SWEEPS = 2


@dataclass(frozen=True)
class Probe:
    point: str
    delta: float | None
    """The degraded copy's loss minus the champion's. None if it only crashed, or broke a grader."""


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


def _verdict(findings: Sequence[Finding]) -> str:
    severities = {finding.severity for finding in findings}
    if "critical" in severities:
        return "refuse"
    return "warn" if "warning" in severities else "ok"


class _ChampionOnly(RunCache):
    """A degraded copy is no generation, so its runs are not stored."""

    def store(self, record: RunRecord, snapshot: Snapshot) -> None:
        if record.generation == self._epoch.config.champion:
            super().store(record, snapshot)


class Audit(Job):
    """With no `points` to degrade, this is the audit."""

    summary: CalibrationSummary
    status_at_cap = NO_VERDICT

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
        champion, self._train = summary.champion, self._plan.split(epoch.config.holdout).train
        snapshots = {champion: epoch.snapshot(champion)}
        copies = itertools.islice(
            degraded(snapshots[champion], self._plan.checked.surface), self._points
        )
        probes = {f"probe{number}": copy for number, copy in enumerate(copies, 1)}
        snapshots |= {name: snapshot for name, (_, snapshot) in probes.items()}
        self._announce(len(probes))

        self._bench = CachingEvaluator(self.launcher, self._cache, snapshots.__getitem__, champion)
        first = self._cache.allocator.draws.next  # so that a second audit replays nothing
        numbers = [self._bench.replicate("audit", str(first + i)) for i in range(self._sweeps)]
        losses = self._measure(champion, numbers)
        scalars = noise.sweep_scalars(scorer, losses)
        summary.floor = epoch.config.noise_floor = NoiseFloor(
            generation=champion,
            sweeps=self._sweeps,
            delta_std=noise.delta_std(
                scorer, losses, scorer.scoring.tournament.resolved.replicates
            ),
            max_abs_delta=max(scalars) - min(scalars),
        )
        epoch.save()
        summary.findings += margin_findings(scorer.scoring, summary.floor)
        for name, (point, _) in probes.items():
            try:
                score = scorer.score(self._measure(name, numbers[:PROBE_SWEEPS]))
            except Unfinished:
                summary.probes.append(Probe(point, None))
                continue
            crashed = score.not_completed == score.runs
            summary.probes.append(
                Probe(point, None if crashed else score.scalar - statistics.fmean(scalars))
            )
        if self._points:
            summary.findings += [*self._window(summary.floor), *self._holdout_note()]
            summary.verdict = _verdict(summary.findings)

    def lines(self, width: int, verbose: bool) -> Iterator[Line]:
        summary = self.summary
        if floor := summary.floor:
            yield Line(
                f"Noise floor of {floor.generation}: delta_std {floor.delta_std:.3g}, "
                f"widest gap {floor.max_abs_delta:.3g} in {floor.sweeps} sweeps"
            )
            advice = "any; no noise was seen"
            if floor.delta_std:
                margin = noise.recommended_margin(floor.delta_std)
                advice = f"{margin:.3g} ({noise.MARGIN_FACTOR} x delta_std)"
            yield Line(f"Recommended promote_margin: {advice}")
        for probe in summary.probes:
            useless = "it crashed or broke a grader, which shows nothing"
            result = useless if probe.delta is None else f"loss {probe.delta:+.3f}"
            yield Line(f"With {probe.point} degraded: {result}")
        yield from text.finding_lines(summary.findings)
        if summary.verdict:
            tones: dict[str, text.Tone] = {"ok": "good", "warn": "warning", "refuse": "bad"}
            yield Line(f"Verdict: {summary.verdict} (advice only)", tones[summary.verdict])
        yield from text.closing_lines(summary)

    def _announce(self, probes: int) -> None:
        runs = (self._sweeps + PROBE_SWEEPS * probes) * len(self._train)
        plan = f"{self._sweeps} sweeps of {self.summary.champion}"
        if probes:
            copies = count(probes, "degraded copy", "degraded copies")
            plan += f" and {PROBE_SWEEPS} of each of {copies}"
        entries = count(len(self._train), "train entry", "train entries")
        self.listener(
            Line(f"zicato: this {self.summary.mode} spends {runs:,} runs: {plan}, on {entries}")
        )
        if cap := self.ledger.limit_exceeded_by(runs):
            raise Stopped(f"nothing was spent, since finishing would have {cap}")

    def _measure(self, generation: str, numbers: Sequence[int]) -> dict[str, list[Loss]]:
        units = [RunKey(generation, entry, number) for number in numbers for entry in self._train]
        losses = self._bench.run(units)
        if absent := [unit for unit in units if unit not in losses]:
            raise Unfinished(self._bench.grading_error(absent[0]))
        return {e: [losses[RunKey(generation, e, n)] for n in numbers] for e in self._train}

    def _window(self, floor: NoiseFloor) -> Iterator[Finding]:
        scoring, summary = self.contract.scoring, self.summary
        deltas = [abs(probe.delta) for probe in summary.probes if probe.delta is not None]
        signal = summary.signal = max(deltas, default=None)
        # The signal must stand out from its own noise, and from a duel's if one duel decides.
        per_sweep = floor.delta_std * (scoring.tournament.resolved.replicates / 2) ** 0.5
        deviation = per_sweep * (1 / PROBE_SWEEPS + 1 / floor.sweeps) ** 0.5
        if scoring.by_margin_alone:
            deviation = max(deviation, floor.delta_std)
        bar = noise.recommended_margin(deviation)
        if signal is None:
            cause = "No mutation point could be degraded without crashing every run."
            yield Finding(
                "no_signal_measured", "warning", cause, "Mark a prompt or a number, and try again."
            )
        elif signal <= bar + FLOAT_TOLERANCE:
            yield Finding(
                "empty_window",
                "critical",
                f"Degrading a point moved the loss by {signal:.3g} at most, which does not clear "
                f"the noise ({bar:.3g}), so no margin can be defended.",
                "Add entries that depend on the mutation points, or cut the noise with replicates.",
            )
        elif scoring.promote_margin > signal + FLOAT_TOLERANCE:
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
        if size and not scoring.is_sample:  # on a sample, no single entry can veto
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
