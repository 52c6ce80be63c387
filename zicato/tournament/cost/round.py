"""Counts the runs of a round, by playing it. Only the results are made up, never the schedule."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from zicato.scoring.loss import Loss
from zicato.tournament.cost.estimate import DESCRIPTIONS, Cost, Term
from zicato.tournament.cost.extremes import BEST_CASE, HUGE, worst_case
from zicato.tournament.cost.simulation import DrawLoss, SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.cost.typical import typical_runs
from zicato.tournament.evaluator import RunKey
from zicato.tournament.field import Field, Standings
from zicato.tournament.gate import guarded_channels
from zicato.tournament.promotion.final import PLACEBO_DUEL, REPEATED_FINAL
from zicato.tournament.replicates import ReplicateAllocator, ReplicateKey
from zicato.tournament.round import RoundConfig, play_round

_TINY = 1e-4
"""A rise in loss that is enough to lose a duel."""
_TYPICAL_SPENDING = 0.7
"""Under `minimize`, the typical challenger saves something, since its test is what costs runs."""


def round_cost(
    config: RoundConfig,
    allocator: ReplicateAllocator,
    *,
    first: int = 1,
    stored: Callable[[RunKey], bool] = lambda key: False,
) -> Cost:
    """Return the cost of a round. `first` numbers its first challenger. `stored` runs are free."""
    scoring = config.scorer.scoring
    simulator = _RoundSimulator(config, allocator, first, stored)
    best = simulator.play(_TINY).runs
    promotion = simulator.play(-HUGE)
    checks_determinism = scoring.is_sequential and not (scoring.is_sample or scoring.minimize)
    slow_plays = [
        simulator.play(-HUGE, is_worst_case=True, deterministic=deterministic)
        for deterministic in ([False, True] if checks_determinism else [False])
    ]
    worst = max((play.runs for play in slow_plays), key=Counter.total)
    slots = slow_plays[-1].slots
    if config.allowance and slow_plays[-1].fits_itself_to_the_cap:
        # Luck decides which steps take the runs, and the cap cuts the last steps short.
        room = max(config.allowance.runs, best.total())
        for step in worst:
            worst[step] = min(worst[step], room)
            room -= worst[step]
        worst += Counter({"rest_of_cap": room})
    else:
        # The screen takes no run if the champion passes no entry. At most, every run fails twice.
        entries = min(scoring.proposer_quality.screen_entries, len(config.split.train))
        worst += Counter({"screen": 2 * entries * config.candidates_per_slot * slots})
    return Cost.of(
        best,
        worst,
        typical=typical_runs(config.champion, simulator.count_runs, best.total(), worst.total()),
        promotion=promotion.runs.total() if promotion.promoted else None,
        slots=slots,
    )


def rest_of_round_cost(config: RoundConfig, allocator: ReplicateAllocator, *, first: int) -> Cost:
    """Return the cost of resuming a round. It may be nearly done, so the least is no run at all."""
    whole = round_cost(config, allocator, first=first)
    breakdown = [replace(term, min_runs=0) for term in whole.breakdown]
    scoring = config.scorer.scoring
    if scoring.by_margin_alone:  # both sides of each pair are checked, and then run again
        pairs = scoring.tournament.resolved.replicates * len(config.scorer.weights)
        breakdown.append(Term("recheck", DESCRIPTIONS["recheck"], 0, 4 * pairs))
    most = sum(term.max_runs for term in breakdown)
    return replace(whole, min_runs=0, max_runs=most, promotion_runs=0, breakdown=breakdown)


@dataclass(frozen=True)
class _Play:
    """How one simulated round went."""

    runs: Counter[str]
    promoted: bool
    slots: int
    fits_itself_to_the_cap: bool


class _RoundSimulator:
    """Plays the same round several times, each time with other made-up results."""

    def __init__(
        self,
        config: RoundConfig,
        allocator: ReplicateAllocator,
        first: int,
        stored: Callable[[RunKey], bool],
    ) -> None:
        self._config = replace(config, scorer=config.scorer.without_plugin())
        self._allocator = allocator
        self._first = first
        self._stored = stored

    def count_runs(self, draw: DrawLoss) -> int:
        """Return the runs that the round pays for, if `draw` gives their results."""
        config = self._config

        def with_spending(key: RunKey) -> Loss:
            is_old = key.generation in (
                config.champion,
                config.baseline,
                SimulatedChallengers.PLACEBO,
            )
            return _spending(draw(key).score, 1.0 if is_old else _TYPICAL_SPENDING)

        evaluator = SimulatedEvaluator(
            copy.deepcopy(self._allocator),
            with_spending if config.scorer.scoring.minimize else draw,
            stored=self._stored,
        )
        play_round(config, evaluator, SimulatedChallengers(first=self._first))
        return sum(not self._stored(key) for key in evaluator.losses) + len(evaluator.repeated)

    def play(
        self, step: float, *, is_worst_case: bool = False, deterministic: bool = False
    ) -> _Play:
        """Play a round in which each generation's loss is `step` above that of the one before."""
        config = self._config
        scoring = config.scorer.scoring
        guarded = dict.fromkeys(guarded_channels(scoring), 1.0) if is_worst_case else {}
        final_sweeps: int | None = None

        def draw(key: RunKey) -> Loss:
            loss = 0.0
            if key.generation == SimulatedChallengers.PLACEBO:
                loss = step if is_worst_case else _TINY
            elif key.generation not in (config.champion, config.baseline):
                loss = step * (int(key.generation[1:]) - self._first + 1)
            if scoring.minimize:
                spent = 1 + loss if loss >= 0 else 1 / (1 - loss / HUGE)
                return replace(
                    found := _spending(1.0, spent), channels={**found.channels, **guarded}
                )
            use = evaluator.replicate_keys[key.replicate]
            repeats = not is_worst_case or (deterministic and use.part == "train")
            if use.check == "steady" and not repeats:
                loss += 1  # so that the check for determinism fails, and the test goes on
            failure = loss / scoring.namespace_weights["failure:"]
            return Loss(1.0, channels={**guarded, "failure:": failure})

        def last_game() -> int:
            most = scoring.tournament.resolved.promote_confidence_replicates
            return min(most, final_sweeps or most)

        class Watched:
            """The real structure, whose limit on the final's sweeps is noted."""

            def play(self, field: Field) -> Sequence[str] | Standings:
                nonlocal final_sweeps
                decided = config.structure().play(field)
                final_sweeps = decided.final_sweeps if isinstance(decided, Standings) else None
                return decided

        statistics = BEST_CASE
        if is_worst_case:
            statistics = worst_case(deterministic=deterministic, last_game=last_game)
        evaluator = SimulatedEvaluator(
            copy.deepcopy(self._allocator), draw, stored=self._stored, repeats=not is_worst_case
        )
        outcome = play_round(
            replace(config, structure=Watched, statistics=statistics),
            evaluator,
            SimulatedChallengers(first=self._first),
        )
        holdout = set(config.split.holdout)
        runs = Counter(
            _step(key, evaluator.replicate_keys[key.replicate], holdout, outcome.field)
            for key in evaluator.losses
            if not self._stored(key)
        )
        return _Play(
            runs + Counter({"recheck": len(evaluator.repeated)}),
            promoted=outcome.verdict is not None and outcome.verdict.objection is None,
            slots=len(outcome.field.challengers),
            fits_itself_to_the_cap=final_sweeps is not None and not scoring.minimize,
        )


def _spending(score: float | None, amount: float) -> Loss:
    """Return a run that spent this much, in each unit that can be minimized."""
    return Loss(score, channels={"runtime:": amount}, metrics={"cost:tokens": amount}, usd=amount)


def _step(key: RunKey, use: ReplicateKey, holdout: set[str], field: Field) -> str:
    """Return the step of the round that a run belongs to."""
    if key.generation == SimulatedChallengers.PLACEBO or use.duel == PLACEBO_DUEL:
        return "placebo"
    if use.check == "floor":
        return "floors"
    if use.duel == REPEATED_FINAL:
        return "recheck"
    if key.entry in holdout:
        return "holdout"
    if use.purpose == "guard":
        return "entry_guard"
    if key not in field.asked:
        return "final_duel"
    return "champion" if key.generation == field.champion else "selection"
