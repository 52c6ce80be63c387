"""Three ways to read rules 1 to 3 and the holdout: by margin, by ratings, or sequentially."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace

from zicato._util.text import count, name_some
from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE, STEADY_SWEEPS, Z_95
from zicato.tournament import gate
from zicato.tournament.channels import leading_channel
from zicato.tournament.evaluator import Purpose
from zicato.tournament.paired.pairs import Pairs, score_pairs
from zicato.tournament.paired.tester import REGRESSION_ALPHA, PairedTester, Statistics
from zicato.tournament.verdict import Conclusion, Rule, Verdict


@dataclass(frozen=True)
class MarginGate:
    """Takes the averages of a fixed number of sweeps at face value."""

    scoring: Scoring
    seed: int
    statistics: Statistics
    sweeps: int
    """How many this gate may take."""
    noise_floor: float | None = None

    is_sequential = False

    def purpose(self, cached: bool) -> Purpose:
        return "select" if cached else "crown"

    def judge(self, pairs: Pairs) -> Verdict:
        pairs.extend_to(self.sweeps)
        parent, child = pairs.scores()
        sureness = "by margin alone, with no noise floor measured"
        if self.noise_floor is not None:
            sureness = f"by margin; identical sides differ by about {self.noise_floor:.3g}"
        rules = gate.score_rules(parent, child, self.scoring)
        if child.scalar - parent.scalar < Z_95 * (self.noise_floor or 0):
            rules[0] = _within_the_noise(rules[0], parent, child)
        return _verdict(pairs, rules, sureness)

    def confirm(self, pairs: Pairs) -> Rule:
        pairs.extend_to(self.scoring.tournament.resolved.replicates)
        return gate.holdout_rule(*pairs.scores(), self.scoring)


class RatingsGate(MarginGate):
    """Each sweep is one game. The margin rules apply once the ratings have separated."""

    def purpose(self, cached: bool) -> Purpose:
        return "crown"

    def judge(self, pairs: Pairs) -> Verdict:
        threshold, wins = self.scoring.tournament.confidence_threshold or 0.0, 0.0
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
            rules = [Rule("ratings", False, f"challenger regressed: {record}", numbers)]
        else:
            rules = [Rule("ratings", True, "", numbers)]
            rules += gate.score_rules(*pairs.scores(), self.scoring)
        return _verdict(
            pairs, rules, f"{record}, so it is stronger with chance {ratings.confidence:.1%}"
        )


class SequentialGate(MarginGate):
    """Stops as soon as the paired runs show a gain, or that none is coming."""

    is_sequential = True

    def purpose(self, cached: bool) -> Purpose:
        return "crown"

    def judge(self, pairs: Pairs) -> Verdict:
        tester = PairedTester(pairs, self.seed, self.statistics)
        # Before the guards run, since they may add sweeps that rule 1 did not see.
        verdict = self.margin_verdict(pairs, tester.improvement(self.sweeps))
        if verdict.objection is None and self.scoring.pass_rate_monotonicity:
            alpha = self.scoring.sequential_gate.alpha
            verdict.rules.append(self.pass_rate(tester, alpha, "pass_rate"))
        for channel in gate.guarded_channels(self.scoring):
            if verdict.objection is None:
                verdict.rules.append(self.channel(tester, channel))
        return verdict

    def margin_verdict(self, pairs: Pairs, found: Conclusion, discount: float = 0.0) -> Verdict:
        """Return the verdict of rule 1 alone: the test must be won, and the margin cleared."""
        alpha = self.scoring.sequential_gate.alpha
        parent, child = pairs.scores()
        margin = gate.margin_rule(parent, child, self.scoring, discount)
        margin = replace(margin, numbers={**margin.numbers, **asdict(found), "most": self.sweeps})
        if found.state == "win":
            sureness = f"luck alone wins such a duel at most {alpha * 100:.3g}% of the time"
        elif found.state == "futile":
            sureness = "more runs were unlikely to show a gain"
            if margin.passed:
                reason = (
                    f"insufficient improvement: a gain of {found.shift:.3g} is within the noise"
                )
                margin = replace(margin, passed=False, reason=reason)
            elif not found.steady and found.z > -Z_95:
                margin = _within_the_noise(margin, parent, child)
        else:
            sureness = "the runs neither show a gain nor rule one out"
            capped = self.sweeps < self.scoring.sequential_gate.max_sweeps
            margin = replace(margin, passed=None, reason=_what_would_settle(found, capped))
        if found.steady:
            sureness = f"every run repeated exactly; {sureness}"
        if found.clipped:
            sureness += f"; {count(found.clipped, 'very unequal pair')} counted for less"
        if discount:
            sureness += f"; {discount:.3g} of its loss is within the noise, and was not counted"
        return replace(_verdict(pairs, [margin], sureness), discount=discount)

    def confirm(self, pairs: Pairs) -> Rule:
        tester = PairedTester(pairs, self.seed + 1, self.statistics)
        found = tester.regression(tester.measures.total, "holdout")
        margin = gate.holdout_margin(self.scoring)
        result = no_regression("holdout", "loss", found, margin)
        if result.passed and self.scoring.pass_rate_monotonicity:
            budget = self.scoring.holdout_entry_regression_budget
            entries = self.pass_rate(tester, REGRESSION_ALPHA, "holdout", budget)
            result = replace(entries, numbers={**result.numbers, "pass_rate": entries.numbers})
        if result.passed:
            return result
        return replace(result, reason=f"holdout_not_confirmed: {result.reason}")

    def pass_rate(self, tester: PairedTester, alpha: float, name: str, budget: int = 0) -> Rule:
        if self.scoring.pass_rate_monotonicity_scope == "aggregate":
            found = tester.regression(tester.measures.miss, "pass_rate", unit=1.0)
            margin = (
                gate.holdout_margin(self.scoring)
                if name == "holdout"
                else self.scoring.promote_margin
            )
            return no_regression(name, "pass-rate regression: the share of misses", found, margin)
        broken = tester.broken_entries(alpha, budget)
        reason = f"pass-rate regression on {name_some(broken)}"
        return gate.rule(name, len(broken) <= budget, reason, broken_entries=broken, budget=budget)

    def channel(self, tester: PairedTester, channel: str) -> Rule:
        if not tester.pairs.report(channel):
            return Rule(channel, True, "", {"champion": 0.0, "challenger": 0.0})
        found = tester.regression(tester.measures.channel(channel), channel)
        subject = f"monotonicity_regression on namespace={channel}"
        return no_regression(channel, subject, found, self.scoring.promote_margin)


def _within_the_noise(margin: Rule, parent: Score, child: Score) -> Rule:
    """Return the margin rule without the claim that the challenger regressed."""
    if margin.passed or not (rise := child.scalar - parent.scalar) > FLOAT_TOLERANCE:
        return margin
    reason = f"insufficient improvement: loss rose by {rise:.3g}, which is within the noise"
    return replace(margin, reason=reason)


def is_worse(found: Conclusion, margin: float) -> bool:
    """Without the margin, a prompt three tokens longer would be a certain regression."""
    return (
        found.state == "win"
        and found.shift > FLOAT_TOLERANCE
        and found.shift >= margin - FLOAT_TOLERANCE
    )


def no_regression(name: str, subject: str, found: Conclusion, margin: float) -> Rule:
    reason = f"{subject} rose by {found.shift:.3g}"
    return gate.rule(name, not is_worse(found, margin), reason, margin=margin, **asdict(found))


def _what_would_settle(found: Conclusion, capped: bool) -> str:
    seen = f"not settled: a gain of {found.shift:.3g} after {count(found.sweeps, 'sweep')}"
    # A deferral is final in its epoch, which a change of the contract ends.
    remedy = "raise sequential_gate.max_sweeps or add entries, and propose it again"
    if capped:
        remedy = "propose it again in a new epoch, under a higher run cap"
    if found.z <= 0:
        return f"{seen}. To settle it, {remedy}"
    needed = max(math.ceil(found.sweeps * (3 / found.z) ** 2), found.sweeps + 1)
    if found.steady and found.sweeps < STEADY_SWEEPS:
        needed = STEADY_SWEEPS
    return f"{seen}. If it is real, about {needed} sweeps would show it: {remedy}"


def _verdict(pairs: Pairs, rules: list[Rule], sureness: str) -> Verdict:
    parent, child = pairs.scores()
    seen = f"loss {parent.scalar:.3f} -> {child.scalar:.3f}"
    if parent.entry_scores:
        seen = f"pass rate {parent.mean_score:.0%} -> {child.mean_score:.0%}, {seen}"
    if leading := leading_channel(parent, child, pairs.duel.scorer.scoring.promote_margin):
        seen += f" ({leading.loss:+.3f} from {leading.name})"
    evidence = f"{seen} over {pairs.describe()}; {sureness}"
    evidence += "".join(f". {caution}" for caution in pairs.failures.cautions())
    return Verdict(rules, evidence, parent, child, decided_by=leading.channel if leading else "")
