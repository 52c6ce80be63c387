"""Evolve's gate on a sample. A challenger may break some entries, if it fixes more."""

from __future__ import annotations

from dataclasses import asdict, replace

from zicato.tournament import gate
from zicato.tournament.evidence import SequentialGate, is_worse
from zicato.tournament.inquiry import REGRESSION_SWEEPS
from zicato.tournament.pairs import Pairs
from zicato.tournament.sample.inquiry import BETTER, FALL_REASON, TASK_Z, WORSE, SampleInquiry
from zicato.tournament.verdict import Rule, Verdict


class SampleGate(SequentialGate):
    def judge(self, pairs: Pairs) -> Verdict:
        scoring, inquiry = self.scoring, self._inquiry(pairs, self.seed)
        found, effect, discount = inquiry.score(BETTER), None, 0.0
        if found.state == "win":
            discount = inquiry.chance_losses()
        else:
            effect = inquiry.deciding_channel(BETTER, scoring.promote_margin)
        verdict = self.margin_verdict(pairs, effect.answer if effect else found, discount)
        if verdict.objection is None:
            verdict.decided_by = effect.channel if effect else ""
        if verdict.objection is None and effect and scoring.pass_rate_monotonicity:
            fall = inquiry.score(WORSE)
            held = not is_worse(fall, scoring.promote_margin)
            verdict.rules.append(gate.rule("pass_rate", held, FALL_REASON, **asdict(fall)))
        for channel in gate.guarded_channels(scoring):
            if verdict.objection is None:
                verdict.rules.append(inquiry.guarded_channel_rule(channel))
        return verdict

    def confirm(self, pairs: Pairs) -> Rule:
        inquiry, margin = self._inquiry(pairs, self.seed + 1), gate.holdout_margin(self.scoring)
        rule = inquiry.pass_rate_rule("holdout", inquiry.score(WORSE, TASK_Z), margin)
        if rule.passed and not (by_channel := inquiry.channel_rule("holdout", margin)).passed:
            rule = by_channel
        return (
            rule if rule.passed else replace(rule, reason=f"holdout_not_confirmed: {rule.reason}")
        )

    def _inquiry(self, pairs: Pairs, seed: int) -> SampleInquiry:
        return SampleInquiry(
            pairs, seed, self.statistics, sweeps=self.sweeps, regression_sweeps=REGRESSION_SWEEPS
        )
