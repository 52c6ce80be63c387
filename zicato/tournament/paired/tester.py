"""Asking for just as many paired runs as each statistical test needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zicato._util.hashing import derive_seed
from zicato.stats import bradley_terry, e_value
from zicato.tournament.paired.measures import Measure, Measures
from zicato.tournament.paired.pairs import Pair, Pairs
from zicato.tournament.paired.sample_sweeps import Answer, Question, ask
from zicato.tournament.verdict import PROMISING_Z, Conclusion

if TYPE_CHECKING:
    from zicato.stats.sign_flip import SequentialTest

REGRESSION_ALPHA = 0.025
REGRESSION_SWEEPS = 8


def _sequential_test(**terms: Any) -> SequentialTest:
    # Late, since numpy takes a tenth of a second, and many commands have no use for it.
    from zicato.stats.sign_flip import SequentialTest

    return SequentialTest(**terms)


@dataclass(frozen=True)
class Statistics:
    """How evidence is read. Only the cost estimate swaps these, to take the dearest turns."""

    test: Callable[..., SequentialTest] = _sequential_test
    entry_state: Callable[..., e_value.State] = e_value.entry_state
    fit: Callable[[float, int], bradley_terry.Ratings] = bradley_terry.fit
    ask: Callable[[Pairs, Question], Answer] = ask


class PairedTester:
    def __init__(
        self,
        pairs: Pairs,
        seed: int,
        statistics: Statistics,
        regression_sweeps: int = REGRESSION_SWEEPS,
    ) -> None:
        self._regression_sweeps = regression_sweeps
        self.pairs, self._seed, self._statistics = pairs, seed, statistics
        self._scoring = pairs.duel.scorer.scoring
        self.measures = Measures(pairs.duel.scorer, pairs.entries)

    def improvement(self, sweeps: int, thrift: int | None = None) -> Conclusion:
        """With `thrift`, sweeps are added only while a win looks near, and only up to that many."""
        alpha, unit = self._scoring.sequential_gate.alpha, self._scoring.pass_weight
        return self._test(self.measures.total, "gain", alpha, (1, sweeps), unit, thrift=thrift)

    def regression(self, measure: Measure, name: str, unit: float | None = None) -> Conclusion:
        """A win here means that the challenger is worse."""
        unit = self._scoring.pass_weight if unit is None else unit
        return self._test(
            measure, name, REGRESSION_ALPHA, (2, self._regression_sweeps), unit, swap=True
        )

    def broken_entries(self, alpha: float, tolerated: int = 0) -> list[str]:
        """Re-runs the entries that look broken, until more than `tolerated` are known to be."""
        scores: dict[str, list[tuple[float, float]]] = defaultdict(list)

        def note(pairs: list[Pair]) -> None:
            for entry, _, champion, challenger in pairs:
                if champion.score is not None and challenger.score is not None:
                    scores[entry].append((champion.score, challenger.score))

        note(self.pairs.all)
        suspects, broken, threshold = list(scores), [], len(scores) / alpha
        for rerun in range(e_value.MOST_RERUNS + 1):
            states = {e: self._statistics.entry_state(scores[e], threshold) for e in suspects}
            broken += [entry for entry in suspects if states[entry] == "broken"]
            suspects = [entry for entry in suspects if states[entry] == "suspect"]
            if len(broken) > tolerated or not suspects or rerun == e_value.MOST_RERUNS:
                break
            note(self.pairs.again(suspects, f"entry/{rerun}"))
        return sorted(broken)

    def _test(
        self,
        measure: Measure,
        name: str,
        alpha: float,
        sweeps: tuple[int, int],
        unit: float,
        swap: bool = False,
        thrift: int | None = None,
    ) -> Conclusion:
        fewest, most = sweeps
        seed, min_gain = derive_seed(self._seed, name), self._scoring.sequential_gate.min_gain
        test = self._statistics.test(
            alpha=alpha, min_gain=min_gain, sweeps=most, unit=unit, seed=seed
        )
        self.pairs.extend_to(fewest)
        total, state = 0.0, "open"
        while test.done < most and (state == "open" or test.done < fewest):
            promising = test.steady or test.z >= PROMISING_Z
            if thrift and test.done >= self.pairs.sweeps and not (promising and test.done < thrift):
                break
            sweep = self.pairs.sweep(test.done)
            champion = [measure(pair.entry, pair.champion) for pair in sweep]
            challenger = [measure(pair.entry, pair.challenger) for pair in sweep]
            first, second = (challenger, champion) if swap else (champion, challenger)
            total += sum(first) - sum(second)
            state = test.add(first, second)
            if state == "steady":
                test.steady = self._repeats([sweep[i] for i in test.differing()], measure)
                state = "win" if test.steady else "open"
        return Conclusion(
            state="win" if state == "win" else "futile" if state == "futile" else "undecided",
            sweeps=test.done,
            shift=total / (test.done * len(self.pairs.entries)),
            z=test.z,
            clipped=test.clipped,
            steady=test.steady and test.done > 1,
            seed=seed,
        )

    def _repeats(self, pairs: list[Pair], measure: Measure) -> bool:
        def losses(pair: Pair) -> tuple[float, float]:
            return measure(pair.entry, pair.champion), measure(pair.entry, pair.challenger)

        expected = {pair.entry: losses(pair) for pair in pairs}
        again = self.pairs.again(list(expected), "steady/0", "steady/1")
        return all(losses(pair) == expected[pair.entry] for pair in again)
