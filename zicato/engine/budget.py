"""The one account of runs, model calls and time, and the caps that hold against it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from zicato._util import clock
from zicato.report.summary import Spending
from zicato.running.record import RunRecord, Usage

_NO_TOKENS = (
    "the harness reported no tokens, so --zicato-max-tokens cannot limit what it spends. "
    "Report them with ctx.usage() or OpenTelemetry spans, or set --zicato-max-runs."
)


class Stopped(Exception):
    """The work must stop here. What was finished is kept, and the rest can be resumed."""


class CapReached(Stopped):
    pass


@dataclass(frozen=True)
class Caps:
    runs: int | None = None
    tokens: int | None = None
    seconds: float | None = None

    def __bool__(self) -> bool:
        return any(cap is not None for cap in (self.runs, self.tokens, self.seconds))


class Budget:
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

    def charge(self, record: RunRecord, *, counts: bool = True) -> list[str]:
        """Add a run, and return the warnings that it is the first to give.

        A run that does not count towards any result is charged as a retry.
        """
        spending = self.spending
        spending.usage["harness"].add(record.usage)
        spending.usage["graders"].add(record.grader_usage)
        self._most_tokens = max(self._most_tokens, record.usage.tokens + record.grader_usage.tokens)
        if counts and record.status != "outage":
            self._count(record)
        else:
            spending.retried += 1
        warnings = list(record.warnings)
        is_blind = record.status == "completed" and not spending.usage["harness"].tokens
        if is_blind and self.caps.tokens is not None:
            warnings.append(_NO_TOKENS)
        news = [warning for warning in warnings if warning not in spending.warnings]
        for warning in warnings:
            self.warn(warning)
        return news

    def count_after_all(self, record: RunRecord) -> None:
        self.spending.retried -= 1
        self._count(record)

    def _count(self, record: RunRecord) -> None:
        self.spending.executed += record.scored or record.status == "ungraded"
        self.spending.ungraded += record.status == "ungraded"

    def warn(self, text: str) -> None:
        with self._lock:
            self.spending.warnings[text] += 1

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

    def limit_exceeded_by(self, launching: int, later: int = 0) -> CapReached | None:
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
