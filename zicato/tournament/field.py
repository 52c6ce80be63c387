"""What a tournament structure works with: it creates challengers, compares them and ranks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Losses, Score, Scorer
from zicato.tournament.challengers import ChallengerSource
from zicato.tournament.evaluator import Cell, Evaluator, RunKey, SideBySide
from zicato.tournament.replicates import ReplicateKey


@dataclass(frozen=True)
class Standings:
    """What a structure has decided, if that includes limits for the final."""

    order: Sequence[str]
    """The challengers, best first."""
    _: KW_ONLY
    final_sweeps: int | None = None
    final_seconds: float | None = None


class Structure(Protocol):
    """A way to choose one finalist. It cannot promote: only the gate can."""

    def play(self, field: Field) -> Sequence[str] | Standings:
        """Return the challengers, best first. The first, if there is one, meets the champion."""


@dataclass(frozen=True)
class Match:
    """One comparison inside a structure, of two challengers or of many."""

    stage: str
    scalars: dict[str, float]
    winners: list[str]
    entries: int


@dataclass(frozen=True)
class Allowance:
    """The runs that a run cap leaves for one round."""

    runs: int
    reserved: int
    """How many of those are kept for after the final's sweeps: guards, holdout and gain."""
    least_for_final: int = 0
    """How many of the others the final needs, if that is more than it usually does."""


class Field:
    """The challengers of one round, and the runs on the train entries that rank them.

    `champion`, `entries`, `params`, `fork`, `scalars`, `rank` and `duel` are public. In a cell,
    the second item counts this field's replicates from 0.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        source: ChallengerSource,
        scorer: Scorer,
        *,
        champion: str,
        entries: Sequence[str],
        allowance: Allowance | None = None,
    ) -> None:
        self._evaluator = evaluator
        self._source = source
        self._scorer = scorer
        self.champion = champion
        self.entries = list(entries)
        self.allowance = allowance
        tournament = scorer.scoring.tournament
        self.params: Mapping[str, Any] = {**tournament.params, **tournament.resolved.model_dump()}
        self.challengers: list[str] = []
        self.matches: list[Match] = []
        self.scores: dict[str, Score] = {}
        """Each generation's latest score, on whatever entries it last ran."""
        self.rank_by: Callable[[Losses], float] | None = None
        """What takes the place of the loss in ranking, if anything does."""
        self.latest: dict[str, float] = {}
        """The number that each generation was last ranked by."""
        self.ungraded: dict[str, str] = {}
        """Generations on which a grader failed. They rank last: it may fail on bad replies."""
        self.asked: set[RunKey] = set()
        """The runs that the structure has asked for."""

    @property
    def spent(self) -> int:
        """The number of runs so far, including those that came from the cache."""
        return len(self.asked) + self._source.screen_runs()

    def fork(self, count: int | None = None, parent: str | None = None) -> list[str]:
        """Return new challengers: by default, `field_size` children of the champion.

        There may be fewer than were asked for, since a proposal can be refused.
        """
        wanted = self.params["field_size"] if count is None else count
        created = self._source.fork(parent or self.champion, wanted)
        self.challengers += created
        return created

    def scalars(
        self,
        generations: Sequence[str],
        entries: Sequence[str] | None = None,
        replicates: int | None = None,
        seconds: float | None = None,
    ) -> dict[str, float]:
        """Run the generations, and return the loss of each. Lower is better.

        By default, each runs every train entry as often as the param `replicates` says.
        """
        indexes = range(replicates or self.params["replicates"])
        cells = [(entry, index) for index in indexes for entry in entries or self.entries]
        return self.scalars_on(generations, cells, seconds=seconds)

    def scalars_on(
        self, generations: Sequence[str], cells: Sequence[Cell], *, seconds: float | None = None
    ) -> dict[str, float]:
        """Run the generations on exactly these cells, and return the loss of each."""
        losses = self.losses(generations, cells, seconds=seconds)
        return {name: self.score(name, losses[name]) for name in generations}

    def losses(
        self, generations: Sequence[str], cells: Sequence[Cell], *, seconds: float | None = None
    ) -> dict[str, dict[str, list[Loss]]]:
        """Return each generation's losses by entry, on the cells that all of them finished."""
        numbered = self._numbered(cells)
        if seconds is not None:  # however short the time, there must be something to rank on
            SideBySide(self._evaluator, generations, numbered[:1])
        runs = SideBySide(self._evaluator, generations, numbered, seconds=seconds)
        self.asked.update(runs.keys)
        self.ungraded = runs.grading_errors() | self.ungraded
        unfinished = {key[1:] for key in runs.missing if key.generation not in self.ungraded}
        losses: dict[str, dict[str, list[Loss]]] = {name: defaultdict(list) for name in generations}
        for key in runs.keys:
            if key in runs.losses and key[1:] not in unfinished:
                losses[key.generation][key.entry].append(runs.losses[key])
        return losses

    def will_need(self, generations: Sequence[str], cells: Sequence[Cell]) -> None:
        """Count these runs as spent, and let them be made before `losses` asks for them."""
        keys = [RunKey(name, *cell) for cell in self._numbered(cells) for name in generations]
        self.asked.update(keys)
        self._evaluator.will_need(keys)

    def score(self, generation: str, losses: Mapping[str, Sequence[Loss]]) -> float:
        """Score these runs as a generation's latest, and return the number to rank it by."""
        score = self._scorer.score(losses, self._source.complexity(generation))
        self.scores[generation] = score
        self.latest[generation] = self.rank_by(losses) if self.rank_by else score.scalar
        return self.latest[generation]

    def rank(self, scalars: Mapping[str, float], stage: str = "", keep: int = 1) -> list[str]:
        """Return the generations, best first. A tie goes to the older one.

        With `stage`, the ranking is recorded as a match that the best `keep` won.
        """
        age = {name: index for index, name in enumerate([self.champion, *self.challengers])}
        order = sorted(scalars, key=lambda n: (n in self.ungraded, round(scalars[n], 9), age[n]))
        if stage:
            entries = self.scores[order[0]].entries if order[0] in self.scores else 0
            graded = {name: scalars[name] for name in order if name not in self.ungraded}
            self.matches.append(Match(stage, graded, order[:keep], entries))
        return order

    def duel(self, pairs: Sequence[tuple[str, str]], stage: str) -> list[tuple[str, str]]:
        """Run all the pairs at once, and return the winner and the loser of each."""
        scalars = self.scalars([generation for pair in pairs for generation in pair])
        orders = [self.rank({name: scalars[name] for name in pair}, stage) for pair in pairs]
        return [(winner, loser) for winner, loser in orders]

    def _numbered(self, cells: Sequence[Cell]) -> list[Cell]:
        """Return the cells with the epoch's replicate numbers in place of the field's own."""
        if stray := {entry for entry, _ in cells}.difference(self.entries):
            raise ValueError(f"a structure may run train entries only, not {min(stray)!r}")
        indexes = range(max((index for _, index in cells), default=-1) + 1)
        numbers = [self._evaluator.replicate(ReplicateKey("select", index)) for index in indexes]
        return [(entry, numbers[index]) for entry, index in cells]
