"""Keeping a runner's slots full, within the caps, and trying again after an outage."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from zicato._util import clock
from zicato._util.text import count, one_line
from zicato.engine.budget import Budget, CapReached, Stopped
from zicato.engine.events import Listener, RunFinished
from zicato.engine.live_files import LiveFiles
from zicato.engine.persistent_errors import PersistentErrors
from zicato.engine.throttle import Throttle
from zicato.llm.outages import Backoff
from zicato.report.terminal.text import Line
from zicato.running.record import RunRecord, RunRequest
from zicato.source.snapshot import Snapshot

CONTROL_TRIES = 3
_USUAL_REMEDY = "Fix that, or take the entry off the board."

Work = tuple[RunRequest, Snapshot]


class Runner(Protocol):
    """Whatever makes the runs: pytest, with or without xdist."""

    slots: int

    def submit(self, order: RunRequest, snapshot: Snapshot) -> None: ...

    def next_record(self, seconds: float | None) -> RunRecord | None:
        """None after `seconds`, or after `cancel`."""

    def retire(self, digest: str) -> None:
        """The snapshot will not be needed soon."""

    def cancel(self) -> None:
        """End the runs in flight, for good. Any thread may call this."""


class _PendingRun(NamedTuple):
    order: RunRequest
    snapshot: Snapshot
    cuts: int
    pauses: int
    """How many of each there had been when it was launched."""


class _Batch:
    """The state of one call of `launch`."""

    def __init__(self, work: Iterable[Work], accept: Callable[[RunRecord], bool]) -> None:
        self.queue = deque(work)
        self.accept = accept
        self.halt: Stopped | None = None
        self.lasting: RunRecord | None = None
        """A run whose outage has outlasted our patience."""
        self.held: list[tuple[Work, RunRecord]] = []
        """Last tries that failed. They count only once another run has succeeded after them."""


class Scheduler:
    def __init__(
        self, runner: Runner, ledger: Budget, patience: float, listener: Listener, live: LiveFiles
    ) -> None:
        self.runner, self.ledger, self._listener = runner, ledger, listener
        self._live = live
        self._backoff = Backoff(patience)
        self._throttle = Throttle(runner.slots)
        self._suspects = PersistentErrors()
        self._paused_until, self._pauses = 0.0, 0
        self._stopped = threading.Event()
        self._stop_reason = Stopped()

    def stop(self, reason: Stopped) -> None:
        """From any thread: abandon what is in flight, and refuse all further work."""
        if not self._stopped.is_set():
            self._stop_reason = reason
            self._stopped.set()
            self.runner.cancel()

    def freeze(self) -> None:
        """Freeze the project now, and not only when the first run is launched."""
        self._live.check()

    def check(self) -> None:
        if self._stopped.is_set():
            raise self._stop_reason

    def wait_out(self, error: str, retry: bool, retry_after: float | None) -> None:
        """Hold back all launches, or stop if the outage will not pass."""
        if not self._pause(error, retry, retry_after):
            self.stop(_outage(error))

    def recovered(self) -> None:
        self._backoff.reset()

    def rest(self) -> None:
        self._stopped.wait(max(self._paused_until - clock.now(), 0))
        self.check()

    def launch(
        self,
        work: Iterable[Work],
        accept: Callable[[RunRecord], bool],
        controls: Callable[[RunRecord], Sequence[Work]],
    ) -> None:
        """Pass each graded run to `accept`, which returns whether to go on, or raises `Stopped`.

        For a run that keeps failing, `controls` gives runs that would succeed if its service works.
        """
        self._live.check(at_once=True)
        batch = _Batch(work, accept)
        while batch.queue:
            self._drain(batch)
            if failed := batch.lasting:
                self._require_success(controls(failed), failed)
                self._suspects.add(failed)
                batch.lasting = None
            elif batch.held:
                failed = batch.held[-1][1]
                tries = itertools.islice(itertools.cycle(controls(failed)), CONTROL_TRIES)
                self._require_success(list(tries), failed)
                self._release_held(batch)

    def _drain(self, batch: _Batch) -> None:
        """Make the batch's runs, until none is left or an outage has lasted."""
        flying: dict[tuple[str, str, int], _PendingRun] = {}
        while flying or (batch.queue and not (batch.halt or batch.lasting)):
            if not flying:
                self.rest()
            pause = self._paused_until - clock.now()
            if pause <= 0:
                self._fill(batch, flying)
            record = self.runner.next_record(pause if pause > 0 else None) if flying else None
            if record is None or record.status == "cancelled":
                self._note_cancellation(record)
                if batch.halt and not isinstance(batch.halt, CapReached) and self._stopped.is_set():
                    break  # the first cause says more than the interruption that followed it
                self.check()
                continue
            flight = flying.pop((record.generation, record.entry, record.replicate))
            try:
                self._receive(batch, flight, record)
            except Stopped as reason:  # the others in flight are paid for, so they may finish
                batch.halt = batch.halt or reason
        if batch.halt:
            raise batch.halt

    def _fill(self, batch: _Batch, flying: dict[tuple[str, str, int], _PendingRun]) -> None:
        while (
            batch.queue and not (batch.halt or batch.lasting) and len(flying) < self._throttle.limit
        ):
            if cap := self.ledger.limit_exceeded_by(len(flying) + 1):
                batch.halt = None if flying else cap  # those in flight may cost less than foreseen
                return
            order, snapshot = batch.queue.popleft()
            flying[order.generation, order.entry, order.replicate] = _PendingRun(
                order, snapshot, self._throttle.cuts, self._pauses
            )
            is_last_try = self._suspects.holds(order.generation, order.entry)
            self.runner.submit(order._replace(is_last_try=is_last_try), snapshot)

    def _receive(self, batch: _Batch, flight: _PendingRun, record: RunRecord) -> None:
        is_outage = record.status == "outage"
        self._charge(record, counts=not record.from_service)
        if self._throttle.note(is_outage or record.waited, flight.cuts):
            runs = count(self._throttle.limit, "run")
            self._listener(Line(f"calls keep being refused: {runs} in flight for now", "warning"))
        if is_outage:
            batch.queue.appendleft((flight.order, flight.snapshot))
            self._meet_outage(batch, flight, record)
        elif record.from_service:
            batch.held.append(((flight.order, flight.snapshot), record))
        elif record.status == "missing":
            raise Stopped(
                f"{flight.order.name} has no result, so there can be no verdict: "
                f"{record.error}\n{record.remedy or _USUAL_REMEDY}"
            )
        else:
            self._deliver(batch, record)

    def _meet_outage(self, batch: _Batch, flight: _PendingRun, record: RunRecord) -> None:
        # Runs that met one outage together must not double the wait once each.
        waited_for = flight.pauses < self._pauses and record.retry
        outlasts = clock.now() + (record.retry_after or 0) > self._paused_until + 1
        if batch.lasting or (waited_for and not (record.retry_after and outlasts)):
            return
        is_known = self._suspects.has_waited_enough(record)
        if not is_known and self._pause(record.error, record.retry, record.retry_after):
            return
        if record.from_service:
            batch.lasting = record
        else:
            self.stop(_outage(record.error))

    def _pause(self, error: str, retry: bool, retry_after: float | None) -> bool:
        """Hold back all launches, since what refused one run would refuse the next."""
        delay = self._backoff.next_delay(retry_after) if retry else None
        if delay is not None:
            self._pauses += 1
            self._paused_until = max(self._paused_until, clock.now() + delay)
            self._listener(
                Line(f"outage, next try in {delay:.1f} s: {one_line(error, 120)}", "warning")
            )
        return delay is not None

    def _require_success(self, controls: Sequence[Work], failed: RunRecord) -> None:
        """Make control runs until one completes. If none does, it is an outage after all."""
        for order, snapshot in controls:
            if cap := self.ledger.limit_exceeded_by(1):
                raise cap
            self.runner.submit(order._replace(is_last_try=True), snapshot)
            record = self.runner.next_record(None)
            if record is None or record.status == "cancelled":
                self._note_cancellation(record)
                raise self._stop_reason
            self._charge(record, counts=False)
            if record.status == "completed":
                self.recovered()
                return
        self.stop(_outage(failed.error))
        self.check()

    def _release_held(self, batch: _Batch) -> None:
        held, batch.held = batch.held, []
        for work, record in held:
            if self._suspects.holds(record.generation, record.entry):
                self.ledger.count_after_all(record)
                self._deliver(batch, record)
            else:
                batch.queue.append(work)

    def _note_cancellation(self, record: RunRecord | None) -> None:
        if record:
            self.ledger.charge(record)
            self.stop(Stopped("interrupted"))

    def _charge(self, record: RunRecord, *, counts: bool) -> None:
        for warning in self.ledger.charge(record, counts=counts):
            self._listener(Line(f"warning: {warning}", "warning"))

    def _deliver(self, batch: _Batch, record: RunRecord) -> None:
        self._live.check(record.grader_read)
        self.recovered()
        if record.status == "completed":
            self._suspects.clear(record)
        self._listener(
            RunFinished(
                generation=record.generation,
                entry_id=record.entry,
                replicate=record.replicate,
                status=record.status,
                passed=record.passed,
                score=record.score,
                final_output=record.final_output,
                runtime_ms=record.runtime_ms,
            )
        )
        if not batch.accept(record):
            batch.queue.clear()


def _outage(error: str) -> Stopped:
    return Stopped(f"an outage did not pass: {one_line(error, 400)}")
