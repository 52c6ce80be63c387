"""The final under `minimize`: spend less than the champion, and be as good as the baseline."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from zicato._util.hashing import derive_seed
from zicato._util.text import name_some
from zicato.scoring.scalar import Losses
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate, holdout
from zicato.tournament.holdout import BoardSplit
from zicato.tournament.minimize.amounts import SPENDING_CHANNELS
from zicato.tournament.minimize.quality import most_pairs, plain_fall, quality_rule
from zicato.tournament.minimize.saving import saving_rule
from zicato.tournament.paired.conclusion import is_worse
from zicato.tournament.paired.pairs import Duel, Pairs, Unfinished
from zicato.tournament.paired.sample_tester import FALL_REASON, TASK_Z, WORSE, SampleTester
from zicato.tournament.paired.tester import REGRESSION_ALPHA, REGRESSION_SWEEPS, PairedTester
from zicato.tournament.promotion.final import PromotionTest, unfinished_rule
from zicato.tournament.promotion.floors import floor_rule
from zicato.tournament.promotion.gates import SequentialGate
from zicato.tournament.verdict import Rule, Verdict


@dataclass(frozen=True, kw_only=True)
class SavingGate(SequentialGate):
    """Tests a duel for a saving. `SavingFinal` adds the rules on quality."""

    baseline: str
    opening: Losses
    """The champion's runs from the start of the round."""

    def train_verdict(self, pairs: Pairs) -> Verdict:
        if self.statistics.takes_every_sweep:
            pairs.extend_to(self.sweeps)
        seed = derive_seed(self.seed, "saving")
        rule, saving = saving_rule(pairs, self.opening, sweeps=self.sweeps, seed=seed)
        champion, challenger = pairs.scores()
        evidence = f"{saving} over {pairs.describe()}"
        return Verdict((rule,), evidence=evidence, champion=champion, challenger=challenger)


class SavingFinal(PromotionTest):
    """Every rule but the saving compares with the baseline, so that small falls cannot add up."""

    def __init__(self, duel: Duel, split: BoardSplit, criterion: SavingGate, *, name: str) -> None:
        super().__init__(duel, split, criterion, name=name, may_use_cache=False)
        self._gate = criterion
        self._scoring = duel.scorer.scoring
        self._quality_train = self.train
        if duel.champion != criterion.baseline:
            duel = replace(duel, champion=criterion.baseline)
            name += "-baseline"
            self._quality_train = Pairs(
                duel, split.train, "crown", name, part="train", sequential=True
            )
            self._holdout = Pairs(
                duel, split.holdout, "crown", name, part="holdout", sequential=True
            )
        self._seen = ""

    def decide(self, holdout_queries: int) -> Verdict:
        verdict = self.on_train()
        if verdict.objection:
            return verdict
        try:
            for rule in self._quality_rules(holdout_queries):
                verdict = verdict.then(rule)
                if not rule.passed:
                    break
        except Unfinished as problem:
            verdict = verdict.then(unfinished_rule(problem))
        champion, challenger = self.train.scores()
        evidence = "; ".join(filter(None, [verdict.evidence, self._seen]))
        evidence += "".join(f". {note}" for note in self._quality_train.failures.cautions())
        verdict = replace(verdict, evidence=evidence, champion=champion, challenger=challenger)
        if self._holdout.all:
            baseline, challenger = self._holdout.scores()
            verdict = replace(verdict, holdout_champion=baseline, holdout_challenger=challenger)
        return verdict

    def _quality_rules(self, holdout_queries: int) -> Iterator[Rule]:
        """Yield the rules, the cheapest first. Each makes its runs only when it is asked for."""
        split = self._split
        train = self._quality_train
        parts = [train, self._holdout] if split.holdout else [train]
        sweeps = self._gate.sweeps
        if fall := plain_fall(train):
            yield fall
        # These come again at the end, when the test of quality has paid for many more pairs.
        yield from (rule for rule in self._guards(train) if not rule.passed)
        if split.floors:
            yield floor_rule(self._duel, split.floors)
        if split.holdout and self._scoring.overfitting.ladder.enabled:
            yield holdout.ladder_rule(None, self._scoring, holdout_queries)
        self._holdout.extend_to(1)
        if self._gate.statistics.takes_every_sweep:
            entries = sum(len(part.entries) for part in parts)
            for part in parts:  # flaky entries can take all the pairs, after other tests' sweeps
                more = math.ceil(most_pairs(entries, sweeps) / entries)
                part.extend_to(max(part.sweeps, REGRESSION_SWEEPS) + more)
        rule, self._seen = quality_rule(parts, sweeps)
        yield rule
        yield from self._guards(train)
        if split.holdout:
            yield self._holdout_rule()

    def _guards(self, pairs: Pairs) -> Iterator[Rule]:
        """Yield the rules for single entries, and for the channels that are not spending."""
        scoring = self._scoring
        is_holdout = pairs is self._holdout
        if scoring.guards_each_entry:
            budget = scoring.holdout_entry_regression_budget if is_holdout else 0
            alpha = REGRESSION_ALPHA if is_holdout else scoring.sequential_gate.alpha
            tester = PairedTester(pairs, self._gate.seed, self._gate.statistics)
            broken = tester.broken_entries(alpha, tolerated=budget)
            reason = f"pass-rate regression on {name_some(broken)}"
            yield gate.rule("pass_rate", len(broken) <= budget, reason, broken_entries=broken)
        guarded = gate.guarded_channels(scoring)
        yield from map(self._tester(pairs).guarded_channel_rule, guarded)
        before, after = (side.namespace_aggregates for side in pairs.scores())
        for channel in sorted(before.keys() - SPENDING_CHANNELS - set(guarded)):
            rise = after[channel] - before[channel]
            if rise > FLOAT_TOLERANCE and rise >= scoring.promote_margin - FLOAT_TOLERANCE:
                found = self._tester(pairs).guarded_channel_rule(channel)
                reason = f"loss rose by {rise:.3g}, through the {channel.removesuffix(':')} channel"
                yield gate.rule(
                    "loss", bool(found.passed), reason, channel=channel, **found.numbers
                )

    def _holdout_rule(self) -> Rule:
        """Return the rule that a gain on the train entries must not hide harm on the holdout."""
        scoring = self._scoring
        failed = next((rule for rule in self._guards(self._holdout) if not rule.passed), None)
        if failed:
            return Rule("holdout", False, f"holdout_not_confirmed: {failed.reason}", failed.numbers)
        margin = max(scoring.quality_tolerance, scoring.holdout_margin or 0)
        found = self._tester(self._holdout).score(WORSE, task_z=TASK_Z)
        fell = is_worse(found, margin) and found.task_z >= TASK_Z
        reason = f"holdout_not_confirmed: {FALL_REASON}"
        return gate.rule("holdout", not fell, reason, margin=margin, **asdict(found))

    def _tester(self, pairs: Pairs) -> SampleTester:
        criterion = self._gate
        return SampleTester(
            pairs,
            criterion.seed + (pairs is self._holdout),
            criterion.statistics,
            sweeps=criterion.sweeps,
            regression_sweeps=REGRESSION_SWEEPS,
        )
