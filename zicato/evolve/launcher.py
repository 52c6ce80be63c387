"""Keeping a runner's slots full, within the caps, and trying again after an outage."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from zicato import clock
from zicato.evolve.events import Listener, RunFinished
from zicato.evolve.ledger import CapReached, Halt, Ledger
from zicato.evolve.throttle import Throttle
from zicato.evolve.watch import LiveFiles
from zicato.llm.outages import Backoff
from zicato.mutation.snapshot import Snapshot
from zicato.report.text import Line
from zicato.running.record import Order, RunRecord
from zicato.text import count, one_line

_USUAL_REMEDY = "Fix that, or take the entry off the board."


class Runner(Protocol):
    """Whatever makes the runs: pytest, with or without xdist."""

    slots: int

    def submit(self, order: Order, snapshot: Snapshot) -> None: ...

    def next_record(self, seconds: float | None) -> RunRecord | None:
        """None after `seconds`, or after `cancel`."""

    def retire(self, digest: str) -> None:
        """The snapshot will not be needed soon."""

    def cancel(self) -> None:
        """End the runs in flight, for good. Any thread may call this."""


class _Flight(NamedTuple):
    order: Order
    snapshot: Snapshot
    cuts: int
    pauses: int
    """How many of each there had been when it was launched."""


class Launcher:
    def __init__(
        self, runner: Runner, ledger: Ledger, patience: float, listener: Listener, live: LiveFiles
    ) -> None:
        self.runner, self.ledger, self._listener = runner, ledger, listener
        self._live = live
        self._warned: set[str] = set()
        self._backoff = Backoff(patience)
        self._throttle = Throttle(runner.slots)
        self._paused_until, self._pauses = 0.0, 0
        self._stopped = threading.Event()
        self._stop_reason = Halt()

    def stop(self, reason: Halt) -> None:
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
        """Hold back all launches, since what refused one run would refuse the next."""
        delay = self._backoff.next_delay(retry_after) if retry else None
        if delay is None:
            self.stop(Halt(f"an outage did not pass: {one_line(error, 400)}"))
        else:
            self._pauses += 1
            self._paused_until = max(self._paused_until, clock.now() + delay)
            self._listener(
                Line(f"outage, next try in {delay:.1f} s: {one_line(error, 120)}", "warning")
            )

    def recovered(self) -> None:
        self._backoff.reset()

    def rest(self) -> None:
        self._stopped.wait(max(self._paused_until - clock.now(), 0))
        self.check()

    def launch(
        self, work: Iterable[tuple[Order, Snapshot]], accept: Callable[[RunRecord], bool]
    ) -> None:
        """Pass each graded run to `accept`, which returns whether to go on, or raises `Halt`."""
        self._live.check(at_once=True)
        queue = deque(work)
        halt: Halt | None = None
        flying: dict[tuple[str, str, int], _Flight] = {}
        while flying or (queue and not halt):
            if not flying:
                self.rest()
            pause = self._paused_until - clock.now()
            while queue and pause <= 0 and not halt and len(flying) < self._throttle.limit:
                if cap := self.ledger.in_the_way(len(flying) + 1):
                    halt = None if flying else cap  # those in flight may cost less than foreseen
                    break
                order, snapshot = queue.popleft()
                flying[order.generation, order.entry, order.replicate] = _Flight(
                    order, snapshot, self._throttle.cuts, self._pauses
                )
                self.runner.submit(order, snapshot)
            record = self.runner.next_record(pause if pause > 0 else None) if flying else None
            if record is None or record.status == "cancelled":
                if record:
                    self.ledger.charge(record)
                    self.stop(Halt("interrupted"))
                if halt and not isinstance(halt, CapReached) and self._stopped.is_set():
                    break  # the first cause says more than the interruption that followed it
                self.check()
                continue
            flight = flying.pop((record.generation, record.entry, record.replicate))
            self.ledger.charge(record)
            self._pace(record, flight)
            try:
                if record.status == "outage":
                    queue.appendleft((flight.order, flight.snapshot))
                elif record.status == "missing":
                    raise Halt(
                        f"{flight.order.name} has no result, so there can be no verdict: "
                        f"{record.error}\n{record.remedy or _USUAL_REMEDY}"
                    )
                elif not self._deliver(record, accept):
                    queue.clear()
            except Halt as reason:  # the others in flight are paid for, so they may finish
                halt = halt or reason
        if halt:
            raise halt

    def _pace(self, record: RunRecord, flight: _Flight) -> None:
        is_outage = record.status == "outage"
        if self._throttle.note(is_outage or record.waited, flight.cuts):
            runs = count(self._throttle.limit, "run")
            self._listener(Line(f"calls keep being refused: {runs} in flight for now", "warning"))
        # Runs that met one outage together must not double the wait once each.
        waited_for = flight.pauses < self._pauses and record.retry
        outlasts = clock.now() + (record.retry_after or 0) > self._paused_until + 1
        if is_outage and (not waited_for or (record.retry_after and outlasts)):
            self.wait_out(record.error, record.retry, record.retry_after)

    def _deliver(self, record: RunRecord, accept: Callable[[RunRecord], bool]) -> bool:
        self._live.check(record.grader_read)
        self.recovered()
        for warning in sorted(set(record.warnings) - self._warned):
            self._warned.add(warning)
            self._listener(Line(f"warning: {warning}", "warning"))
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
        return accept(record)
