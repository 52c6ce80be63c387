"""Evolve: opens the epoch, plays rounds until it must stop, and measures the gain."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from zicato._util.redaction import Redactor
from zicato.contract.settings import Project
from zicato.contract.variants import WORKTREE
from zicato.engine.cache import RunCache
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.events import Listener, Notice, NoticeCode
from zicato.engine.job import Execution, Job
from zicato.engine.runner import Runner
from zicato.engine.stops import StopCode, Stopped
from zicato.jobs.evolve import events
from zicato.jobs.evolve.challengers import candidates
from zicato.jobs.evolve.challengers.candidates import UserCandidate
from zicato.jobs.evolve.challengers.factory import ChallengerSetup, EpochVersions, already_tried
from zicato.jobs.evolve.challengers.proposers import create_proposer
from zicato.jobs.evolve.challengers.requests import RequestBuilder
from zicato.jobs.evolve.change import unapplied_change
from zicato.jobs.evolve.checks.admission import Admission
from zicato.jobs.evolve.measurement import FinalMeasurement
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.plan import Plan, Structures
from zicato.jobs.evolve.progress import InvocationLog, RoundSpent
from zicato.jobs.evolve.project_checks import check_pools, require_points
from zicato.jobs.evolve.result import EvolveResult
from zicato.jobs.evolve.round import EvolveRound
from zicato.mutation.example_pools import Pool
from zicato.proposing.proposers.agent_output import asks_for_json
from zicato.source.diff import unified_diff
from zicato.tournament import holdout
from zicato.workspace.epoch import Epoch
from zicato.workspace.health import findings

IDLE_ROUNDS = 5
"""After this many rounds in a row without a run, evolve stops, since no run cap would end it."""


@dataclass(frozen=True)
class _Opened:
    """What evolve has once it holds the workspace's lock."""

    epoch: Epoch
    candidates: Sequence[UserCandidate]
    pools: Mapping[str, Pool]
    cache: RunCache


class Evolve(Job[EvolveResult]):
    """Improves the harness in rounds of proposing, comparing and promoting."""

    def __init__(self, project: Project, options: EvolveOptions, structures: Structures) -> None:
        self._plan = plan = Plan(project, options, structures)
        super().__init__(plan.project, plan.contract, options)
        self._candidates = candidates.load(plan.checked, options.candidates)
        if not options.epoch and not options.candidates:
            require_points(plan.checked, plan.checked.live.tree)
        check_pools(plan.checked, plan.checked.live.tree)

    def run(self, runner: Runner, listener: Listener) -> EvolveResult:
        plan = self._plan
        plan.require_whole_board(runner.entries)
        with plan.workspace.writing():
            return _Invocation(self, plan, self._open(listener), runner, listener).run()

    def _open(self, listener: Listener) -> _Opened:
        """Open the epoch, and check what could not be checked without it. Raises `ConfigError`."""
        plan = self._plan
        options = plan.options
        if WORKTREE in options.candidates:
            candidates.require_baseline(plan.workspace, options.spell)
        epoch = plan.open_epoch(listener)
        known = plan.workspace.generations(epoch)
        waiting = candidates.undecided(self._candidates, epoch, known, listener, options.spell)
        waiting += candidates.former_champion(plan.workspace, epoch, plan.checked, listener)
        champion = epoch.snapshot(epoch.config.champion)
        if not waiting:
            require_points(plan.checked, champion)
        pools, warnings = check_pools(plan.checked, champion)
        cache = plan.cache(epoch)
        for warning in warnings:
            listener(Notice(NoticeCode.INPUT, warning))
        for candidate in waiting:
            if candidate.warning:
                listener(Notice(NoticeCode.CANDIDATE, candidate.warning))
        if cache.changed:
            text = (
                f"stored runs are not reused, since these changed: {', '.join(cache.changed[:5])}"
            )
            listener(Notice(NoticeCode.STALE_CACHE, text))
        return _Opened(epoch, waiting, pools, cache)


