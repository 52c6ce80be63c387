"""Decides a final on a board that is a sample. A challenger may break entries if it fixes more."""

from __future__ import annotations

from dataclasses import asdict, replace

from zicato.tournament import gate
from zicato.tournament.paired.conclusion import is_worse
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.paired.sample_tester import BETTER, FALL_REASON, TASK_Z, WORSE, SampleTester
from zicato.tournament.paired.tester import REGRESSION_SWEEPS
from zicato.tournament.promotion.gates import SequentialGate
from zicato.tournament.verdict import Rule, Verdict


class SampleGate(SequentialGate):
    """Promotes for a better score or, failing that, for a better channel at no worse a score."""

    def train_verdict(self, pairs: Pairs) -> Verdict:
        scoring = self.scoring
        tester = self._tester(pairs, self.seed)
        found = tester.score(BETTER)
        effect = None
        discount = 0.0
        if found.state == "win":
            discount = tester.chance_losses()
        else:
            effect = tester.deciding_channel(BETTER, scoring.promote_margin)
        verdict = self.margin_verdict(pairs, effect.answer if effect else found, discount=discount)
        if verdict.objection is None:
            verdict = replace(verdict, decided_by=effect.channel if effect else "")
        if verdict.objection is None and effect and scoring.pass_rate_monotonicity:
            fall = tester.score(WORSE)
            held = not is_worse(fall, scoring.promote_margin)
            verdict = verdict.then(gate.rule("pass_rate", held, FALL_REASON, **asdict(fall)))
        for channel in gate.guarded_channels(scoring):
            if verdict.objection is None:
                verdict = verdict.then(tester.guarded_channel_rule(channel))
        return verdict

    def holdout_rule(self, pairs: Pairs) -> Rule:
        tester = self._tester(pairs, self.seed + 1)
        margin = gate.holdout_margin(self.scoring)
        rule = tester.pass_rate_rule("holdout", tester.score(WORSE, task_z=TASK_Z), margin)
        if rule.passed and not (by_channel := tester.channel_rule("holdout", margin)).passed:
            rule = by_channel
        if rule.passed:
            return rule
        return replace(rule, reason=f"holdout_not_confirmed: {rule.reason}")

    def _tester(self, pairs: Pairs, seed: int) -> SampleTester:
        return SampleTester(
            pairs, seed, self.statistics, sweeps=self.sweeps, regression_sweeps=REGRESSION_SWEEPS
        )
