"""An arena and a nursery that run and store nothing, for cost estimates and simulations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from zicato.scoring.loss import Loss
from zicato.tournament.evaluator import Purpose, RunKey
from zicato.tournament.replicates import ReplicateAllocator


class SimulatedEvaluator:
    """`draw` stands for making a run. It is called once per unit."""

    def __init__(
        self,
        allocator: ReplicateAllocator,
        draw: Callable[[RunKey], Loss],
        stored: Callable[[RunKey], bool] = lambda unit: False,
        *,
        repeats: bool = True,
    ) -> None:
        """`repeats` is whether a run that is made again gives the same result."""
        self._repeats = repeats
        self.repeated: list[RunKey] = []
        self.allocator, self._draw, self._stored = allocator, draw, stored
        self.losses: dict[RunKey, Loss] = {}
        self.keys: dict[int, str] = {}

    def run(self, units: Sequence[RunKey], seconds: float | None = None) -> Mapping[RunKey, Loss]:
        for unit in units:
            if unit not in self.losses:
                self.losses[unit] = self._draw(unit)
        return {unit: self.losses[unit] for unit in units}

    def grading_error(self, unit: RunKey) -> str:
        raise AssertionError("every unit is drawn")

    def replicate(self, purpose: Purpose, key: str, reuse: bool = False) -> int:
        number = self.allocator.number(purpose, key, reuse)
        self.keys[number] = f"{purpose}/{key}"
        return number

    def is_old(self, unit: RunKey) -> bool:
        return self._stored(unit)

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        return not (self._stored(first) or self._stored(second))

    def run_again(self, units: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        self.repeated += units
        return {unit: self.losses[unit] for unit in units if self._repeats}

    def drop_stored(self) -> None:
        self.allocator.draws.kept.clear()


class SimulatedChallengers:
    """Fills every slot. `born` is told of each child and its parent, and may decline."""

    PLACEBO = "placebo"

    def __init__(self, first: int = 1, born: Callable[[str, str], bool] = lambda *_: True) -> None:
        self.next, self._born = first, born

    def fork(self, parent: str, count: int) -> list[str]:
        names = [f"v{number}" for number in range(self.next, self.next + count)]
        self.next += count
        return [name for name in names if self._born(name, parent)]

    def screen_runs(self) -> int:
        return 0

    def placebo(self) -> str:
        return self.PLACEBO

    def complexity(self, generation: str) -> int:
        return 0
