"""Keeps, in memory, the few runs that explain a verdict of the CI gate."""

from __future__ import annotations

from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.regression.comparison import HEAD
from zicato.tournament.replicates import Draw, Draws, ReplicateAllocator, ReplicateKey


class ExampleStore:
    """The gate's `RunStore`. No earlier run is evidence there, so it never has one to read."""

    def __init__(self, seed: int) -> None:
        self.misses: dict[str, RunRecord] = {}
        """For each entry, the first run in which the head failed it."""
        self.samples: dict[tuple[str, str], list[RunRecord]] = {}
        """By side and entry: the first run that failed, and the first that passed."""
        self.grader_files: set[str] = set()
        self._allocator = ReplicateAllocator(Draws(), seed)

    def read(self, key: RunKey, *, or_ungraded: bool = False) -> RunRecord | None:
        return None

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        self.grader_files.update(record.grader_imported, record.grader_read)
        kept = self.samples.setdefault((record.generation, record.entry), [])
        if all(run.succeeded != record.succeeded for run in kept):
            kept.append(record)
        if record.generation == HEAD and record.passed is False:
            self.misses.setdefault(record.entry, record)

    def number(self, key: ReplicateKey, *, reuse: bool) -> int:
        return self._allocator.number(key)

    def draw(self, number: int) -> Draw:
        return self._allocator.by_number[number]

    def save_numbers(self) -> None:
        """Do nothing, since the gate is never resumed."""

    def stop_reusing(self) -> None:
        """Do nothing, since no run is ever reused."""

    def crashes(self) -> list[RunRecord]:
        """Return the misses in which the head did not even complete."""
        return [run for run in self.misses.values() if run.status != "completed"]
