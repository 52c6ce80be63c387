"""Evolve: round after round of propose, duel, gate and promote."""

from __future__ import annotations

import os
from collections.abc import Iterator

from zicato._util.redaction import Redactor
from zicato._util.text import count, one_line
from zicato.contract.settings import Project
from zicato.engine import events
from zicato.engine.cache import RunCache
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.job import Job
from zicato.jobs.evolve.challengers import candidates
from zicato.jobs.evolve.challengers.factory import ChallengerFactory, Snapshots
from zicato.jobs.evolve.challengers.proposers import create_proposer
from zicato.jobs.evolve.challengers.requests import RequestBuilder
from zicato.jobs.evolve.checks import integrity
from zicato.jobs.evolve.checks.admission import Admission
from zicato.jobs.evolve.measurement import Measuring
from zicato.jobs.evolve.plan import EvolveOptions, Plan, Structures
from zicato.jobs.evolve.progress import Logbook
from zicato.jobs.evolve.project_checks import check_pools, require_points
from zicato.jobs.evolve.record import settle
from zicato.report.summary import EvolveSummary
from zicato.report.terminal import text
from zicato.report.terminal.progress import round_news
from zicato.report.terminal.text import Line
from zicato.source.diff import unified_diff
from zicato.tournament import gate, holdout
from zicato.tournament.round import RoundOutcome, play_round
from zicato.workspace.health import findings
from zicato.workspace.records import Round

IDLE_ROUNDS = 5
"""With only a cap to end it, the loop stops after this many rounds in a row that ran nothing."""


