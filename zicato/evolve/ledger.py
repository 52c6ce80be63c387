"""The one account of runs, model calls and time, and the caps that hold against it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from zicato import clock
from zicato.report.summary import Spending
from zicato.running.record import RunRecord, Usage


class Halt(Exception):
    """The work must stop here. What was finished is kept, and the rest can be resumed."""


class CapReached(Halt):
    pass


@dataclass(frozen=True)
class Caps:
    runs: int | None = None
    tokens: int | None = None
    seconds: float | None = None

    def __bool__(self) -> bool:
        return any(cap is not None for cap in (self.runs, self.tokens, self.seconds))


class Ledger:
    def __init__(self, caps: Caps) -> None:
        self.caps, self.spending = caps, Spending()
        self.reserve = 0
        """Runs held back to measure the gain."""
        self._started = clock.now()
        self._most_tokens = self._longest_reply = self._promised = 0
        self._lock = threading.Condition()

    @property
    def runs(self) -> int:
        return self.spending.executed + self.spending.retried

    def charge(self, record: RunRecord) -> None:
        spending = self.spending
        spending.usage["harness"].add(record.usage)
        spending.usage["graders"].add(record.grader_usage)
        self._most_tokens = max(self._most_tokens, record.usage.tokens + record.grader_usage.tokens)
        spending.executed += record.scored or record.status == "ungraded"
        spending.ungraded += record.status == "ungraded"
        spending.retried += record.status == "outage"

    def add(self, usage: Usage) -> None:
        """A call of the proposer or its critic. Like `calling`, from any thread."""
        with self._lock:
            self.spending.usage["proposer"].add(usage)
            self._longest_reply = max(self._longest_reply, usage.output_tokens)

    @contextlib.contextmanager
    def calling(self, tokens: int) -> Iterator[None]:
        """Hold room for a call, so that calls made side by side do not pass the cap together."""
        with self._lock:
            while cap := self._against(self._promised + tokens + self._longest_reply):
                if not self._promised:
                    raise cap
                self._lock.wait()  # those in flight may cost less than foreseen
            self._promised += (held := tokens + self._longest_reply)
        try:
            yield
        finally:
            with self._lock:
                self._promised -= held
                self._lock.notify_all()

    def in_the_way(self, launching: int, later: int = 0) -> CapReached | None:
        """The cap that these runs would pass. Tokens and time are foreseen from the runs so far."""
        return self._against(launching * self._most_tokens, launching, later)

    def _against(self, spending: int, launching: int = 0, later: int = 0) -> CapReached | None:
        caps, tokens, done = self.caps, self.spending.tokens, max(self.runs, 1)
        later += self.reserve
        if caps.runs is not None and self.runs + launching + later > caps.runs:
            return CapReached(f"reached --zicato-max-runs={caps.runs}")
        foreseen = tokens + spending + later * tokens / done
        if caps.tokens is not None and (tokens >= caps.tokens or foreseen > caps.tokens):
            return CapReached(f"reached --zicato-max-tokens={caps.tokens}")
        elapsed = clock.now() - self._started
        if caps.seconds is not None and elapsed * (1 + later / done) >= caps.seconds:
            return self.out_of_time()
        return None

    def out_of_time(self) -> CapReached:
        return CapReached(f"reached --zicato-max-seconds={self.caps.seconds:g}")
