"""A `RunStore` for jobs that never reuse a run, and are never resumed."""

from __future__ import annotations

from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.replicates import Draw, Draws, ReplicateAllocator, ReplicateKey


class NoCache:
    """Hands out replicate numbers, and keeps nothing else. Override `write` to see each record."""

    def __init__(self, seed: int) -> None:
        self._allocator = ReplicateAllocator(Draws(), seed)

    def read(self, key: RunKey, *, or_ungraded: bool = False) -> RunRecord | None:
        return None

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        pass

    def number(self, key: ReplicateKey, *, reuse: bool) -> int:
        return self._allocator.number(key)

    def draw(self, number: int) -> Draw:
        return self._allocator.by_number[number]

    def save_numbers(self) -> None:
        pass

    def stop_reusing(self) -> None:
        pass