class _Invocation:
    """One invocation of evolve in an open epoch."""

    def __init__(
        self, job: Evolve, plan: Plan, opened: _Opened, runner: Runner, listener: Listener
    ) -> None:
        epoch = opened.epoch
        champion = epoch.config.champion
        self._plan = plan
        self._opened = opened
        self._epoch = epoch
        self._most_rounds = plan.options.rounds or (None if plan.options.caps else 1)
        redact = Redactor(os.environ, plan.project.root)
        self._log = InvocationLog(epoch, self._result_so_far, listener, redact, plan.options.caps)
        self._execution = Execution(job, runner, self._log.listen)
        self._versions = EpochVersions(epoch)
        self._evaluator = CachingEvaluator(
            self._execution, opened.cache, self._versions, baseline=champion
        )
        self._result = EvolveResult(
            spending=self._execution.budget.spending(),
            epoch=epoch.id,
            first_champion=champion,
            champion=champion,
            source=champion,
            is_sample=plan.contract.scoring.is_sample,
        )

    def run(self) -> EvolveResult:
        """Do the work while its progress is being stored, and return the result."""
        execution = self._execution
        try:
            with self._log.updating(), execution.running():
                self._work()
        finally:
            workspace = self._plan.workspace.folder
            ended = events.EvolveEnded(
                workspace=workspace, epoch=self._epoch.id, stop=execution.stop
            )
            execution.listener(ended)
        return self._result_so_far()

    def _result_so_far(self) -> EvolveResult:
        execution = self._execution
        return replace(self._result, spending=execution.budget.spending(), stop=execution.stop)

    def _work(self) -> None:
        """Set up the proposer, play the rounds, and measure the gain."""
        plan = self._plan
        epoch = self._epoch
        execution = self._execution
        cache = self._opened.cache
        execution.scheduler.raise_if_stopped()
        self._check_prices()
        execution.tree_watch.check()  # this freezes the project now, and not only at the first run
        measurement = FinalMeasurement(plan, epoch, execution, may_reuse=not cache.changed)
        self._result = replace(self._result, source=measurement.source)
        measurement.reserve_runs()
        self._announce()
        requests = RequestBuilder(
            plan.checked, epoch, plan.workspace.epochs_in_memory(epoch), plan.scorer, cache
        )
        for warning in requests.warnings(self._versions.snapshot(epoch.config.champion)):
            execution.listener(Notice(NoticeCode.SECRET_VISIBLE, warning))
        with contextlib.ExitStack() as stack, execution.recording_stops():
            setup = ChallengerSetup(
                epoch=epoch,
                versions=self._versions,
                proposer=stack.enter_context(
                    create_proposer(plan.checked, self._opened.pools, execution)
                ),
                requests=requests,
                admission=Admission(epoch, self._versions.snapshot, plan.checked, execution),
                scorer=plan.scorer,
                listener=execution.listener,
                candidates=self._opened.candidates,
                tried=already_tried(epoch, plan.workspace.generations(epoch)),
            )
            self._play_rounds(setup, measurement)
        self._describe_change()
        self._result = replace(self._result, measurement=measurement.measure(self._evaluator))

    def _check_prices(self) -> None:
        """Under a cap on dollars, raise `Stopped` if a model in the settings has no price."""
        budget = self._execution.budget
        settings = self._plan.project.settings
        proposer = self._plan.checked.live.proposer.capabilities
        quality = self._plan.contract.scoring.proposer_quality
        has_critic = proposer.uses_best_of_n and quality.critique_enabled and quality.best_of_n > 1
        models = [settings.harness_call_llm]
        if proposer.uses_builtin_prompt or has_critic:
            models.append(settings.auxiliary_call_llm)
        budget.require_prices(models=models)
        caps = {"max_usd": budget.caps.usd, "max_tokens": budget.caps.tokens}
        cap = next((name for name, limit in caps.items() if limit is not None), None)
        if proposer.is_command and cap and not asks_for_json(self._plan.checked.live.proposer.argv):
            text = (
                f"the proposer is a command, so {self._plan.options.spell(cap)} does not include "
                "what it spends, unless it prints the JSON of Claude Code, Codex or Gemini CLI."
            )
            self._execution.listener(Notice(NoticeCode.INPUT, text))

    def _announce(self) -> None:
        plan = self._plan
        config = self._epoch.config
        started = events.EvolveStarted(
            epoch=config.id,
            champion=config.champion,
            entries=len(plan.contract.board.entries),
            holdout_entries=len(config.holdout),
            scoring=plan.contract.scoring,
            proposer=plan.checked.live.proposer.name,
            cost=plan.cost(self._epoch, has_candidates=bool(self._opened.candidates)),
            gain_runs=plan.gain_runs(self._epoch),
            rounds=self._most_rounds,
            max_runs=plan.options.caps.runs,
        )
        self._execution.listener(started)
        caps = plan.options.caps
        may_climb = plan.contract.scoring.tournament.structure == "climb_if_capped"
        if may_climb and caps and caps.runs is None:
            text = (
                "each round tries one challenger, since the cap does not say how many runs there "
                f"will be. To try more for the same cost, add {plan.options.spell('max_runs')}."
            )
            self._execution.listener(Notice(NoticeCode.INPUT, text))

    def _play_rounds(self, setup: ChallengerSetup, measurement: FinalMeasurement) -> None:
        """Play the rounds that are due. Raises `Stopped` if they end before that."""
        budget = self._execution.budget
        idle_rounds = 0
        while self._is_round_due(setup):
            self._check_worth_going_on(idle_rounds)
            runs_before = budget.runs
            usd_before = budget.usd or 0
            self._play_round(setup, measurement)
            if (usd := budget.usd) is not None:
                spent = RoundSpent(usd=usd - usd_before, total=usd, cap=budget.caps.usd)
                self._execution.listener(spent)
            idle_rounds = 0 if budget.runs > runs_before else idle_rounds + 1
        if setup.has_waiting_candidate:
            text = "a candidate is still waiting. Run the same command again."
            self._execution.listener(Notice(NoticeCode.CANDIDATE, text))

    def _is_round_due(self, setup: ChallengerSetup) -> bool:
        if self._most_rounds is None or len(self._result.rounds) < self._most_rounds:
            return True
        # Unless the user has set the number of rounds, each of their candidates gets its duel.
        return setup.has_waiting_candidate and not self._plan.options.rounds

    def _check_worth_going_on(self, idle_rounds: int) -> None:
        """Raise `Stopped` if no round could promote, or if the rounds would never end."""
        config = self._epoch.config
        budget = self._execution.budget
        scoring = self._plan.contract.scoring
        if config.holdout and holdout.ladder_is_spent(scoring, config.holdout_queries):
            text = f"nothing more can be promoted: {holdout.LADDER_SPENT}"
            raise Stopped(StopCode.HOLDOUT_SPENT, text)
        if self._most_rounds is None and idle_rounds >= IDLE_ROUNDS:
            text = f"{IDLE_ROUNDS} rounds in a row gave no challenger that could run"
            raise Stopped(StopCode.NO_CHALLENGER, text)
        if self._most_rounds or budget.caps.runs or budget.caps.seconds or not budget.runs:
            return
        if not (budget.caps.tokens and budget.tokens) and not (budget.caps.usd and budget.usd):
            cap, seen = (
                ("max_usd", "cost anything")
                if budget.caps.usd
                else ("max_tokens", "reported a token")
            )
            text = f"no run {seen}, so {self._plan.options.spell(cap)} would never end the loop"
            raise Stopped(StopCode.NO_TOKENS, text)

    def _play_round(self, setup: ChallengerSetup, measurement: FinalMeasurement) -> None:
        """Play the next round, with its share of the run cap, and add it to the result."""
        budget = self._execution.budget
        config = self._plan.round_config(
            self._epoch,
            runs=None if budget.caps.runs is None else budget.caps.runs - budget.runs,
            rounds=max((self._most_rounds or 0) - len(self._result.rounds), 1),
            has_candidates=setup.has_waiting_candidate,
        )
        self._evaluator = self._evaluator.for_next_round(config.champion)
        current = EvolveRound(self._plan, config, setup, self._evaluator, self._opened.cache)
        try:
            current.play()
        finally:
            if current.record.slots:  # also if it is unfinished, to show what is pending
                self._result = replace(self._result, rounds=[*self._result.rounds, current.record])
        if current.record.champion_after != self._result.champion:
            self._result = replace(self._result, champion=current.record.champion_after)
            measurement.reserve_runs()

    def _describe_change(self) -> None:
        """Add the health findings to the result and, if the champion has changed, its diff."""
        plan = self._plan
        self._result = result = replace(
            self._result,
            findings=findings(self._epoch, plan.workspace.generations(self._epoch)),
            unapplied=unapplied_change(
                plan.workspace, self._epoch, plan.checked, self._result.source
            ),
        )
        if result.champion != result.first_champion:
            first = self._versions.snapshot(result.first_champion)
            last = self._versions.snapshot(result.champion)
            surface = self._plan.checked.surface
            self._result = replace(
                result,
                change=unified_diff(first, last).decode(errors="replace"),
                growth=(surface.size(first), surface.size(last)),
            )
