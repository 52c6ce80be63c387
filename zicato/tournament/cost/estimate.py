"""What a round costs, counted by playing it. Only the results are made up, never the schedule."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from zicato.scoring.loss import Loss
from zicato.stats import bradley_terry
from zicato.stats.constants import STEADY_SWEEPS
from zicato.tournament import gate
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.cost.typical import Draw, typical_runs
from zicato.tournament.evaluator import RunKey
from zicato.tournament.field import Field
from zicato.tournament.paired.differences import Differences
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.paired.sample_sweeps import EXACT_REPEATS, Answer, Question, look_size
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.replicates import ReplicateAllocator
from zicato.tournament.round import RoundConfig, play_round

_HUGE, _TINY = 1e9, 1e-4
_TERMS = {
    "champion": "champion's train runs",
    "screen": "screen",
    "selection": "selection",
    "final_duel": "final duel",
    "sweeps": "sweeps of base and head",
    "entry_guard": "re-runs of single entries",
    "floors": "min_pass_rate floors",
    "holdout": "holdout",
    "recheck": "checking stored runs",
    "placebo": "placebo",
    "rest_of_cap": "the rest of the cap",
}


@dataclass(frozen=True)
class Term:
    term: str
    description: str
    min_runs: int
    max_runs: int


@dataclass(frozen=True)
class Cost:
    min_runs: int
    """A full field that promotes nothing."""
    max_runs: int
    """The dearest path: every test runs to its last sweep, and every entry looks broken."""
    promotion_runs: int | None
    """The cheapest path that promotes, or None if there is none."""
    typical_runs: int
    """The mean for a noisy agent, and a change that is neither better nor worse."""
    breakdown: list[Term]
    slots: int = 0
    """Of the proposer, on the dearest path."""


def tabulate_paths(
    cheapest: Counter[str], dearest: Counter[str], promotion: int | None, typical: int
) -> Cost:
    terms = [
        Term(name, _TERMS[name], cheapest[name], dearest[name]) for name in {**dearest, **cheapest}
    ]
    return Cost(cheapest.total(), dearest.total(), promotion, typical, terms)


def _answer_at_once(pairs: Pairs, question: Question) -> Answer:
    """Stand in for a sample's test, and believe its first look."""
    seen = Differences(question.measure, question.sign)
    seen.add(pairs.sweep(0, pairs.entries[: look_size(len(pairs.entries))]))
    state: Literal["win", "futile"] = "win" if seen.mean > 0 else "futile"
    return Answer(state, 1, seen.mean, 0.0, 0, False, question.seed, seen.task_z)


def _answer_at_last(pairs: Pairs, question: Question) -> Answer:
    """Stand in for a sample's test in which no entry ever rests."""
    pairs.extend_to(max(question.sweeps, 1 + EXACT_REPEATS))
    return _answer_at_once(pairs, question)


CHEAPEST_STATISTICS = Statistics(ask=_answer_at_once)


def dearest_statistics(confirm: bool, last_game: Callable[[], int] = lambda: 0) -> Statistics:
    """With `confirm`, a test of just three sweeps ends in a steady duel's repeats."""

    def slowest(**terms: Any) -> Any:
        from zicato.stats.sign_flip import SequentialTest, State

        class Slowest(SequentialTest):
            def add(self, first_side: Sequence[float], second_side: Sequence[float]) -> State:
                self.done, self._entries = self.done + 1, len(first_side)
                if self.done == STEADY_SWEEPS and (confirm or self.done < self.sweeps):
                    return "steady"
                return "win" if self.done == self.sweeps else "open"

            def differing(self) -> list[int]:
                return list(range(self._entries))

        return Slowest(**terms)

    def fit(wins: float, games: int) -> bradley_terry.Ratings:
        return bradley_terry.Ratings(_HUGE if games >= last_game() else 0.0, 1.0)

    return Statistics(slowest, lambda *_: "suspect", fit, _answer_at_last)


def rest_of_round_cost(terms: RoundConfig, allocator: ReplicateAllocator, first: int) -> Cost:
    """An open round may be all but done, and made-up results cannot say how it would go on."""
    whole = round_cost(terms, allocator, first, lambda unit: False)
    breakdown = [replace(term, min_runs=0) for term in whole.breakdown]
    if (scoring := terms.scorer.scoring).by_margin_alone:  # both sides are checked, and run again
        pairs = scoring.tournament.resolved.replicates * len(terms.scorer.weights)
        breakdown.append(Term("recheck", _TERMS["recheck"], 0, 4 * pairs))
    most = sum(term.max_runs for term in breakdown)
    return replace(whole, min_runs=0, max_runs=most, promotion_runs=0, breakdown=breakdown)


