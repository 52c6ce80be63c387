"""Keeps an eval's runs in its stored result, and a summary of each in memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from zicato.engine.no_cache import NoCache
from zicato.running.record import RunRecord, Status, Usage
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.replicates import Draw
from zicato.workspace.results import StoredResult


class RunSummary(NamedTuple):
    """Holds the figures of one run. Its texts stay on the disk, at `offset`."""

    status: Status
    is_scored: bool
    score: float | None
    succeeded: bool
    usage: Usage
    grader_usage: Usage
    runtime_ms: float
    replies_hash: int
    offset: int


class ResultStore(NoCache):
    """The `RunStore` of eval. Its replicates are numbered from 0, as those of ordinary tests are.

    With an `original`, every run grades a reply of that result again.
    """

    def __init__(self, stored: StoredResult, *, original: ResultStore | None = None) -> None:
        super().__init__(stored.header.seed)
        self.stored = stored
        self.runs: dict[RunKey, RunSummary] = {}
        self._original = original
        self.on_write: Callable[[RunRecord], None] = lambda record: None
        for offset, record in stored.runs_with_offsets():
            self._remember(record, offset)

    def record(self, key: RunKey) -> RunRecord:
        """Return the whole record of a run that is in `runs`."""
        return self.stored.run_at(self.runs[key].offset)

    def read(self, key: RunKey, *, or_ungraded: bool = False) -> RunRecord | None:
        """Return a scored run. One on which a grader failed is graded again: see `to_replay`."""
        return self.record(key) if key in self.runs and self.runs[key].is_scored else None

    def to_replay(self, key: RunKey) -> RunRecord | None:
        """Return the earlier run whose replies this run should grade, if there is one."""
        if self._original:
            return self._original.record(key)
        earlier = self.record(key) if key in self.runs and not self.runs[key].is_scored else None
        return earlier if earlier and earlier.has_whole_conversation else None

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        key = record.key
        self.on_write(record)
        if record.is_replayed:  # This job paid nothing for the replies, but the variant did.
            record = record.model_copy(update={"usage": (self._original or self).runs[key].usage})
        self._remember(record, self.stored.append(record))

    def draw(self, number: int) -> Draw:
        return Draw(number, "eval", self.stored.header.seed)

    def _remember(self, record: RunRecord, offset: int) -> None:
        self.runs[record.key] = RunSummary(
            status=record.status,
            is_scored=record.scored,
            score=record.score,
            succeeded=record.succeeded,
            usage=record.usage,
            grader_usage=record.grader_usage,
            runtime_ms=record.runtime_ms,
            replies_hash=hash(tuple(message["content"] for message in record.transcript)),
            offset=offset,
        )
