"""Three ways to decide a final from noisy runs: by a margin, by ratings, or sequentially."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, asdict, dataclass, replace

from zicato._util.text import count, name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE, STEADY_SWEEPS, Z_95
from zicato.tournament import gate
from zicato.tournament.channels import leading_channel
from zicato.tournament.paired.conclusion import Conclusion, no_regression
from zicato.tournament.paired.pairs import Pairs, score_pairs
from zicato.tournament.paired.tester import REGRESSION_ALPHA, PairedTester, Statistics
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.replicates import Purpose
from zicato.tournament.verdict import Rule, Verdict

DECISIVE_Z = 3
"""A sequential test has nearly always won by this z. It is used only to advise on more sweeps."""


@dataclass(frozen=True)
class MarginGate:
    """Compares the mean losses of a fixed number of sweeps, without a test for noise."""

    scoring: Scoring
    seed: int
    statistics: Statistics
    sweeps: int
    """The most sweeps that this gate may take."""
    _: KW_ONLY
    noise_floor: float | None = None
    is_sequential = False

    def purpose(self, *, may_use_cache: bool) -> Purpose:
        """Return the purpose of this gate's runs. Only `select` runs are found in the cache."""
        return "select" if may_use_cache else "crown"

    def train_verdict(self, pairs: Pairs) -> Verdict:
        """Run the train entries, and apply the rules for the margin, pass rate and channels."""
        pairs.extend_to(self.sweeps)
        parent, child = pairs.scores()
        confidence = "by margin alone, with no noise floor measured"
        if self.noise_floor is not None:
            confidence = f"by margin; identical sides differ by about {self.noise_floor:.3g}"
        rules = gate.score_rules(parent, child, self.scoring)
        if child.scalar - parent.scalar < Z_95 * (self.noise_floor or 0):
            rules[0] = _within_the_noise(rules[0], parent, child)
        return _verdict(pairs, rules, confidence)

    def holdout_rule(self, pairs: Pairs) -> Rule:
        """Run the holdout, and return the rule that the challenger must not be worse on it."""
        pairs.extend_to(self.scoring.tournament.resolved.replicates)
        return gate.holdout_rule(*pairs.scores(), self.scoring)


class RatingsGate(MarginGate):
    """Counts each sweep as one game. The margin's rules apply once the ratings have separated."""

    def purpose(self, *, may_use_cache: bool) -> Purpose:
        return "crown"

    def train_verdict(self, pairs: Pairs) -> Verdict:
        threshold = self.scoring.tournament.confidence_threshold or 0.0
        wins = 0.0
        for games in range(1, self.sweeps + 1):
            parent, child = score_pairs(pairs.duel, pairs.sweep(games - 1))
            gain = parent.scalar - child.scalar
            wins += 0.5 if abs(gain) <= FLOAT_TOLERANCE else gain > 0
            ratings = self.statistics.fit(wins, games)
            settled = ratings.separated and (ratings.lead < 0 or ratings.confidence >= threshold)
            if settled:
                break
        numbers = {"wins": wins, "games": games, "threshold": threshold, **ratings._asdict()}
        record = f"won {wins:g} of {count(games, 'sweep')}"
        if not settled:
            remedy = (
                "To settle it, raise promote_confidence_replicates (it takes six wins at least)"
            )
            rules = [Rule("ratings", None, f"not settled: {record}. {remedy}", numbers)]
        elif ratings.lead < 0:
            reason = f"challenger regressed: {record}"
            rules = [Rule("ratings", False, reason, numbers, ReasonCode.REGRESSED)]
        else:
            rules = [Rule("ratings", True, "", numbers)]
            rules += gate.score_rules(*pairs.scores(), self.scoring)
        return _verdict(
            pairs, rules, f"{record}, so the chance that it is stronger is {ratings.confidence:.1%}"
        )


