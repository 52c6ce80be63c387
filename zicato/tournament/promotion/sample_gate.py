"""Evolve's gate on a sample. A challenger may break some entries, if it fixes more."""

from __future__ import annotations

from dataclasses import asdict, replace

from zicato.tournament import gate
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.paired.sample_tester import BETTER, FALL_REASON, TASK_Z, WORSE, SampleTester
from zicato.tournament.paired.tester import REGRESSION_SWEEPS
from zicato.tournament.promotion.gates import SequentialGate, is_worse
from zicato.tournament.verdict import Rule, Verdict


class SampleGate(SequentialGate):
    def judge(self, pairs: Pairs) -> Verdict:
        scoring, tester = self.scoring, self._inquiry(pairs, self.seed)
        found, effect, discount = tester.score(BETTER), None, 0.0
        if found.state == "win":
            discount = tester.chance_losses()
        else:
            effect = tester.deciding_channel(BETTER, scoring.promote_margin)
        verdict = self.margin_verdict(pairs, effect.answer if effect else found, discount)
        if verdict.objection is None:
            verdict.decided_by = effect.channel if effect else ""
        if verdict.objection is None and effect and scoring.pass_rate_monotonicity:
            fall = tester.score(WORSE)
            held = not is_worse(fall, scoring.promote_margin)
            verdict.rules.append(gate.rule("pass_rate", held, FALL_REASON, **asdict(fall)))
        for channel in gate.guarded_channels(scoring):
            if verdict.objection is None:
                verdict.rules.append(tester.guarded_channel_rule(channel))
        return verdict

    def confirm(self, pairs: Pairs) -> Rule:
        tester, margin = self._inquiry(pairs, self.seed + 1), gate.holdout_margin(self.scoring)
        rule = tester.pass_rate_rule("holdout", tester.score(WORSE, TASK_Z), margin)
        if rule.passed and not (by_channel := tester.channel_rule("holdout", margin)).passed:
            rule = by_channel
        return (
            rule if rule.passed else replace(rule, reason=f"holdout_not_confirmed: {rule.reason}")
        )

    def _inquiry(self, pairs: Pairs, seed: int) -> SampleTester:
        return SampleTester(
            pairs, seed, self.statistics, sweeps=self.sweeps, regression_sweeps=REGRESSION_SWEEPS
        )
