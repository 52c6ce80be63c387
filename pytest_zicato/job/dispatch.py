"""Passes requests from a job's thread to pytest's main thread, and records back."""

from __future__ import annotations

import queue
from collections.abc import Callable, Sequence
from functools import partial

from pytest_zicato.execution.backend import Backend
from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot


class Dispatch:
    """Implements a job's `Runner` on top of a `Backend`.

    It queues each call, since only the main thread may call hooks or send to xdist's workers.
    """

    def __init__(
        self, backend: Backend, pool: ServerPool, *, entries: Sequence[str], slots: int
    ) -> None:
        self.pool = pool
        self.entries = entries
        self.slots = slots
        self._backend = backend
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._records: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    # The job's thread calls these.

    def submit(self, request: RunRequest, snapshot: Snapshot | None) -> None:
        assert snapshot is not None, "a job runs snapshots, never the working tree itself"
        self.call_on_main_thread(partial(self._backend.submit, request, snapshot))

    def next_record(self, seconds: float | None) -> RunRecord | None:
        try:
            text = self._records.get(timeout=seconds)
        except queue.Empty:
            return None
        return RunRecord.model_validate_json(text) if text else None

    def retire(self, digest: str) -> None:
        self.call_on_main_thread(partial(self._backend.retire, digest))

    def cancel(self) -> None:
        self.pool.cancellation.cancel()
        self._records.put(None)
        self._backend.cancel()

    def call_on_main_thread(self, call: Callable[[], None]) -> None:
        """Queue a call for `make_queued_calls`, and return at once."""
        self._calls.put(call)
        self._backend.wake()

    # The main thread calls these.

    def make_queued_calls(self) -> None:
        while not self._calls.empty():
            self._calls.get_nowait()()

    def deliver(self, record: str) -> None:
        """Pass a run's record, as JSON, to the job."""
        self._records.put(record)
