"""Counts a job's runs, tokens and time, and says when going on would exceed a cap."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from zicato._util import clock
from zicato.engine.options import Options
from zicato.engine.results import Spending
from zicato.engine.stops import CapReached, StopCode
from zicato.running.record import RunRecord, Usage


class Budget:
    """The one account of what a job has spent. The methods for proposers are thread-safe."""

    def __init__(self, options: Options, *, started_at: float | None = None) -> None:
        self.caps = options.caps
        self.reserved_runs = 0
        """Runs that the caps must leave room for, to measure a gain at the end."""
        self.executed = 0
        self.cached = 0
        self.for_gain = 0
        self._retried = 0
        self._ungraded = 0
        self._usage = {role: Usage() for role in ("harness", "graders", "proposer")}
        self._warnings: Counter[str] = Counter()
        self._spell = options.spell
        self._started = clock.now() if started_at is None else started_at
        self._largest_run = 0
        self._longest_reply = 0
        self._tokens_in_flight = 0
        self._lock = threading.Condition()

    @property
    def runs(self) -> int:
        """The runs that were paid for."""
        return self.executed + self._retried

    @property
    def tokens(self) -> int:
        return sum(usage.tokens for usage in self._usage.values())

    def spending(self) -> Spending:
        """Return what has been spent so far."""
        with self._lock:
            return Spending(
                executed=self.executed,
                cached=self.cached,
                retried=self._retried,
                for_gain=self.for_gain,
                ungraded=self._ungraded,
                warnings=dict(self._warnings),
                usage={role: usage.model_copy() for role, usage in self._usage.items()},
            )

    def charge(self, record: RunRecord, *, counts: bool = True) -> list[str]:
        """Add a run, and return the warnings that it is the first to give.

        A run that does not count towards any result is charged as a retry.
        """
        self._usage["harness"].add(record.usage)
        self._usage["graders"].add(record.grader_usage)
        self._largest_run = max(self._largest_run, record.usage.tokens + record.grader_usage.tokens)
        if counts and record.status != "outage":
            self._count(record)
        else:
            self._retried += 1
        warnings = list(record.warnings)
        reports_no_tokens = record.status == "completed" and not self._usage["harness"].tokens
        if reports_no_tokens and self.caps.tokens is not None:
            warnings.append(
                f"the harness reported no tokens, so {self._spell('max_tokens')} cannot limit what "
                "it spends. Report them with ctx.usage() or OpenTelemetry spans, or set "
                f"{self._spell('max_runs')}."
            )
        new_warnings = [warning for warning in warnings if warning not in self._warnings]
        for warning in warnings:
            self.warn(warning)
        return new_warnings

    def count_after_all(self, record: RunRecord) -> None:
        """Count as executed a run that was charged as a retry."""
        self._retried -= 1
        self._count(record)

    def warn(self, text: str) -> None:
        """Count a warning, for the job's result."""
        with self._lock:
            self._warnings[text] += 1

    def add(self, usage: Usage) -> None:
        """Add a model call of the proposer or its critic."""
        with self._lock:
            self._usage["proposer"].add(usage)
            self._longest_reply = max(self._longest_reply, usage.output_tokens)

    @contextlib.contextmanager
    def calling(self, tokens: int) -> Iterator[None]:
        """Reserve room for a call with a prompt of this size, or raise `CapReached`.

        This keeps calls that are made at the same time from exceeding the cap together.
        """
        with self._lock:
            while cap := self._exceeded(self._tokens_in_flight + tokens + self._longest_reply):
                if not self._tokens_in_flight:
                    raise cap
                self._lock.wait()  # the calls in flight may use less than was reserved for them
            reserved = tokens + self._longest_reply
            self._tokens_in_flight += reserved
        try:
            yield
        finally:
            with self._lock:
                self._tokens_in_flight -= reserved
                self._lock.notify_all()

    def limit_exceeded_by(self, *, now: int = 0, later: int = 0) -> CapReached | None:
        """Return the cap that so many more runs would exceed, if there is one.

        Runs that start `now` are assumed to use as many tokens as the largest run so far. Those
        that come `later` are assumed to take the average tokens and time.
        """
        return self._exceeded(now * self._largest_run, now=now, later=later)

    def out_of_time(self) -> CapReached:
        cap = f"{self._spell('max_seconds')}={self.caps.seconds:g}"
        return CapReached(StopCode.MAX_SECONDS, cap)

    def _count(self, record: RunRecord) -> None:
        self.executed += record.scored or record.status == "ungraded"
        self._ungraded += record.status == "ungraded"

    def _exceeded(self, more_tokens: int, *, now: int = 0, later: int = 0) -> CapReached | None:
        """Return the first cap that these further tokens and runs would exceed."""
        caps = self.caps
        later += self.reserved_runs
        if caps.runs is not None and self.runs + now + later > caps.runs:
            return CapReached(StopCode.MAX_RUNS, f"{self._spell('max_runs')}={caps.runs}")
        done = max(self.runs, 1)
        tokens = self.tokens
        expected = tokens + more_tokens + later * tokens / done
        if caps.tokens is not None and (tokens >= caps.tokens or expected > caps.tokens):
            return CapReached(StopCode.MAX_TOKENS, f"{self._spell('max_tokens')}={caps.tokens}")
        elapsed = clock.now() - self._started
        if caps.seconds is not None and elapsed * (1 + later / done) >= caps.seconds:
            return self.out_of_time()
        return None
