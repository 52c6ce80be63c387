"""Stand-ins for the tests, which end a duel as early or as late as the real ones can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from zicato.stats.bradley_terry import Ratings
from zicato.stats.constants import STEADY_SWEEPS
from zicato.tournament.paired.differences import Differences
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.paired.sequential_sample import EXACT_REPEATS, Answer, Question, look_size
from zicato.tournament.paired.tester import Statistics

HUGE = 1e9
"""A difference in loss that clears every margin."""


def _answer_at_once(pairs: Pairs, question: Question) -> Answer:
    """Stand in for a sample's test, and believe its first look."""
    seen = Differences(question.measure, question.sign)
    seen.add(pairs.sweep(0, entries=pairs.entries[: look_size(len(pairs.entries))]))
    state: Literal["win", "futile"] = "win" if seen.mean > 0 else "futile"
    return Answer(state, 1, seen.mean, 0.0, 0, False, question.seed, seen.task_z)


def _answer_at_last(pairs: Pairs, question: Question) -> Answer:
    """Stand in for a sample's test that takes all its sweeps, and never skips an entry."""
    pairs.extend_to(max(question.sweeps, 1 + EXACT_REPEATS))
    return _answer_at_once(pairs, question)


BEST_CASE = Statistics(ask=_answer_at_once)


def worst_case(*, deterministic: bool, last_game: Callable[[], int] = lambda: 0) -> Statistics:
    """Return tests that take as many runs as they may.

    With `deterministic`, a test of just three sweeps ends with the reruns that check determinism.
    Ratings separate only in the game that `last_game` gives.
    """

    def slowest(**arguments: Any) -> Any:
        from zicato.stats.sign_flip import SequentialTest, State  # numpy is slow to import

        class Slowest(SequentialTest):
            """Wins, but only in the last sweep that it may take."""

            entries = 0

            def add(self, first_side: Sequence[float], second_side: Sequence[float]) -> State:
                self.done += 1
                self.entries = len(first_side)
                if self.done == STEADY_SWEEPS and (deterministic or self.done < self.sweeps):
                    return "steady"
                return "win" if self.done == self.sweeps else "open"

            def differing(self) -> list[int]:
                return list(range(self.entries))

        return Slowest(**arguments)

    def fit(wins: float, games: int) -> Ratings:
        return Ratings(HUGE if games >= last_game() else 0.0, 1.0)

    return Statistics(
        test=slowest,
        entry_state=lambda *_: "suspect",
        fit=fit,
        ask=_answer_at_last,
        takes_every_sweep=True,
    )
