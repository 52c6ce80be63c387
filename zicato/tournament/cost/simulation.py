"""An evaluator and a source of challengers that run and store nothing.

Cost estimates and the benchmarks use them to play the same deciding code that real jobs do.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from zicato.scoring.loss import Loss
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.replicates import ReplicateAllocator, ReplicateKey
from zicato.tournament.verdict import Rule, Verdict

DrawLoss = Callable[[RunKey], Loss]
"""Makes up the result of a run."""


class SimulatedEvaluator:
    """An `Evaluator` that calls `draw` once for each run, in place of making it.

    `stored` says which runs an earlier invocation made. `repeats` says whether a run that is made
    again gives the same result.
    """

    def __init__(
        self,
        allocator: ReplicateAllocator,
        draw: DrawLoss,
        *,
        stored: Callable[[RunKey], bool] = lambda key: False,
        repeats: bool = True,
    ) -> None:
        self.allocator = allocator
        self.losses: dict[RunKey, Loss] = {}
        self.repeated: list[RunKey] = []
        self.replicate_keys: dict[int, ReplicateKey] = {}
        """What each replicate number was asked for."""
        self._draw = draw
        self._stored = stored
        self._repeats = repeats

    def run(self, keys: Sequence[RunKey], *, seconds: float | None = None) -> Mapping[RunKey, Loss]:
        for key in keys:
            if key not in self.losses:
                self.losses[key] = self._draw(key)
        return {key: self.losses[key] for key in keys}

    def expect(self, keys: Sequence[RunKey]) -> None:
        """Do nothing, since no simulated run takes time."""

    def will_need(self, keys: Sequence[RunKey]) -> None:
        """Do nothing, for the same reason."""

    def grading_error(self, key: RunKey) -> str:
        raise AssertionError("no simulated run is ever left out")

    def replicate(self, key: ReplicateKey, *, reuse: bool = False) -> int:
        number = self.allocator.number(key, reuse=reuse)
        self.replicate_keys[number] = key
        return number

    def is_old(self, key: RunKey) -> bool:
        return self._stored(key)

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        return not (self._stored(first) or self._stored(second))

    def run_again(self, keys: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        self.repeated += keys
        return {key: self.losses[key] for key in keys if self._repeats}

    def drop_stored(self) -> None:
        self.allocator.draws.kept.clear()


class SimulatedChallengers:
    """A `ChallengerSource` that only makes up names, from `v{first}` on.

    `create` is told of each child and its parent, and returns whether the child exists.
    """

    PLACEBO = "placebo"

    def __init__(
        self, *, first: int = 1, create: Callable[[str, str], bool] = lambda *_: True
    ) -> None:
        self._next = first
        self._create = create

    def fork(self, parent: str, count: int) -> list[str]:
        names = [f"v{number}" for number in range(self._next, self._next + count)]
        self._next += count
        return [name for name in names if self._create(name, parent)]

    def screen_runs(self) -> int:
        return 0

    def placebo(self) -> str:
        return self.PLACEBO

    def complexity(self, generation: str) -> int:
        return 0

    def admission_rules(self) -> Mapping[str, Sequence[Rule]]:
        return {}

    def integrity_rules(self, train: Pairs, verdict: Verdict) -> Sequence[Rule]:
        return ()
