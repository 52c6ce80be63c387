"""Keeps, in memory, the few runs that explain a verdict of the CI gate."""

from __future__ import annotations

from collections.abc import Iterable

from zicato.engine.no_cache import NoCache
from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament.regression.comparison import HEAD

Outcomes = dict[str, dict[str, list[tuple[float | None, bool]]]]
"""By side, and then by entry: the score of each run, and whether it succeeded."""


class ExampleStore(NoCache):
    """The gate's `RunStore`. No earlier run is evidence there, so it only keeps examples."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.misses: dict[str, RunRecord] = {}
        """For each entry, the first run in which the head failed it."""
        self.samples: dict[tuple[str, str], list[RunRecord]] = {}
        """By side and entry: the first run that failed, and the first that passed."""
        self.outcomes: Outcomes = {}
        self.grader_files: set[str] = set()

    def restore(
        self, records: Iterable[RunRecord], outcomes: Outcomes, grader_files: Iterable[str]
    ) -> None:
        """Take over what an earlier store has kept."""
        self.outcomes = outcomes
        self.grader_files.update(grader_files)
        for record in records:
            self._keep(record)

    def records(self) -> list[RunRecord]:
        """Return every run that was kept."""
        samples = [run for runs in self.samples.values() for run in runs]
        return [*samples, *self.misses.values()]

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        self.grader_files.update(record.grader_imported, record.grader_read)
        if record.scored:
            side = self.outcomes.setdefault(record.generation, {})
            side.setdefault(record.entry, []).append((record.score, record.succeeded))
        self._keep(record)

    def _keep(self, record: RunRecord) -> None:
        kept = self.samples.setdefault((record.generation, record.entry), [])
        if all(run.succeeded != record.succeeded for run in kept):
            kept.append(record)
        if record.generation == HEAD and record.passed is False:
            self.misses.setdefault(record.entry, record)

    def crashes(self) -> list[RunRecord]:
        """Return the misses in which the head did not even complete."""
        return [run for run in self.misses.values() if run.status != "completed"]
