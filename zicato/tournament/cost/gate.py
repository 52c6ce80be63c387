"""Counts the runs of a verdict of the CI gate, by playing it with made-up results."""

from __future__ import annotations

from collections import Counter

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Scorer
from zicato.tournament.cost.estimate import Cost
from zicato.tournament.cost.extremes import BEST_CASE, HUGE, worst_case
from zicato.tournament.cost.simulation import DrawLoss, SimulatedEvaluator
from zicato.tournament.cost.typical import typical_runs
from zicato.tournament.evaluator import RunKey
from zicato.tournament.gate import guarded_channels
from zicato.tournament.holdout import BoardSplit
from zicato.tournament.paired.pairs import Duel
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.regression.comparison import BASE, HEAD, compare
from zicato.tournament.replicates import Draws, ReplicateAllocator, ReplicateKey


def comparison_cost(scorer: Scorer, split: BoardSplit, *, settle_gain: bool) -> Cost:
    """Return how many runs a verdict takes. In the best case, the first sweeps decide."""
    scoring = scorer.scoring
    guarded = dict.fromkeys(guarded_channels(scoring), 1.0)

    def play(evaluator: SimulatedEvaluator, statistics: Statistics) -> None:
        duel = Duel(evaluator, scorer.without_plugin(), BASE, HEAD)
        compare(duel, split, 0, statistics, settle_gain=settle_gain)

    def runs_by_step(head_loss: float, *, is_worst_case: bool) -> Counter[str]:
        def draw(key: RunKey) -> Loss:
            loss = head_loss if key.generation == HEAD else 0.0
            if is_worst_case and evaluator.replicate_keys[key.replicate].check == "steady":
                loss += 1  # so that the check for determinism fails, and the test goes on
            failure = loss / scoring.namespace_weights["failure:"]
            return Loss(1.0, channels={**guarded, "failure:": failure})

        evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw)
        play(evaluator, worst_case(deterministic=False) if is_worst_case else BEST_CASE)
        return Counter(_step(evaluator.replicate_keys[key.replicate]) for key in evaluator.losses)

    def count_runs(draw: DrawLoss) -> int:
        evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw)
        play(evaluator, Statistics())
        return len(evaluator.losses)

    plain_cases = (runs_by_step(loss, is_worst_case=False) for loss in (HUGE, -HUGE, 0))
    best = min(plain_cases, key=Counter.total)
    worst = runs_by_step(-HUGE, is_worst_case=True)
    return Cost.of(best, worst, typical=typical_runs(BASE, count_runs, best.total(), worst.total()))


def _step(key: ReplicateKey) -> str:
    if key.check == "floor":
        return "floors"
    return "entry_guard" if key.purpose == "guard" else "sweeps"
