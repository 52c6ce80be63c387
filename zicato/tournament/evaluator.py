"""The interface through which deciding code gets runs, and the one way to run versions together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from zicato.scoring.loss import Loss
from zicato.tournament.replicates import ReplicateKey

Cell = tuple[str, int]
"""An entry and a replicate. All versions get the same seed in one cell, which pairs their runs."""


class RunKey(NamedTuple):
    """Identifies one run."""

    generation: str
    entry: str
    replicate: int


class Evaluator(Protocol):
    """Gives the losses of runs, whether it makes them, loads them or simulates them."""

    def run(self, keys: Sequence[RunKey], *, seconds: float | None = None) -> Mapping[RunKey, Loss]:
        """Return the losses of these runs. Each is measured once, and then remembered.

        A run is left out if a grader failed on it, or if the runs before it used up `seconds`.
        """

    def expect(self, keys: Sequence[RunKey]) -> None:
        """Say which runs will probably be asked for after the next `run`, the likeliest first.

        They may be started early. That changes how long a job takes, and never what it reads.
        """

    def will_need(self, keys: Sequence[RunKey]) -> None:
        """Say which runs are sure to be asked for, unless no challenger comes.

        They are made while a proposer is at work, or else together with the next `run`.
        """

    def grading_error(self, key: RunKey) -> str:
        """Return why a run was left out, or the empty string if it was never started."""

    def replicate(self, key: ReplicateKey, *, reuse: bool = False) -> int:
        """Return the replicate number for a key, as `ReplicateAllocator.number` does."""

    def is_old(self, key: RunKey) -> bool:
        """Return whether an earlier invocation made the run, or it failed in an earlier round."""

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        """Return whether one round of one invocation made both of these runs."""

    def run_again(self, keys: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        """Repeat these runs with the same seeds, and return their losses without keeping them."""

    def drop_stored(self) -> None:
        """Make later rounds stop reusing stored runs, which no longer describe the harness."""


class SideBySide:
    """The runs of several versions on the same cells. Constructing it makes the runs.

    The versions take turns on each cell, so a provider that drifts affects them all alike. With
    `alternate` they also take turns to go first, since a provider's cache of prompts can make the
    later run cheaper and faster.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        versions: Sequence[str],
        cells: Sequence[Cell],
        *,
        seconds: float | None = None,
        alternate: bool = False,
    ) -> None:
        self._evaluator = evaluator
        self.keys = [RunKey(version, *cell) for cell in cells for version in versions]
        order = self.keys
        if alternate:
            turns = (versions, versions[::-1])
            order = [RunKey(v, *c) for n, c in enumerate(cells) for v in turns[n % 2]]
        self.losses = evaluator.run(order, seconds=seconds) if order else {}
        self.missing = [key for key in self.keys if key not in self.losses]
        """The runs that have no loss, because a grader failed or the time ran out."""

    def grading_errors(self) -> dict[str, str]:
        """Return the first error of a grader for each version that met one."""
        errors: dict[str, str] = {}
        for key in self.missing:
            if error := self._evaluator.grading_error(key):
                errors.setdefault(key.generation, error)
        return errors

    def why_incomplete(self) -> str:
        """Return why runs are missing."""
        return next(iter(self.grading_errors().values()), "the time budget was spent")

    def by_entry(self, version: str) -> dict[str, list[Loss]]:
        """Return one version's losses on each entry, in the order of the cells."""
        found = defaultdict(list)
        for key in self.keys:
            if key.generation == version and key in self.losses:
                found[key.entry].append(self.losses[key])
        return dict(found)
