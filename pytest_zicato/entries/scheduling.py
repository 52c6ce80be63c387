"""Makes the runs of ordinary tests through the engine's scheduler, which retries after outages.

There are no limits on spending here, and no control runs. An outage that outlasts
`outage_patience_seconds` is returned as the run's record.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from zicato.engine.budget import Budget
from zicato.engine.options import Options
from zicato.engine.runner import Runner, ThreadRunner, Work
from zicato.engine.scheduler import Scheduler
from zicato.engine.stops import Stopped
from zicato.isolation.client import Cancelled
from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot

MakeRun = Callable[[RunRequest], RunRecord]
"""Makes one attempt at a run."""


def run_now(pool: ServerPool, request: RunRequest, make_run: MakeRun) -> RunRecord:
    """Make one run on this thread, where a debugger and pytest-timeout can reach it."""
    records: list[RunRecord] = []

    def accept(record: RunRecord) -> bool:
        records.append(record)
        return True

    try:
        _scheduler(_InlineRunner(pool, make_run)).run([Work(request, None)], accept, controls=None)
    except Stopped:
        return RunRecord.of(request, "cancelled")
    return records[0]


class BackgroundRuns:
    """Makes runs on other threads, `slots` at a time, while pytest goes on with its tests."""

    def __init__(self, pool: ServerPool, make_run: MakeRun, *, slots: int) -> None:
        self._make_run = make_run
        self._runner = ThreadRunner(pool, self._attempt, entries=(), slots=slots)
        self._scheduler = _scheduler(self._runner)
        self._scheduler_thread = ThreadPoolExecutor(1, "zicato-scheduler")
        self._queue: deque[RunRequest] = deque()
        self._unfinished: dict[tuple[str, int], tuple[RunRequest, Future[RunRecord]]] = {}
        """By entry and replicate."""

    def start(self, requests: Sequence[RunRequest]) -> dict[RunRequest, Future[RunRecord]]:
        """Queue these runs after those of earlier calls, and return a future for each."""
        futures = {request: Future[RunRecord]() for request in requests}
        for request, future in futures.items():
            self._unfinished[request.entry, request.replicate] = (request, future)
        self._queue.extend(requests)
        # A scheduler that is at work takes them when it wakes. An idle one must be started.
        self._runner.wake()
        self._scheduler_thread.submit(self._schedule)
        return futures

    def close(self) -> None:
        """End the runs in flight, and wait for all threads."""
        self._runner.cancel()
        self._scheduler_thread.shutdown(cancel_futures=True)
        self._runner.close()

    def _schedule(self) -> None:
        """Make runs until the queue is empty. If that fails, leave no test waiting."""
        try:
            self._scheduler.run(self._take(), self._accept, controls=None, more=self._take)
        except BaseException as error:
            while self._unfinished:
                _, (request, future) = self._unfinished.popitem()
                if isinstance(error, Stopped):
                    future.set_result(RunRecord.of(request, "cancelled"))
                else:
                    future.set_exception(error)

    def _take(self) -> Iterator[Work]:
        while self._queue:
            yield Work(self._queue.popleft(), None)

    def _attempt(self, request: RunRequest) -> RunRecord:
        """Make one attempt. What it raises, such as `pytest.fail`, goes to its own test alone."""
        try:
            return self._make_run(request)
        except BaseException as error:
            if waiting := self._unfinished.pop((request.entry, request.replicate), None):
                waiting[1].set_exception(error)
            return RunRecord.of(request, "missing")

    def _accept(self, record: RunRecord) -> bool:
        if waiting := self._unfinished.pop((record.entry, record.replicate), None):
            waiting[1].set_result(record)
        return True


class _InlineRunner:
    """Implements `Runner` by making each run at once, on the scheduler's own thread."""

    def __init__(self, pool: ServerPool, make_run: MakeRun) -> None:
        self.pool = pool
        self.slots = 1
        self.entries: Sequence[str] = ()
        self._make_run = make_run
        self._records: list[RunRecord] = []

    def submit(self, request: RunRequest, snapshot: Snapshot | None) -> None:
        self._records.append(self._make_run(request))

    def next_record(self, seconds: float | None) -> RunRecord | None:
        if self._records:
            return self._records.pop()
        with contextlib.suppress(Cancelled):  # The scheduler is waiting out an outage.
            self.pool.cancellation.wait([], seconds or 0)
        return None

    def retire(self, digest: str) -> None:
        self.pool.retire(digest)

    def cancel(self) -> None:
        self.pool.cancellation.cancel()


def _scheduler(runner: Runner) -> Scheduler:
    return Scheduler(runner, Budget(Options()), lambda event: None)