def round_cost(
    terms: RoundConfig, allocator: ReplicateAllocator, first: int, stored: Callable[[RunKey], bool]
) -> Cost:
    """`first` is the next generation's number. Units that are `stored` cost nothing."""
    path = _Paths(terms, allocator, first, stored)
    cheapest, _ = path.play(_TINY)
    promotion, promoted = path.play(-_HUGE)
    scoring = terms.scorer.scoring
    variants = [False, True] if scoring.is_sequential and not scoring.is_sample else [False]
    dearest = max((path.play(-_HUGE, confirm)[0] for confirm in variants), key=Counter.total)
    if terms.allowance and path.fits_itself_to_the_cap:  # then luck decides which path is dearest
        room = max(terms.allowance.runs, cheapest.total())
        for name in dearest:  # the cap cuts the last steps short
            dearest[name] = min(dearest[name], room)
            room -= dearest[name]
        dearest += Counter({"rest_of_cap": room})
    else:
        # The least is none, since the champion may pass no entry. At most, all fail twice.
        panel = min(scoring.proposer_quality.screen_entries, len(terms.split.train))
        dearest += Counter({"screen": 2 * panel * terms.candidates_per_slot * path.slots})
    typical = typical_runs(terms.champion, path.count, cheapest.total(), dearest.total())
    cost = tabulate_paths(cheapest, dearest, promotion.total() if promoted else None, typical)
    return replace(cost, slots=path.slots)


class _Paths:
    def __init__(
        self,
        terms: RoundConfig,
        allocator: ReplicateAllocator,
        first: int,
        stored: Callable[[RunKey], bool],
    ) -> None:
        self._terms = replace(terms, scorer=terms.scorer.without_plugin())
        self._allocator, self._first, self._stored = allocator, first, stored

    def count(self, draw: Draw) -> int:
        """Return the runs that the round pays for, if `draw` gives their results."""
        evaluator = SimulatedEvaluator(copy.deepcopy(self._allocator), draw, self._stored)
        play_round(self._terms, evaluator, SimulatedChallengers(self._first))
        return sum(not self._stored(unit) for unit in evaluator.losses) + len(evaluator.repeated)

    def play(self, step: float, confirm: bool | None = None) -> tuple[Counter[str], bool]:
        """Each generation's loss is `step` above the last. `confirm` asks for the dearest path."""
        terms, scoring = self._terms, self._terms.scorer.scoring
        fields: list[Field] = []
        guarded = dict.fromkeys(gate.guarded_channels(scoring), 1.0) if confirm is not None else {}

        def draw(unit: RunKey) -> Loss:
            loss, key = 0.0, evaluator.keys[unit.replicate]
            if unit.generation == SimulatedChallengers.PLACEBO:
                loss = _TINY if confirm is None else step
            elif unit.generation != terms.champion:
                loss = step * (int(unit.generation[1:]) - self._first + 1)
            repeats = confirm is None or (confirm and "/train/" in key)
            loss += "/steady/" in key and not repeats
            failure = loss / scoring.namespace_weights["failure:"]
            return Loss(1.0, channels={**guarded, "failure:": failure})

        def last_game() -> int:
            most = scoring.tournament.resolved.promote_confidence_replicates
            return min(most, fields[0].final_sweeps or most)

        class Watched:
            def play(self, field: Field) -> Any:
                fields.append(field)
                return terms.structure().play(field)

        statistics = (
            CHEAPEST_STATISTICS if confirm is None else dearest_statistics(confirm, last_game)
        )
        allocator = copy.deepcopy(self._allocator)
        evaluator = SimulatedEvaluator(allocator, draw, self._stored, repeats=confirm is None)
        dry_terms = replace(terms, structure=Watched, statistics=statistics)
        played = play_round(dry_terms, evaluator, SimulatedChallengers(self._first))
        self.slots = len(played.field.challengers)
        self.fits_itself_to_the_cap = played.field.final_sweeps is not None
        holdout = set(terms.split.holdout)
        runs = Counter(
            self._term(unit, evaluator.keys[unit.replicate], holdout, played.field)
            for unit in evaluator.losses
            if not self._stored(unit)
        )
        runs += Counter({"recheck": len(evaluator.repeated)})
        return runs, played.verdict is not None and played.verdict.objection is None

    def _term(self, unit: RunKey, key: str, holdout: set[str], field: Field) -> str:
        if unit.generation == SimulatedChallengers.PLACEBO or "/placebo/" in key:
            return "placebo"
        if "/floor/" in key:
            return "floors"
        if "/again/" in key:
            return "recheck"
        if unit.entry in holdout:
            return "holdout"
        if key.startswith("guard/"):
            return "entry_guard"
        if unit not in field.asked:
            return "final_duel"
        return "champion" if unit.generation == field.champion else "selection"
