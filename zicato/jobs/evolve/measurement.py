"""The fresh runs with which an evolve ends. The runs that crowned a champion overstate it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from zicato.engine.budget import Budget
from zicato.engine.evaluator import CachingEvaluator
from zicato.jobs.evolve.ancestry import never_trained_on, users_source
from zicato.jobs.evolve.plan import Plan
from zicato.report.summary import EvolveSummary
from zicato.tournament.gain import gain_sweeps, measure_gain, measure_pass_rate
from zicato.tournament.paired.pairs import Duel, Unfinished
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import ORIGIN


class Measuring:
    """Fills in a summary's two results, and holds back the runs that they need.

    The pass rate is from the user's source to the champion, however many invocations that took.
    The gain in loss is that of this invocation alone.
    """

    def __init__(
        self, plan: Plan, epoch: Epoch, summary: EvolveSummary, ledger: Budget, *, reuse: bool
    ) -> None:
        """`reuse` allows an earlier invocation's result to stand, if the champion is the same."""
        self._plan = plan
        self._epoch = epoch
        self._summary = summary
        self._ledger = ledger
        self._source = summary.source = users_source(plan.workspace, epoch, plan.checked)
        split = plan.split(epoch.config.holdout)
        self._entries = [*split.train, *split.holdout]
        self._holdout = split.holdout
        unseen = plan.scorer.with_verdict.intersection(never_trained_on(plan.workspace, epoch))
        self._unseen = [entry for entry in split.holdout if entry in unseen]
        self._sweeps = gain_sweeps(plan.contract.scoring, ledger.caps.runs)
        self._gain_runs = plan.gain_runs(epoch)
        sides = self._source, summary.champion
        stored = (past.improvement for past in reversed(epoch.invocations()) if reuse)
        self._earlier = next((x for x in stored if x and (x.source, x.champion) == sides), None)

    def reserve(self) -> None:
        """Hold back the runs for both results or, if the caps do not allow that, for the first."""
        ledger = self._ledger
        if not self._is_due():
            return
        ledger.reserve = 0
        wanted = [self._gain_runs] if self._has_promoted() else []
        affordable = (
            n for n in [*wanted, self._pass_rate_runs()] if not ledger.limit_exceeded_by(0, n)
        )
        ledger.reserve = next(affordable, 0)

    def finish(self, bench: CachingEvaluator, announce: Callable[[str], None]) -> None:
        summary, ledger = self._summary, self._ledger
        reserved, ledger.reserve = ledger.reserve, 0
        if not self._is_due():
            summary.improvement = self._earlier
            summary.is_measured_earlier = self._earlier is not None
            return
        summary.no_gain_because = "the work stopped first"
        if summary.exit_status:
            return
        wanted = self._gain_runs if self._has_promoted() else self._pass_rate_runs()
        cap = reserved < wanted and ledger.limit_exceeded_by(0, wanted)
        if cap:
            summary.no_gain_because = f"its {wanted:,} runs would have {cap}"
            if not reserved and ledger.limit_exceeded_by(0, self._pass_rate_runs()):
                return
        announce(f"measuring the gain of {summary.champion} over {self._source} on fresh runs")
        bench.begin(summary.champion)
        executed = ledger.spending.executed
        try:
            self._measure(bench, with_gain=self._has_promoted() and not cap)
        except Unfinished as gap:
            summary.no_gain_because = str(gap)
        finally:
            ledger.spending.for_gain = ledger.spending.executed - executed

    def _measure(self, bench: CachingEvaluator, *, with_gain: bool) -> None:
        summary, scorer = self._summary, self._plan.scorer
        if with_gain:
            duel = Duel(bench, scorer, summary.first_champion, summary.champion)
            summary.gain = measure_gain(duel, self._entries, self._holdout, self._sweeps)
        is_paid = with_gain and self._source == summary.first_champion
        duel = Duel(bench, scorer, self._source, summary.champion)
        found = measure_pass_rate(duel, self._entries, self._unseen, self._sweeps if is_paid else 1)
        if self._source == ORIGIN and not found.source_ran:
            raise Unfinished("the source that this line began from does not run in this epoch")
        rounds = self._epoch.rounds() if found.leading_channel else []
        causes = {c.decided_by for r in rounds for c in r.challengers if c.decision == "promoted"}
        is_cause = found.leading_channel is not None and found.leading_channel.channel in causes
        summary.improvement = replace(found, is_decided_by_channel=is_cause)

    def _has_promoted(self) -> bool:
        return self._summary.champion != self._summary.first_champion

    def _is_due(self) -> bool:
        """Return whether there is a promotion that no result of this epoch covers yet."""
        is_new = self._summary.champion != self._source
        return self._has_promoted() or (is_new and self._earlier is None)

    def _pass_rate_runs(self) -> int:
        return 2 * len(self._unseen or self._entries)
