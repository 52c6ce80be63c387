"""What makes a job's runs: the interface, and an implementation that needs no pytest."""

from __future__ import annotations

import contextlib
import os
import queue
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol

from zicato.contract.loading import Contract
from zicato.contract.settings import Project
from zicato.isolation.client import socket_parent
from zicato.running.executor import Executor
from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey


class Work(NamedTuple):
    """A run to make, with the source that it runs. None is the working tree."""

    request: RunRequest
    snapshot: Snapshot | None

    @property
    def key(self) -> RunKey:
        return self.request.key


class Runner(Protocol):
    """Makes runs, and hands back their records in whatever order they finish."""

    pool: ServerPool
    """This machine's fork servers, which a job also uses for its proposer."""
    slots: int
    """How many runs may be in flight."""
    entries: Sequence[str]
    """The entries that it can run. Under pytest, these are the ones that were selected."""

    def submit(self, request: RunRequest, snapshot: Snapshot | None) -> None:
        """Start a run of this snapshot, or of the working tree."""

    def next_record(self, seconds: float | None) -> RunRecord | None:
        """Wait for a run to finish. Return None after `seconds`, or after `cancel`."""

    def retire(self, digest: str) -> None:
        """Release what is held for a snapshot that will not run again soon."""

    def cancel(self) -> None:
        """End all runs and cancel `pool.cancellation`, which stops the job. Any thread may."""


class ThreadRunner:
    """A `Runner` that calls `make_run` on threads of this process."""

    def __init__(
        self,
        pool: ServerPool,
        make_run: Callable[[RunRequest], RunRecord],
        *,
        entries: Sequence[str],
        slots: int = 1,
    ) -> None:
        self.pool = pool
        self.slots = slots
        self.entries = entries
        self._make_run = make_run
        self._threads = ThreadPoolExecutor(slots, "zicato-run")
        self._finished: queue.SimpleQueue[Future[RunRecord] | None] = queue.SimpleQueue()

    def submit(self, request: RunRequest, snapshot: Snapshot | None) -> None:
        if snapshot is not None:
            self.pool.add_snapshot(snapshot)
        self._threads.submit(self._make_run, request).add_done_callback(self._finished.put)

    def next_record(self, seconds: float | None) -> RunRecord | None:
        try:
            run = self._finished.get(timeout=seconds)
        except queue.Empty:
            return None
        return run.result() if run else None

    def retire(self, digest: str) -> None:
        self.pool.retire(digest)

    def cancel(self) -> None:
        self.pool.cancellation.cancel()
        self._finished.put(None)

    def wake(self) -> None:
        """From any thread, make `next_record` return None, so that a scheduler looks for work."""
        self._finished.put(None)

    def close(self) -> None:
        """End the runs in flight, and wait for their threads."""
        self.cancel()
        self._threads.shutdown(cancel_futures=True)


@contextlib.contextmanager
def local_runner(project: Project, contract: Contract, *, seed: int = 0) -> Iterator[Runner]:
    """Provide a runner for the entries of the board file, without fixtures or marked tests."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory("", "zicato-", socket_parent(), ignore_cleanup_errors=True)
        )
        pool = ServerPool(project, Path(folder).resolve(), seed=seed, is_alone=True)
        stack.callback(pool.close)
        executor = Executor(pool, contract.board, contract.scoring)
        runner = ThreadRunner(
            pool,
            lambda request: executor.run(request, dict(os.environ)),
            entries=list(contract.board.lines),
            slots=project.settings.concurrency or 1,
        )
        stack.callback(runner.close)
        yield runner