class Evolve(Job):
    summary: EvolveSummary

    def __init__(self, project: Project, options: EvolveOptions, structures: Structures) -> None:
        super().__init__(options)
        self.plan = Plan(project, options, structures)
        self.project, self.contract = self.plan.project, self.plan.contract
        self._rounds = options.rounds or (None if options.caps else 1)
        self._entrants = candidates.candidates(self.plan.checked, options.candidates)
        if not options.epoch and not options.candidates:
            require_points(self.plan.checked, self.plan.checked.live.tree)
        check_pools(self.plan.checked, self.plan.checked.live.tree)

    def open(self, listener: events.Listener) -> None:
        self._held.enter_context(self.plan.workspace.writing())
        if "worktree" in self.plan.options.candidates:
            candidates.require_baseline(self.plan.workspace)
        self._epoch = epoch = self.plan.open_epoch(listener)
        champion, options = epoch.config.champion, self.plan.options
        checked, workspace = self.plan.checked, self.plan.workspace
        self._entrants = candidates.undecided(
            self._entrants, epoch, workspace.generations(epoch), listener
        )
        self._entrants += candidates.former_champion(workspace, epoch, checked, listener)
        if not self._entrants:
            require_points(checked, epoch.snapshot(champion))
        self._pools, warnings = check_pools(checked, epoch.snapshot(champion))
        warnings += [entrant.warning for entrant in self._entrants if entrant.warning]
        self._cache = RunCache(self.project, epoch, self.contract.board, self.seed, options.fast)
        if changed := self._cache.changed:
            warnings.append(
                f"stored runs are not reused, since these changed: {', '.join(changed[:5])}"
            )
        for warning in warnings:
            listener(Line(warning, "warning"))
        self.summary = EvolveSummary(
            self.ledger.spending,
            epoch=epoch.id,
            first_champion=champion,
            champion=champion,
            is_sample=self.contract.scoring.is_sample,
        )

    def lines(self, width: int, verbose: bool) -> Iterator[Line]:
        return text.evolve_lines(self.summary, width, verbose)

    def run(self) -> None:
        redact, workspace = Redactor(os.environ, self.project.root), self.plan.workspace
        self._log = Logbook(
            workspace, self._epoch, self.summary, self.ledger, self.listener, redact
        )
        with self._log.keeping():
            super().run()

    def work(self) -> None:
        plan, epoch, summary = self.plan, self._epoch, self.summary
        snapshots, pool, listener = Snapshots(epoch), self.pool, self.listener
        self.launcher.freeze()
        self._bench = CachingEvaluator(self.launcher, self._cache, snapshots, summary.champion)
        self._admission = Admission(
            epoch, snapshots, plan.checked.surface, self.contract.scoring, pool, listener
        )
        earlier = plan.workspace.remembered(epoch)
        briefer = RequestBuilder(plan.checked, epoch, earlier, plan.scorer, self._cache)
        self._measuring = Measuring(
            plan, epoch, summary, self.ledger, reuse=not self._cache.changed
        )
        self._measuring.reserve()
        self._introduce()
        for warning in briefer.warnings(snapshots(summary.champion)):
            listener(Line(warning, "warning"))
        with (
            create_proposer(plan.checked, self._pools, pool, self.launcher) as staff,
            self.halting(),
        ):
            known = plan.workspace.generations(epoch)
            self._nursery = ChallengerFactory(
                epoch, known, snapshots, staff, briefer, self._admission, plan.scorer, listener
            )
            self._nursery.entrants = self._entrants
            self._play_rounds()
        summary.findings = findings(epoch, plan.workspace.generations(epoch))
        if summary.champion != summary.first_champion:
            first, last = snapshots(summary.first_champion), snapshots(summary.champion)
            summary.change = unified_diff(first, last).decode(errors="replace")
            summary.growth = plan.checked.surface.size(first), plan.checked.surface.size(last)
        self._measuring.finish(self._bench, self._announce)

    def _introduce(self) -> None:
        config, scoring = self._epoch.config, self.contract.scoring
        entries = count(len(self.contract.board.entries), "entry", "entries")
        entries = f"a sample of {entries}" if scoring.is_sample else entries
        entries += f" ({len(config.holdout)} held out)" if config.holdout else ""
        reading = "sequential" if scoring.is_sequential else "margin"
        reading = "evidence" if scoring.tournament.confidence_threshold else reading
        proposer = one_line(self.plan.checked.live.proposer.name, 40)
        how = f"{scoring.tournament.structure}, {reading} gate, proposer {proposer}"
        self.listener(
            Line(f"zicato: epoch {config.id}, champion {config.champion}, {entries}, {how}")
        )
        cost = self.plan.cost(self._epoch, has_entrants=bool(self._entrants))
        for line in text.cost_lines(cost, self.plan.gain_runs(self._epoch), self.ledger.caps.runs):
            self.listener(line)

    def _play_rounds(self) -> None:
        summary, idle = self.summary, 0
        while self._wants_a_round():
            runs, summary.stopped = self.ledger.runs, self._reason_to_stop(idle)
            if not summary.stopped and not self._play_round():
                summary.stopped = self._nursery.exhausted or "there is no room for another round"
            if summary.stopped:
                return
            idle = 0 if self.ledger.runs > runs else idle + 1
        if self._nursery.has_entrants:
            self.listener(
                Line("a candidate is still waiting. Run the same command again.", "warning")
            )

    def _wants_a_round(self) -> bool:
        """Unless the user has set the number of rounds, each of their candidates gets its duel."""
        is_due = self._rounds is None or len(self.summary.rounds) < self._rounds
        return is_due or (self._nursery.has_entrants and not self.plan.options.rounds)

    def _reason_to_stop(self, idle_rounds: int) -> str:
        config, ledger, scoring = self._epoch.config, self.ledger, self.contract.scoring
        if config.holdout and holdout.ladder_is_spent(scoring, config.holdout_queries):
            return f"nothing more can be promoted: {holdout.LADDER_SPENT}"
        if self._rounds is None and idle_rounds >= IDLE_ROUNDS:
            return f"{IDLE_ROUNDS} rounds in a row gave no challenger that could run"
        only_tokens = not (self._rounds or ledger.caps.runs or ledger.caps.seconds)
        if only_tokens and ledger.runs and not ledger.spending.tokens:
            return "no run reported a token, so --zicato-max-tokens would never end the loop"
        return ""

    def _play_round(self) -> bool:
        """Whether there was a round to play."""
        epoch, cap = self._epoch, self.ledger.caps.runs
        rounds_left = max((self._rounds or 0) - len(self.summary.rounds), 1)
        runs = None if cap is None else cap - self.ledger.runs
        terms = self.plan.terms(epoch, runs, rounds_left, has_entrants=self._nursery.has_entrants)
        resumed = epoch.round(terms.index)
        record = resumed or Round(
            round_index=terms.index,
            champion_before=terms.champion,
            champion_after=terms.champion,
            champion_eval_mode="fast" if self.plan.options.fast else "full",
            seed=terms.seed,
            allowance=terms.allowance,
        )
        self._announce(f"round {terms.index}{', resumed' if resumed else ''}")
        self._bench.begin(terms.champion)
        self._nursery.begin(record, self._bench)
        try:
            played = play_round(terms, self._bench, self._nursery)
            self._check_integrity(played)
        finally:
            if self._bench.champion_ran and record.champion_eval_mode == "fast":
                record.champion_eval_mode = "fast-degraded"
            if record.slots:
                self.summary.rounds.append(record)
                epoch.save_round(record)
                self.plan.workspace.index(
                    epoch, [epoch.experiment(c.id) for c in record.challengers]
                )
        if record.slots:
            record.replicates = dict(self._cache.allocator.draws.open)
            settle(self.plan.workspace, epoch, record, played, self._nursery.admissions)
            promoted = record.champion_after != record.champion_before
            self._cache.close_round(promoted=promoted)
            if promoted:
                self.summary.champion = record.champion_after
                self._measuring.reserve()
            for event in round_news(epoch, record, played.finalist):
                self.listener(event)
        return bool(record.slots)

    def _check_integrity(self, played: RoundOutcome) -> None:
        verdict = played.verdict
        if verdict and verdict.objection is None and played.crowning and played.finalist:
            problem = integrity.contradiction(self._epoch, played.crowning, verdict)
            blocks = self.contract.scoring.block_on_gate_contradiction
            if problem and not blocks:
                self.listener(Line(f"{played.finalist}: gate contradiction: {problem}", "warning"))
            reason = f"gate_contradiction: {problem}"
            verdict.rules.append(self._admission.containment(played.finalist))
            verdict.rules.append(
                gate.rule("contradiction", not (problem and blocks), reason, problem=problem)
            )

    def _announce(self, activity: str) -> None:
        self._log.activity = activity
        self.listener(Line(activity))
