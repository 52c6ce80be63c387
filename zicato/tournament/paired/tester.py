"""The statistical tests on a board of checks. Each asks for as many pairs as it needs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zicato._util.hashing import derive_seed
from zicato.stats import bradley_terry, e_value
from zicato.tournament.paired.conclusion import PROMISING_Z, Conclusion
from zicato.tournament.paired.measures import Measure, Measures
from zicato.tournament.paired.pairs import Pair, Pairs
from zicato.tournament.paired.sequential_sample import Answer, Question, ask

if TYPE_CHECKING:
    from zicato.stats.sign_flip import SequentialTest

REGRESSION_ALPHA = 0.025
"""The false-positive rate of each test for a regression. Two such tests share 5%."""
REGRESSION_SWEEPS = 8
"""The most sweeps of a test for a regression that only backs up a test for a gain."""
FEWEST_REGRESSION_SWEEPS = 2
"""A second sweep lets the guard for single entries see one that was lucky in the first."""
DETERMINISM_RERUNS = 2
"""With the first three sweeps this makes ten runs of an entry, which coins repeat once in 1,024."""


def _sequential_test(**arguments: Any) -> SequentialTest:
    # numpy takes a tenth of a second to import, and many commands do not need it.
    from zicato.stats.sign_flip import SequentialTest

    return SequentialTest(**arguments)


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """The tests that read the evidence. Only the cost estimate replaces them, to steer a duel."""

    test: Callable[..., SequentialTest] = _sequential_test
    entry_state: Callable[..., e_value.State] = e_value.entry_state
    fit: Callable[[float, int], bradley_terry.Ratings] = bradley_terry.fit
    ask: Callable[[Pairs, Question], Answer] = ask
    takes_every_sweep: bool = False
    """Whether the tests of `minimize` first make all the runs that they could ever ask for."""


class PairedTester:
    """Tests a duel on a board of checks. All its tests read the same `pairs`."""

    def __init__(
        self,
        pairs: Pairs,
        seed: int,
        statistics: Statistics,
        *,
        regression_sweeps: int = REGRESSION_SWEEPS,
    ) -> None:
        self.pairs = pairs
        self.measures = Measures(pairs.duel.scorer, pairs.entries)
        self._seed = seed
        self._statistics = statistics
        self._regression_sweeps = regression_sweeps
        self._scoring = pairs.duel.scorer.scoring

    def improvement(self, sweeps: int, *, optional_sweeps: int | None = None) -> Conclusion:
        """Test whether the challenger's loss is lower, in at most `sweeps` sweeps.

        With `optional_sweeps`, it pays for more only while a win looks near, and up to that many.
        """
        return self._test(
            self.measures.total,
            "gain",
            alpha=self._scoring.sequential_gate.alpha,
            fewest=1,
            most=sweeps,
            unit=self._scoring.pass_weight,
            optional_sweeps=optional_sweeps,
        )

    def regression(self, measure: Measure, name: str, *, unit: float | None = None) -> Conclusion:
        """Test whether the challenger is worse by `measure`. A win means that it is."""
        return self._test(
            measure,
            name,
            alpha=REGRESSION_ALPHA,
            fewest=FEWEST_REGRESSION_SWEEPS,
            most=self._regression_sweeps,
            unit=self._scoring.pass_weight if unit is None else unit,
            swap=True,
        )

    def broken_entries(self, alpha: float, *, tolerated: int = 0) -> list[str]:
        """Rerun the entries that look broken, and return those that are shown to be.

        It stops once it has found more than `tolerated`.
        """
        scores: dict[str, list[tuple[float, float]]] = defaultdict(list)

        def add(pairs: list[Pair]) -> None:
            for entry, _, champion, challenger in pairs:
                if champion.score is not None and challenger.score is not None:
                    scores[entry].append((champion.score, challenger.score))

        add(self.pairs.all)
        threshold = len(scores) / alpha
        suspects = list(scores)
        broken = []
        for rerun in range(e_value.MOST_RERUNS + 1):
            states = {e: self._statistics.entry_state(scores[e], threshold) for e in suspects}
            broken += [entry for entry in suspects if states[entry] == "broken"]
            suspects = [entry for entry in suspects if states[entry] == "suspect"]
            if len(broken) > tolerated or not suspects or rerun == e_value.MOST_RERUNS:
                break
            later = range(rerun + 1, e_value.MOST_RERUNS)[: e_value.RERUNS_AHEAD]
            self.pairs.expect_reruns(itertools.product(later, suspects))
            add(self.pairs.rerun_suspects(dict.fromkeys(suspects, rerun)))
        return sorted(broken)

    def _test(
        self,
        measure: Measure,
        name: str,
        *,
        alpha: float,
        fewest: int,
        most: int,
        unit: float,
        swap: bool = False,
        optional_sweeps: int | None = None,
    ) -> Conclusion:
        """Feed a sequential test one sweep after another, until it decides or has had `most`."""
        seed = derive_seed(self._seed, name)
        min_gain = self._scoring.sequential_gate.min_gain
        test = self._statistics.test(
            alpha=alpha, min_gain=min_gain, sweeps=most, unit=unit, seed=seed
        )
        self.pairs.extend_to(fewest)
        total = 0.0
        state = "open"
        while test.done < most and (state == "open" or test.done < fewest):
            if optional_sweeps and test.done >= self.pairs.sweeps:
                is_promising = test.steady or test.z >= PROMISING_Z
                if not is_promising or test.done >= optional_sweeps:
                    break
            self.pairs.expect(itertools.product(range(test.done + 1, most), self.pairs.entries))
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
        """Rerun the entries of these pairs, and return whether every loss is the same again."""

        def losses(pair: Pair) -> tuple[float, float]:
            return measure(pair.entry, pair.champion), measure(pair.entry, pair.challenger)

        expected = {pair.entry: losses(pair) for pair in pairs}
        again = self.pairs.rerun_to_check_determinism(list(expected), DETERMINISM_RERUNS)
        return all(losses(pair) == expected[pair.entry] for pair in again)
