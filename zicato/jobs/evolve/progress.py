"""Stores the progress of a running evolve, which the dashboard shows."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zicato._util.redaction import Redactor
from zicato.engine.events import Event, Listener, Notice, NoticeCode
from zicato.engine.options import Caps
from zicato.engine.stops import StopCode
from zicato.errors import describe
from zicato.jobs.evolve.events import MeasuringGain, RoundStarted
from zicato.jobs.evolve.result import EvolveResult
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Invocation, now

SECONDS_BETWEEN_SAVES = 1.0
"""The dashboard asks about as often."""


@dataclass(frozen=True, kw_only=True)
class RoundSpent(Event):
    """A round is over. It cost `usd`, which brings this invocation's spend to `total`."""

    usd: float
    total: float
    cap: float | None


class InvocationLog:
    """Keeps `invocations/N.json` up to date. No result depends on it, so it never stops a job."""

    def __init__(
        self,
        epoch: Epoch,
        result_so_far: Callable[[], EvolveResult],
        listener: Listener,
        redact: Redactor,
        caps: Caps,
    ) -> None:
        self._path = epoch.new_invocation()
        self._result_so_far = result_so_far
        self._listener = listener
        self._redact = redact
        self._caps = caps
        self._started = now()
        self._activity = "starting"
        self._ended = threading.Event()

    def listen(self, event: Event) -> None:
        """Note what evolve is doing now, and pass the event on."""
        if isinstance(event, RoundStarted | MeasuringGain):
            self._activity = event.activity
        self._listener(event)

    @contextlib.contextmanager
    def updating(self) -> Iterator[None]:
        """Save the record every second while the block runs, and once more when it ends."""
        thread = threading.Thread(target=self._keep_saving, name="zicato-progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()
            try:
                self._save()
            except Exception as error:
                text = f"the record of this invocation could not be written: {describe(error)}"
                self._listener(Notice(NoticeCode.NOT_WRITTEN, text))

    def _keep_saving(self) -> None:
        while not self._ended.is_set():
            with contextlib.suppress(OSError):
                self._save()
            self._ended.wait(SECONDS_BETWEEN_SAVES)

    def _save(self) -> None:
        """Write the record. Only the last write is flushed to the disk."""
        result = self._result_so_far()
        spending = result.spending
        measured = result.measurement
        record = Invocation(
            started_at=self._started,
            ended=self._ended.is_set(),
            activity=self._activity,
            first_champion=result.first_champion,
            champion=result.champion,
            rounds=len(result.rounds) - result.is_round_open,
            runs=spending.executed + spending.retried,
            max_runs=self._caps.runs,
            cached=spending.cached,
            calls=spending.calls,
            tokens=spending.tokens,
            costs=spending.costs,
            max_usd=self._caps.usd,
            gain=measured.gain,
            no_gain_because=measured.missing_because
            if self._ended.is_set() and not measured.improvement
            else "",
            improvement=measured.improvement,
            stopped=self._redact(result.stop.message) if result.stop else "",
            is_interrupted=result.stop is not None and result.stop.code is StopCode.INTERRUPTED,
        )
        self._path.parent.mkdir(exist_ok=True)
        files.write_record(self._path, record, durable=record.ended)
