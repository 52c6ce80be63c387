"""Keeps a runner's slots full, stays within the caps, and tries runs again after an outage."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zicato._util import clock
from zicato._util.text import one_line
from zicato.engine.budget import Budget
from zicato.engine.early_runs import EarlyRuns
from zicato.engine.events import (
    ConcurrencyLowered,
    Listener,
    Notice,
    NoticeCode,
    OutageWait,
    SpendChanged,
)
from zicato.engine.recurring_errors import RecurringErrors
from zicato.engine.runner import Runner, Work
from zicato.engine.stops import CapReached, StopCode, Stopped, interrupted
from zicato.engine.throttle import Throttle
from zicato.isolation.client import Cancelled
from zicato.llm.outages import Backoff
from zicato.running.record import Harness, RunRecord, RunRequest
from zicato.tournament.evaluator import RunKey

logger = logging.getLogger(__name__)

CONTROL_TRIES = 3
"""So many control runs must fail before it counts as an outage. One can fail by chance."""
_SAME_WAIT_SECONDS = 1
"""A Retry-After that ends at most this long after the current pause does not start a new one."""


Accept = Callable[[RunRecord], bool]
"""Takes a finished run, and returns whether to start more. It may raise `Stopped`."""
Controls = Callable[[RunRecord], Sequence[Work]]
"""Given a run that keeps failing, returns runs that would succeed if its service were working."""


class _PendingRun(NamedTuple):
    """A run in flight, with how many cuts and pauses there had been when it started."""

    work: Work
    cuts: int
    pauses: int


@dataclass
class _Batch:
    """The state of one call of `Scheduler.run`."""

    queue: deque[Work]
    accept: Accept
    controls: Controls | None
    more: Callable[[], Iterable[Work]]
    pending: dict[RunKey, _PendingRun] = field(default_factory=dict)
    stopped: Stopped | None = None
    """What to raise once the runs in flight have finished."""
    gave_up_on: RunRecord | None = None
    """A run whose outage has outlasted the patience."""
    held: list[tuple[Work, RunRecord]] = field(default_factory=list)
    """Last tries that failed. They count only once another run has succeeded after them."""
    backoffs: dict[RunKey, Backoff] = field(default_factory=dict)
    waiting: dict[RunKey, tuple[float, Work]] = field(default_factory=dict)
    """Without controls: the runs that wait out an outage, each with the time of its next try."""

    @property
    def may_start(self) -> bool:
        return bool(self.queue) and not (self.stopped or self.gave_up_on)

    def seconds_to_next_retry(self) -> float | None:
        times = [time for time, _ in self.waiting.values()]
        return max(min(times) - clock.now(), 0) if times else None

    def requeue_due_retries(self) -> None:
        """Move the runs whose wait is over to the front of the queue."""
        for key, (time, work) in list(self.waiting.items()):
            if time <= clock.now():
                del self.waiting[key]
                self.queue.appendleft(work)


class Scheduler:
    """Decides when runs start. After an outage, it also holds back the calls of proposers."""

    def __init__(self, runner: Runner, budget: Budget, listener: Listener) -> None:
        self._runner = runner
        self._budget = budget
        self._listener = listener
        self._patience = runner.pool.project.settings.outage_patience_seconds
        self._harness = Harness.of(runner.pool.project.settings)
        self._announced_usd: float | None = None
        self._backoff = Backoff(self._patience)
        self._throttle = Throttle(runner.slots)
        self._recurring = RecurringErrors()
        self._early = EarlyRuns()
        self._paused_until = 0.0
        self._pauses = 0
        self._stop_reason: Stopped | None = None

    def run(
        self,
        work: Iterable[Work],
        accept: Accept,
        *,
        controls: Controls | None,
        more: Callable[[], Iterable[Work]] = tuple,
        expected: Iterable[Work] = (),
    ) -> None:
        """Make these runs, and pass each record to `accept`. Raises `Stopped`.

        With `controls`, the runs are compared with each other, so an outage pauses them all. If a
        service's error outlasts the patience, control runs decide whether that is an outage, which
        stops the job, or the run's own fault, which is scored.

        Without `controls`, the runs are independent. Each waits out its own outages with its own
        patience, and after that the record of the outage goes to `accept` like any other.

        Each time that runs could start, `more` is asked for work that has arrived meanwhile.

        Slots that would be idle are given to `expected` runs. This call does not wait for those,
        and their records go to the later call that asks for them, if one does.
        """
        batch = _Batch(deque(work), accept, controls, more)
        self._budget.require_prices(models={self._model_of(work.request) for work in batch.queue})
        self._early.expect(expected)
        self._claim_early_runs(batch)
        while batch.queue or batch.pending or batch.stopped:
            self._drain(batch)
            if controls and (failed := batch.gave_up_on):
                self._require_success(controls(failed), failed)
                self._recurring.add(failed)
                batch.gave_up_on = None
            elif controls and batch.held:
                failed = batch.held[-1][1]
                tries = itertools.islice(itertools.cycle(controls(failed)), CONTROL_TRIES)
                self._require_success(list(tries), failed)
                self._release_held(batch)
        self._budget.require_usage()

    def finish_early_runs(self) -> None:
        """Wait for the early runs in flight, so that what they cost is counted."""
        while self._early.in_flight and not self._wait(0):
            record = self._runner.next_record(None)
            if record is None or record.status == "cancelled":
                self._note_cancellation(record)
                return
            self._receive_early(record)

    def stop(self, reason: Stopped) -> None:
        """Abandon the runs in flight, and refuse all further work. Any thread may call this."""
        if not self._wait(0):
            logger.debug("stopping: %s", reason.stop.code.name)
            self._stop_reason = reason
            self._runner.cancel()

    def raise_if_stopped(self, *, after: float = 0) -> None:
        """Wait for `after` seconds, and raise the reason as soon as the job is stopped."""
        if self._wait(after):
            raise self._stop_reason or interrupted()

    def wait_for_pause(self) -> None:
        """Return once the pause after an outage is over. Raises `Stopped`."""
        self.raise_if_stopped()
        while (left := self._paused_until - clock.now()) > 0:
            self.raise_if_stopped(after=left)

    def note_outage(self, error: str, *, retry: bool, retry_after: float | None) -> None:
        """Pause after a call that met an outage, or stop the job if the outage will not pass."""
        if not self._pause(error, retry=retry, retry_after=retry_after):
            self.stop(_lasting_outage(error))

    def note_success(self) -> None:
        """Record that the service works, so that the next outage gets the whole patience."""
        self._backoff.reset()

    def _model_of(self, request: RunRequest) -> str | None:
        """Return the spec of the model that the settings give a run's harness, if any."""
        return None if request.replay else (request.harness or self._harness).model

    def _wait(self, seconds: float) -> bool:
        """Wait, and return whether the runner has been cancelled."""
        try:
            self._runner.pool.cancellation.wait([], seconds)
        except Cancelled:
            return True
        return False

    def _claim_early_runs(self, batch: _Batch) -> None:
        """Take the runs that were started early out of the queue, and into the batch."""
        early = self._early
        early.note_asked_for(len(batch.queue))
        finished = []
        for _ in range(len(batch.queue)):
            work = batch.queue.popleft()
            if work.key in early.in_flight:
                early.in_flight.remove(work.key)
                batch.pending[work.key] = _PendingRun(work, self._throttle.cuts, self._pauses)
            elif record := early.finished.pop(work.key, None):
                finished.append(record)
            else:
                batch.queue.append(work)
        try:
            for record in finished:
                self._deliver(batch, record)
        except Stopped as reason:
            batch.stopped = reason

    def _receive_early(self, record: RunRecord) -> None:
        self._charge(record, counts=True)
        self._early.receive(record)

    def _drain(self, batch: _Batch) -> None:
        """Make the batch's runs, until none is left or an outage has outlasted the patience."""
        while batch.pending or batch.waiting or batch.may_start:
            if not batch.pending:
                self.wait_for_pause()
            pause = self._paused_until - clock.now()
            if pause <= 0:
                self._start_runs(batch)
            timeout = pause if pause > 0 else batch.seconds_to_next_retry()
            is_busy = self._in_flight(batch) or batch.waiting
            record = self._runner.next_record(timeout) if is_busy else None
            if record is None or record.status == "cancelled":
                self._note_cancellation(record)
                if batch.stopped and not isinstance(batch.stopped, CapReached) and self._wait(0):
                    break  # the first cause says more than the interruption that followed it
                self.raise_if_stopped()
                continue
            key = record.key
            try:
                if key in self._early.in_flight:
                    self._receive_early(record)
                else:
                    self._receive(batch, batch.pending.pop(key), record)
                self._budget.require_prices()
            except Stopped as reason:  # the other runs in flight are paid for, so they may finish
                batch.stopped = batch.stopped or reason
        if batch.stopped:
            raise batch.stopped

    def _start_runs(self, batch: _Batch) -> None:
        """Start as many runs as the throttle and the caps allow."""
        batch.queue.extend(batch.more())
        batch.requeue_due_retries()
        # A waiting run keeps its slot, or every queued run would be tried during an outage.
        limit = min(self._throttle.limit, self._runner.slots - len(batch.waiting))
        while batch.may_start and (busy := self._in_flight(batch)) < limit:
            if cap := self._budget.limit_exceeded_by(now=busy + 1):
                # The runs in flight may use less than was assumed, which would make room.
                batch.stopped = None if busy else cap
                return
            in_flight = [key.generation for key in batch.pending]
            if self._budget.awaits_price(batch.queue[0].request.generation, in_flight):
                return
            request, snapshot = work = batch.queue.popleft()
            batch.pending[work.key] = _PendingRun(work, self._throttle.cuts, self._pauses)
            is_last_try = self._recurring.is_own_fault(request.generation, request.entry)
            logger.debug("starting %s", request.name)
            self._runner.submit(request._replace(is_last_try=is_last_try), snapshot)
        if batch.pending and not (batch.queue or batch.stopped):
            self._start_early_runs(batch, limit)

    def _start_early_runs(self, batch: _Batch, limit: int) -> None:
        """Fill the idle slots, until half of a cap is spent. The rest is kept for needed runs."""
        while (busy := self._in_flight(batch)) < limit:
            is_near_cap = self._budget.limit_exceeded_by(now=busy + 1, later=self._budget.runs)
            if is_near_cap or (work := self._early.take_next()) is None:
                return
            logger.debug("starting %s early", work.request.name)
            self._runner.submit(*work)

    def _in_flight(self, batch: _Batch) -> int:
        return len(batch.pending) + len(self._early.in_flight)

    def _receive(self, batch: _Batch, run: _PendingRun, record: RunRecord) -> None:
        """Charge a finished run, and then queue it again, hold it back or deliver it."""
        logger.debug("%s ended: %s", run.work.request.name, record.status)
        is_outage = record.status == "outage"
        self._charge(record, counts=not record.from_service)
        if self._throttle.note(is_outage or record.waited, run.cuts):
            self._listener(ConcurrencyLowered(limit=self._throttle.limit))
        if not is_outage:
            if record.from_service and batch.controls:
                batch.held.append((run.work, record))
            else:
                self._deliver(batch, record)
        elif batch.controls is None:
            self._retry_alone(batch, run.work, record)
        else:
            batch.queue.appendleft(run.work)
            if self._pause_for_retry(batch, run, record):
                return
            if record.from_service:
                batch.gave_up_on = record
            else:
                self.stop(_lasting_outage(record.error))

    def _retry_alone(self, batch: _Batch, work: Work, record: RunRecord) -> None:
        """Let one run wait for its next try, or deliver its outage if its patience has run out."""
        backoff = batch.backoffs.setdefault(work.key, Backoff(self._patience))
        delay = backoff.next_delay(record.retry_after) if record.retry else None
        if delay is None:
            self._deliver(batch, record)
        else:
            batch.waiting[work.key] = clock.now() + delay, work

    def _pause_for_retry(self, batch: _Batch, run: _PendingRun, record: RunRecord) -> bool:
        """Pause after a run that met an outage, and return whether it gets another try."""
        # Runs that met the same outage together must not each double the wait.
        is_waited_for = run.pauses < self._pauses and record.retry
        asks_for_longer = (
            record.retry_after
            and clock.now() + record.retry_after > self._paused_until + _SAME_WAIT_SECONDS
        )
        if batch.gave_up_on or (is_waited_for and not asks_for_longer):
            return True
        if self._recurring.has_waited_enough(record):
            return False
        return self._pause(record.error, retry=record.retry, retry_after=record.retry_after)

    def _pause(self, error: str, *, retry: bool, retry_after: float | None) -> bool:
        """Hold back everything, since what refused one run would refuse the next.

        Return False if there is no point in waiting, or no patience left.
        """
        delay = self._backoff.next_delay(retry_after) if retry else None
        if delay is None:
            return False
        self._pauses += 1
        self._early.forbid()
        self._paused_until = max(self._paused_until, clock.now() + delay)
        self._listener(OutageWait(seconds=delay, error=error))
        return True

    def _require_success(self, controls: Sequence[Work], failed: RunRecord) -> None:
        """Make control runs until one completes. If none does, stop the job for an outage."""
        self.finish_early_runs()
        for request, snapshot in controls:
            if cap := self._budget.limit_exceeded_by(now=1):
                raise cap
            logger.debug("starting %s as a control run", request.name)
            self._runner.submit(request._replace(is_last_try=True), snapshot)
            record = self._runner.next_record(None)
            if record is None or record.status == "cancelled":
                self._note_cancellation(record)
                raise self._stop_reason or interrupted()
            self._charge(record, counts=False)
            if record.status == "completed":
                self.note_success()
                return
        self.stop(_lasting_outage(failed.error))
        self.raise_if_stopped()

    def _release_held(self, batch: _Batch) -> None:
        """Deliver the held runs that are at fault themselves, and queue the others again."""
        held = batch.held
        batch.held = []
        for work, record in held:
            if self._recurring.is_own_fault(record.generation, record.entry):
                self._budget.count_after_all(record)
                self._deliver(batch, record)
            else:
                batch.queue.append(work)

    def _note_cancellation(self, record: RunRecord | None) -> None:
        if record:
            self._budget.charge(record)
            self.stop(interrupted())

    def _charge(self, record: RunRecord, *, counts: bool) -> None:
        for warning in self._budget.charge(record, counts=counts):
            self._listener(Notice(NoticeCode.RUN, warning))
        if (usd := self._budget.usd) != self._announced_usd:
            self._announced_usd = usd
            self._listener(SpendChanged(usd=usd))

    def _deliver(self, batch: _Batch, record: RunRecord) -> None:
        """Pass a record to `accept`, and drop the rest of the batch if that says so."""
        self.note_success()
        if record.status == "completed":
            self._recurring.clear(record)
        if not batch.accept(record):
            batch.queue.clear()


def _lasting_outage(error: str) -> Stopped:
    return Stopped(StopCode.OUTAGE, f"an outage did not pass: {one_line(error, 400)}")
