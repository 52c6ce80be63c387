"""The statistical tests on a board that is a sample, for evolve and for the CI gate.

The score and the other channels are tested apart. Tokens and time differ in every pair, so in a
test of the whole loss every entry would be rerun, and a prompt three tokens shorter would break
every tie.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

from zicato._util.hashing import derive_seed
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate
from zicato.tournament.paired.conclusion import is_worse, no_regression
from zicato.tournament.paired.measures import Measure, Measures
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.paired.sequential_sample import Answer, Question
from zicato.tournament.paired.tester import REGRESSION_ALPHA, Statistics
from zicato.tournament.verdict import Rule

BETTER = 1
WORSE = -1
"""The directions in which a challenger can be tested."""
TASK_Z = 1.28
"""The task z that a change with no effect on new tasks exceeds one time in ten."""
FALL_REASON = "pass-rate regression: these entries score lower, by more than luck explains"


@dataclass(frozen=True)
class ChannelEffect:
    """A channel that has moved the whole loss by the margin, beyond what luck explains."""

    channel: str
    answer: Answer


class SampleTester:
    """Tests a duel on a sample. A test for a gain takes at most `sweeps` sweeps of the `pairs`."""

    def __init__(
        self,
        pairs: Pairs,
        seed: int,
        statistics: Statistics,
        *,
        sweeps: int,
        regression_sweeps: int,
        only_if_promising: bool = False,
    ) -> None:
        self.pairs = pairs
        self._seed = seed
        self._ask = statistics.ask
        self._sweeps = {BETTER: sweeps, WORSE: regression_sweeps}
        self._only_if_promising = only_if_promising
        self._scoring = pairs.duel.scorer.scoring
        self._measures = Measures(pairs.duel.scorer, pairs.entries)

    def score(self, sign: int, *, task_z: float | None = None) -> Answer:
        """Test whether the challenger scores better, or worse, on these entries."""
        min_gain = self._scoring.sequential_gate.min_gain / (self._scoring.pass_weight or 1)
        return self._test(
            "score", self._measures.miss, sign, unit=1.0, min_gain=min_gain, task_z=task_z
        )

    def pass_rate_rule(self, name: str, found: Answer, margin: float) -> Rule:
        """Return the rule that fails if `found` shows a fall that other tasks are likely to share.

        Without `pass_rate_monotonicity`, a gain in another channel may make up for the fall.
        """
        fell = is_worse(found, margin) and found.task_z >= TASK_Z
        if fell and not self._scoring.pass_rate_monotonicity:
            champion, challenger = self.pairs.scores()
            fell = challenger.scalar - champion.scalar >= margin - FLOAT_TOLERANCE
        return gate.rule(name, not fell, FALL_REASON, margin=margin, **asdict(found))

    def deciding_channel(self, sign: int, margin: float) -> ChannelEffect | None:
        """Return the channel that makes the challenger better, or worse, if there is one.

        This costs no run unless the channels together, and the whole loss, have moved by `margin`.
        """
        champion, challenger = self.pairs.scores()
        moves = {
            name: sign * (before - challenger.namespace_aggregates[name])
            for name, before in champion.namespace_aggregates.items()
        }
        by_score = sign * (champion.pass_term - challenger.pass_term)
        by_channels = sum(moves.values())
        if min(by_channels, by_channels + by_score) < max(
            margin - FLOAT_TOLERANCE, FLOAT_TOLERANCE
        ):
            return None
        share = margin / sum(move > 0 for move in moves.values())
        for name in sorted(moves, key=moves.__getitem__, reverse=True):
            is_large = moves[name] > FLOAT_TOLERANCE and moves[name] >= share - FLOAT_TOLERANCE
            if is_large and self._loss(name, self._measures.channel(name), sign).state == "win":
                whole = self._loss("loss", self._measures.total, sign)
                return ChannelEffect(name, whole) if is_worse(whole, margin) else None
        return None

    def chance_losses(self) -> float:
        """Return what channels that are not shown to be worse add to the challenger's loss.

        One crash weighs as much as 60 misses, so by chance it could cancel any gain in score.
        This costs no run, and returns 0, unless the channels stand between the gain and the margin.
        """

        def rises() -> dict[str, float]:
            before, after = (side.namespace_aggregates for side in self.pairs.scores())
            return {
                name: after[name] - before[name] for name in before if after[name] > before[name]
            }

        sides = self.pairs.scores()
        discount = sum(rises().values())
        passes_as_it_is = gate.margin_rule(*sides, self._scoring).passed
        passes_with_discount = gate.margin_rule(*sides, self._scoring, discount=discount).passed
        if passes_as_it_is or not passes_with_discount:
            return 0.0
        shown = [
            name
            for name in rises()
            if self._loss(name, self._measures.channel(name), WORSE).state == "win"
        ]
        return sum(rise for name, rise in rises().items() if name not in shown)

    def channel_rule(self, name: str, margin: float) -> Rule:
        """Return the rule that fails if channels other than the score make the loss rise."""
        if effect := self.deciding_channel(WORSE, margin):
            cause = effect.channel.removesuffix(":")
            reason = f"loss rose by {effect.answer.shift:.3g}, through the {cause} channel"
            numbers = {"margin": margin, "channel": effect.channel, **asdict(effect.answer)}
            return Rule(name, False, reason, numbers)
        return Rule(name, True, "", {"margin": margin})

    def guarded_channel_rule(self, channel: str) -> Rule:
        """Return the rule that no test may show a guarded channel to have risen."""
        if not self.pairs.has_channel(channel):
            return Rule(channel, True, "", {"champion": 0.0, "challenger": 0.0})
        found = self._loss(channel, self._measures.channel(channel), WORSE)
        subject = f"monotonicity_regression on namespace={channel}"
        return no_regression(channel, subject, found, self._scoring.promote_margin)

    def _loss(self, name: str, measure: Measure, sign: int) -> Answer:
        scoring = self._scoring
        return self._test(
            name, measure, sign, unit=scoring.pass_weight, min_gain=scoring.sequential_gate.min_gain
        )

    def _test(
        self,
        name: str,
        measure: Measure,
        sign: int,
        *,
        unit: float,
        min_gain: float,
        task_z: float | None = None,
    ) -> Answer:
        question = Question(
            measure=measure,
            sign=sign,
            alpha=self._scoring.sequential_gate.alpha if sign == BETTER else REGRESSION_ALPHA,
            min_gain=min_gain,
            unit=unit,
            sweeps=self._sweeps[sign],
            seed=derive_seed(self._seed, name, sign),
            task_z=task_z,
            only_if_promising=self._only_if_promising and sign == BETTER,
        )
        return self._ask(self.pairs, question)
