"""The meeting point of a job's thread and pytest's main thread."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot


class Backend(Protocol):
    """Those who run the items: this process, or xdist's workers."""

    def submit(self, order: RunRequest, snapshot: Snapshot) -> None: ...

    def retire(self, digest: str) -> None: ...

    def cancel(self) -> None:
        """The only method that other threads call."""

    def wake(self) -> None:
        """From any thread: make the main thread call `Dispatch.pending`."""


class Dispatch:
    """The job's `Runner`. It queues calls, since sends and hooks belong on the main thread."""

    def __init__(self, crew: Backend, pool: ServerPool, entries: Sequence[str], slots: int) -> None:
        self.pool = pool
        self.entries = entries
        self.slots = slots
        self._crew = crew
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._records: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def later(self, call: Callable[[], None]) -> None:
        self._calls.put(call)
        self._crew.wake()

    def submit(self, order: RunRequest, snapshot: Snapshot | None) -> None:
        assert snapshot is not None, "a job runs snapshots, never the working tree itself"
        self.later(lambda: self._crew.submit(order, snapshot))

    def retire(self, digest: str) -> None:
        self.later(lambda: self._crew.retire(digest))

    def cancel(self) -> None:
        self.pool.cancellation.cancel()
        self._records.put(None)
        self._crew.cancel()

    def next_record(self, seconds: float | None) -> RunRecord | None:
        try:
            text = self._records.get(timeout=seconds)
        except queue.Empty:
            return None
        return RunRecord.model_validate_json(text) if text else None

    def deliver(self, record: str) -> None:
        self._records.put(record)

    def pending(self) -> Iterator[Callable[[], None]]:
        with contextlib.suppress(queue.Empty):
            while True:
                yield self._calls.get_nowait()
