"""What a structure works with: it forks challengers, compares them and names their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.tournament.evaluator import ChallengerSource, Evaluator, RunKey

Cell = tuple[str, int]
"""An entry, and which of selection's replicates to run it at."""


class Structure(Protocol):
    def play(self, field: Field) -> Sequence[str]:
        """Challengers, best first. The first meets the champion at the gate; none means no duel."""


@dataclass(frozen=True)
class Match:
    """One comparison: two challengers in a bracket, or many on a rung."""

    stage: str
    scalars: dict[str, float]
    winners: list[str]
    entries: int


@dataclass(frozen=True)
class Allowance:
    """What a run cap leaves for one round."""

    runs: int
    reserved: int
    """Of those, for what follows the final's sweeps: guards, holdout and reported gain."""


class Field:
    """`champion`, `entries`, `params`, `fork`, `scalars`, `rank` and `duel` are public."""

    def __init__(
        self,
        evaluator: Evaluator,
        nursery: ChallengerSource,
        scorer: Scorer,
        champion: str,
        entries: Sequence[str],
        allowance: Allowance | None = None,
    ) -> None:
        self._evaluator, self._nursery, self._scorer = evaluator, nursery, scorer
        self.champion, self.entries, self.allowance = champion, list(entries), allowance
        tournament = scorer.scoring.tournament
        self.params: Mapping[str, Any] = {**tournament.params, **tournament.resolved.model_dump()}
        self.challengers: list[str] = []
        self.matches: list[Match] = []
        self.scores: dict[str, Score] = {}
        """Each generation's latest, on whatever entries it last ran."""
        self.ungraded: dict[str, str] = {}
        """Generations on which a grader broke. They rank last, or bad outputs would vanish."""
        self.asked: set[RunKey] = set()
        self.final_seconds: float | None = None
        self.final_sweeps: int | None = None

    @property
    def spent(self) -> int:
        """Runs so far, stored ones too."""
        return len(self.asked) + self._nursery.screen_runs()

    def fork(self, count: int | None = None, parent: str | None = None) -> list[str]:
        """New challengers, `field_size` of the champion's unless told otherwise. Some may fail."""
        wanted = self.params["field_size"] if count is None else count
        born = self._nursery.fork(parent or self.champion, wanted)
        self.challengers += born
        return born

    def scalars(
        self,
        generations: Sequence[str],
        entries: Sequence[str] | None = None,
        replicates: int | None = None,
        seconds: float | None = None,
    ) -> dict[str, float]:
        """Lower is better. By default on the whole train slice, `replicates` times."""
        indexes = range(replicates or self.params["replicates"])
        cells = [(entry, index) for index in indexes for entry in entries or self.entries]
        return self.scalars_on(generations, cells, seconds)

    def scalars_on(
        self, generations: Sequence[str], cells: Sequence[Cell], seconds: float | None = None
    ) -> dict[str, float]:
        losses = self.losses(generations, cells, seconds)
        return {
            generation: self.score(generation, losses[generation]) for generation in generations
        }

    def losses(
        self, generations: Sequence[str], cells: Sequence[Cell], seconds: float | None = None
    ) -> dict[str, dict[str, list[Loss]]]:
        """On the cells that every generation finished, so that they can be compared."""
        if stray := {entry for entry, _ in cells}.difference(self.entries):
            raise ValueError(f"a structure may run train entries only, not {min(stray)!r}")
        numbers = {
            i: self._evaluator.replicate("select", str(i)) for i in sorted({i for _, i in cells})
        }
        rows = [[RunKey(g, entry, numbers[index]) for g in generations] for entry, index in cells]
        units = [unit for row in rows for unit in row]
        self.asked.update(units)
        if seconds is not None:  # however short the budget, there is something to rank on
            self._evaluator.run(rows[0])
        measured = self._evaluator.run(units, seconds)
        for unit in units if len(measured) < len(units) else ():
            if unit not in measured and (error := self._evaluator.grading_error(unit)):
                self.ungraded.setdefault(unit.generation, error)
        losses: dict[str, dict[str, list[Loss]]] = {g: defaultdict(list) for g in generations}
        for row in rows:
            if all(unit in measured or unit.generation in self.ungraded for unit in row):
                for unit in filter(measured.__contains__, row):
                    losses[unit.generation][unit.entry].append(measured[unit])
        return losses

    def score(self, generation: str, losses: Mapping[str, Sequence[Loss]]) -> float:
        self.scores[generation] = self._scorer.score(losses, self._nursery.complexity(generation))
        return self.scores[generation].scalar

    def rank(self, scalars: Mapping[str, float], stage: str = "", keep: int = 1) -> list[str]:
        """Best first, ties to the earlier generation. With `stage`, this is recorded as a match."""
        age = {name: index for index, name in enumerate([self.champion, *self.challengers])}
        order = sorted(scalars, key=lambda n: (n in self.ungraded, round(scalars[n], 9), age[n]))
        if stage:
            entries = self.scores[order[0]].entries if order[0] in self.scores else 0
            graded = {name: scalars[name] for name in order if name not in self.ungraded}
            self.matches.append(Match(stage, graded, order[:keep], entries))
        return order

    def duel(self, pairs: Sequence[tuple[str, str]], stage: str) -> list[tuple[str, str]]:
        """(winner, loser) for each pair. All the pairs of a stage run side by side."""
        scalars = self.scalars([generation for pair in pairs for generation in pair])
        orders = [self.rank({name: scalars[name] for name in pair}, stage) for pair in pairs]
        return [(winner, loser) for winner, loser in orders]
