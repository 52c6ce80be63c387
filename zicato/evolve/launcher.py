"""Keeping a runner's slots full, within the caps, and trying again after an outage."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

from zicato.evolve.events import Listener, RunFinished
from zicato.evolve.ledger import CapReached, Halt, Ledger
from zicato.llm.outages import Backoff
from zicato.mutation.snapshot import Snapshot
from zicato.report.text import Line
from zicato.running.record import Order, RunRecord
from zicato.text import one_line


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


class Launcher:
    def __init__(self, runner: Runner, ledger: Ledger, patience: float, listener: Listener) -> None:
        self.runner, self.ledger, self._listener = runner, ledger, listener
        self._backoff = Backoff(patience)
        self._paused_until = 0.0
        self._stopped = threading.Event()
        self._stop_reason = Halt()

    def stop(self, reason: Halt) -> None:
        """From any thread: abandon what is in flight, and refuse all further work."""
        if not self._stopped.is_set():
            self._stop_reason = reason
            self._stopped.set()
            self.runner.cancel()

    def check(self) -> None:
        if self._stopped.is_set():
            raise self._stop_reason

    def wait_out(self, error: str, retry: bool, retry_after: float | None) -> None:
        """Hold back all launches, since what refused one run would refuse the next."""
        delay = self._backoff.next_delay(retry_after) if retry else None
        if delay is None:
            self.stop(Halt(f"an outage did not pass: {one_line(error, 400)}"))
        else:
            self._paused_until = max(self._paused_until, time.monotonic() + delay)
            self._listener(
                Line(f"outage, next try in {delay:.1f} s: {one_line(error, 120)}", "warning")
            )

    def recovered(self) -> None:
        self._backoff.reset()

    def rest(self) -> None:
        self._stopped.wait(max(self._paused_until - time.monotonic(), 0))
        self.check()

    def launch(
        self, work: Iterable[tuple[Order, Snapshot]], accept: Callable[[RunRecord], bool]
    ) -> None:
        """Pass each graded run to `accept`, which returns whether to go on, or raises `Halt`."""
        queue = deque(work)
        halt: Halt | None = None
        flying: dict[tuple[str, str, int], tuple[Order, Snapshot]] = {}
        while flying or (queue and not halt):
            if not flying:
                self.rest()
            pause = self._paused_until - time.monotonic()
            while queue and pause <= 0 and not halt and len(flying) < self.runner.slots:
                if cap := self.ledger.in_the_way(len(flying) + 1):
                    halt = None if flying else cap  # those in flight may cost less than foreseen
                    break
                order, snapshot = queue.popleft()
                flying[order.generation, order.entry, order.replicate] = order, snapshot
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
            item = flying.pop((record.generation, record.entry, record.replicate))
            self.ledger.charge(record)
            try:
                if record.status == "outage":
                    queue.appendleft(item)
                    self.wait_out(record.error, record.retry, record.retry_after)
                elif record.status == "missing":
                    raise Halt(
                        f"{item[0].name} has no result, so there can be no verdict: "
                        f"{record.error}\n"
                        "Mend that, or take the entry off the board."
                    )
                elif not self._deliver(record, accept):
                    queue.clear()
            except Halt as reason:  # the others in flight are paid for, so they may finish
                halt = halt or reason
        if halt:
            raise halt

    def _deliver(self, record: RunRecord, accept: Callable[[RunRecord], bool]) -> bool:
        self.recovered()
        self._listener(
            RunFinished(
                generation=record.generation,
                entry=record.entry,
                replicate=record.replicate,
                status=record.status,
                passed=record.passed,
                score=record.score,
                output=record.final_output,
                runtime_ms=record.runtime_ms,
            )
        )
        return accept(record)
