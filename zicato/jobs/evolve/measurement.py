"""Measures, on fresh runs, how much better evolve has made the harness."""

from __future__ import annotations

from dataclasses import replace

from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.job import Execution
from zicato.jobs.evolve.ancestry import never_trained_on, users_source
from zicato.jobs.evolve.events import MeasuringGain
from zicato.jobs.evolve.plan import Plan
from zicato.jobs.evolve.result import NORMAL_ENDS, Measurement
from zicato.tournament.evaluator import Evaluator
from zicato.tournament.gain import Improvement, gain_sweeps, measure_gain, measure_pass_rate
from zicato.tournament.paired.pairs import Duel, Unfinished
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE, ORIGIN


class FinalMeasurement:
    """Reserves runs under the caps while the rounds are played, and spends them at the end.

    With `may_reuse`, an earlier invocation's result stands if the champion is still the same.
    """

    def __init__(self, plan: Plan, epoch: Epoch, execution: Execution, *, may_reuse: bool) -> None:
        self.source = users_source(plan.workspace, epoch, plan.checked)
        self._scorer = plan.scorer
        self._epoch = epoch
        self._execution = execution
        self._first_champion = epoch.config.champion
        split = plan.split(epoch.config.holdout)
        self._entries = [*split.train, *split.holdout]
        self._holdout = split.holdout
        unseen = plan.scorer.with_verdict.intersection(never_trained_on(plan.workspace, epoch))
        self._unseen = [entry for entry in split.holdout if entry in unseen]
        self._sweeps = gain_sweeps(plan.contract.scoring, plan.options.caps.runs)
        self._runs_for_both = plan.gain_runs(epoch)
        self._runs_for_pass_rate = 2 * len(self._unseen or self._entries)
        sides = self.source, self._first_champion
        stored = (past.improvement for past in reversed(epoch.invocations()) if may_reuse)
        self._earlier = next((x for x in stored if x and (x.source, x.champion) == sides), None)

    def reserve_runs(self) -> None:
        """Reserve runs for the gain and the pass rate, or for as much as the caps allow."""
        budget = self._execution.budget
        if not self._is_due:
            return
        budget.reserved_runs = 0
        choices = [*([self._runs_for_both] if self._has_promoted else []), self._runs_for_pass_rate]
        affordable = (runs for runs in choices if not budget.limit_exceeded_by(later=runs))
        budget.reserved_runs = next(affordable, 0)

    def measure(self, evaluator: CachingEvaluator) -> Measurement:
        """Return as much of the measurement as is due, and as the caps allow."""
        execution = self._execution
        budget = execution.budget
        reserved = budget.reserved_runs
        budget.reserved_runs = 0
        if not self._is_due:
            return Measurement(improvement=self._earlier, is_earlier=self._earlier is not None)
        found = Measurement(missing_because="the work stopped first")
        if execution.stop and execution.stop.code not in NORMAL_ENDS:
            return found
        wanted = self._runs_for_both if self._has_promoted else self._runs_for_pass_rate
        cap = budget.limit_exceeded_by(later=wanted) if reserved < wanted else None
        if cap:
            found = Measurement(missing_because=f"its {wanted:,} runs would exceed {cap.cap}")
            if not reserved and budget.limit_exceeded_by(later=self._runs_for_pass_rate):
                return found
        execution.listener(MeasuringGain(champion=self._champion, source=self.source))
        evaluator = evaluator.for_next_round(self._champion)
        executed_before = budget.executed
        with execution.recording_stops():
            try:
                if self._has_promoted and not cap:
                    duel = Duel(evaluator, self._scorer, self._first_champion, self._champion)
                    gain = measure_gain(duel, self._entries, self._holdout, self._sweeps)
                    found = replace(found, gain=gain)
                # If the gain's runs are of the same two versions, the pass rate can use them all.
                is_paid_for = found.gain and self.source == self._first_champion
                improvement = self._improvement(evaluator, self._sweeps if is_paid_for else 1)
                found = replace(found, improvement=improvement)
            except Unfinished as problem:
                found = replace(found, missing_because=str(problem))
        budget.for_gain = budget.executed - executed_before
        return found

    def _improvement(self, evaluator: Evaluator, sweeps: int) -> Improvement:
        """Compare the champion with the user's source. Raises `Unfinished`."""
        duel = Duel(evaluator, self._scorer, self.source, self._champion)
        found = measure_pass_rate(duel, self._entries, self._unseen, sweeps)
        if self.source == ORIGIN and not found.source_ran:
            raise Unfinished("your original source does not run under this epoch's contract")
        scoring = self._scorer.scoring
        if scoring.minimize and self._champion != BASELINE:
            found = replace(found, quality_tolerance=scoring.quality_tolerance)
        if found.leading_channel is None:
            return found
        challengers = (c for record in self._epoch.rounds() for c in record.challengers)
        causes = {c.decided_by for c in challengers if c.decision == "promoted"}
        return replace(found, is_decided_by_channel=found.leading_channel.channel in causes)

    @property
    def _champion(self) -> str:
        return self._epoch.config.champion

    @property
    def _has_promoted(self) -> bool:
        return self._champion != self._first_champion

    @property
    def _is_due(self) -> bool:
        """Whether there is a promotion that no measurement of this epoch covers yet."""
        return self._has_promoted or (self._champion != self.source and self._earlier is None)