class SequentialGate(MarginGate):
    """Adds sweeps until the paired runs show a gain, or show that none is coming."""

    is_sequential = True

    def purpose(self, *, may_use_cache: bool) -> Purpose:
        return "crown"

    def train_verdict(self, pairs: Pairs) -> Verdict:
        tester = PairedTester(pairs, self.seed, self.statistics)
        # The scores are taken now, since the guards may add sweeps that this test did not see.
        verdict = self.margin_verdict(pairs, tester.improvement(self.sweeps))
        if verdict.objection is None and self.scoring.pass_rate_monotonicity:
            alpha = self.scoring.sequential_gate.alpha
            verdict = verdict.then(self.pass_rate_rule(tester, alpha, "pass_rate"))
        for channel in gate.guarded_channels(self.scoring):
            if verdict.objection is None:
                verdict = verdict.then(self.channel_rule(tester, channel))
        return verdict

    def margin_verdict(self, pairs: Pairs, found: Conclusion, *, discount: float = 0.0) -> Verdict:
        """Return the verdict of one rule: the test must be won, and the margin must be cleared."""
        alpha = self.scoring.sequential_gate.alpha
        parent, child = pairs.scores()
        margin = gate.margin_rule(parent, child, self.scoring, discount=discount)
        margin = replace(margin, numbers={**margin.numbers, **asdict(found), "most": self.sweeps})
        if found.state == "win":
            confidence = f"the false-positive rate of this test is at most {alpha * 100:.3g}%"
        elif found.state == "futile":
            confidence = "more runs were unlikely to show a gain"
            if margin.passed:
                margin = _insufficient(margin, f"a gain of {found.shift:.3g} is within the noise")
            elif not found.steady and found.z > -Z_95:
                margin = _within_the_noise(margin, parent, child)
        else:
            confidence = "the runs neither show a gain nor rule one out"
            is_capped = self.sweeps < self.scoring.sequential_gate.max_sweeps
            reason = _what_would_settle(found, is_capped=is_capped)
            margin = replace(margin, passed=None, reason=reason, code=ReasonCode.NOT_SETTLED)
        if found.steady:
            confidence = f"every run repeated exactly; {confidence}"
        if found.clipped:
            confidence += f"; {count(found.clipped, 'very unequal pair')} got a lower weight"
        if discount:
            confidence += f"; {discount:.3g} of its loss is within the noise, and was not counted"
        return replace(_verdict(pairs, [margin], confidence), discount=discount)

    def holdout_rule(self, pairs: Pairs) -> Rule:
        tester = PairedTester(pairs, self.seed + 1, self.statistics)
        found = tester.regression(tester.measures.total, "holdout")
        result = no_regression("holdout", "loss", found, gate.holdout_margin(self.scoring))
        if result.passed and self.scoring.pass_rate_monotonicity:
            budget = self.scoring.holdout_entry_regression_budget
            entries = self.pass_rate_rule(tester, REGRESSION_ALPHA, "holdout", budget=budget)
            result = replace(entries, numbers={**result.numbers, "pass_rate": entries.numbers})
        if result.passed:
            return result
        return replace(result, reason=f"holdout_not_confirmed: {result.reason}")

    def pass_rate_rule(
        self, tester: PairedTester, alpha: float, name: str, *, budget: int = 0
    ) -> Rule:
        """Return the rule that at most `budget` entries may break, or that the mean must hold."""
        if self.scoring.pass_rate_monotonicity_scope == "aggregate":
            found = tester.regression(tester.measures.miss, "pass_rate", unit=1.0)
            margin = (
                gate.holdout_margin(self.scoring)
                if name == "holdout"
                else self.scoring.promote_margin
            )
            return no_regression(name, "pass-rate regression: the share of misses", found, margin)
        broken = tester.broken_entries(alpha, tolerated=budget)
        reason = f"pass-rate regression on {name_some(broken)}"
        return gate.rule(name, len(broken) <= budget, reason, broken_entries=broken, budget=budget)

    def channel_rule(self, tester: PairedTester, channel: str) -> Rule:
        """Return the rule that no test may show a guarded channel to have risen."""
        if not tester.pairs.has_channel(channel):
            return Rule(channel, True, "", {"champion": 0.0, "challenger": 0.0})
        found = tester.regression(tester.measures.channel(channel), channel)
        subject = f"monotonicity_regression on namespace={channel}"
        return no_regression(channel, subject, found, self.scoring.promote_margin)


def _insufficient(margin: Rule, detail: str) -> Rule:
    reason = f"insufficient improvement: {detail}"
    return replace(margin, passed=False, reason=reason, code=ReasonCode.INSUFFICIENT_GAIN)


def _within_the_noise(margin: Rule, parent: Score, child: Score) -> Rule:
    """Return the margin rule without the claim that the challenger regressed."""
    rise = child.scalar - parent.scalar
    if not margin.passed and rise > FLOAT_TOLERANCE:
        return _insufficient(margin, f"loss rose by {rise:.3g}, which is within the noise")
    return margin


def _what_would_settle(found: Conclusion, *, is_capped: bool) -> str:
    """Return the reason for a deferral, with advice on how to get a verdict."""
    seen = f"not settled: a gain of {found.shift:.3g} after {count(found.sweeps, 'sweep')}"
    # A deferral is final in its epoch, so the remedy must be one that starts a new epoch.
    remedy = "raise sequential_gate.max_sweeps or add entries, and propose it again"
    if is_capped:
        remedy = "propose it again in a new epoch, under a higher run cap"
    if found.z <= 0:
        return f"{seen}. To settle it, {remedy}"
    needed = max(math.ceil(found.sweeps * (DECISIVE_Z / found.z) ** 2), found.sweeps + 1)
    if found.steady and found.sweeps < STEADY_SWEEPS:
        needed = STEADY_SWEEPS
    return f"{seen}. If it is real, about {needed} sweeps would show it: {remedy}"


def _verdict(pairs: Pairs, rules: list[Rule], confidence: str) -> Verdict:
    """Return a verdict with the scores of these pairs, and a line that describes them."""
    parent, child = pairs.scores()
    seen = f"loss {parent.scalar:.3f} -> {child.scalar:.3f}"
    if parent.entry_scores:
        seen = f"pass rate {parent.mean_score:.0%} -> {child.mean_score:.0%}, {seen}"
    if leading := leading_channel(parent, child, pairs.duel.scorer.scoring.promote_margin):
        seen += f" ({leading.loss:+.3f} from {leading.name})"
    evidence = f"{seen} over {pairs.describe()}; {confidence}"
    evidence += "".join(f". {caution}" for caution in pairs.failures.cautions())
    return Verdict(
        tuple(rules),
        evidence=evidence,
        champion=parent,
        challenger=child,
        decided_by=leading.channel if leading else "",
    )
