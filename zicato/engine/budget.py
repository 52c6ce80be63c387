"""Counts a job's runs, tokens, dollars and time, and says when going on would exceed a cap."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from zicato._util import clock
from zicato.contract.prices import Price
from zicato.engine.options import Options
from zicato.engine.results import Spending
from zicato.engine.stops import CapReached, StopCode, Stopped
from zicato.llm.prices import PriceList, call_to, why_unpriced
from zicato.running.billing import Bill
from zicato.running.record import USD_DECIMALS, RunRecord, Usage

RUNS_WITHOUT_USAGE = 5
"""If so many runs complete before any reports a call, the harness is taken to report none.

One run is too few, since an agent may answer some entries without a model.
"""


class _Amount(NamedTuple):
    """What a run or a call uses, or is expected to use."""

    tokens: int = 0
    usd: float = 0.0

    @classmethod
    def total(cls, parts: Iterable[Usage | _Amount]) -> _Amount:
        """Return the sum. A part without a price adds no dollars."""
        parts = list(parts)
        return cls(sum(part.tokens for part in parts), sum(part.usd or 0 for part in parts))


class Budget:
    """The one account of what a job has spent. The methods for proposers are thread-safe."""

    def __init__(
        self,
        options: Options,
        *,
        started_at: float | None = None,
        prices: Mapping[str, Price] | None = None,
        auxiliary_model: str | None = None,
        has_model_graders: bool = False,
    ) -> None:
        self.caps = options.caps
        self.reserved_runs = 0
        """Runs that the caps must leave room for, to measure a gain at the end."""
        self.executed = 0
        self.cached = 0
        self.for_gain = 0
        self._retried = 0
        self._ungraded = 0
        # A harness without calls may have made some unreported. The other two then cost nothing.
        self._usage = {"harness": Usage(), "graders": Usage(usd=0), "proposer": Usage(usd=0)}
        self._by_version: dict[str, Usage] = {}
        self._open_bills: list[Bill] = []
        self._prices = PriceList(prices or {})
        self._unpriced: set[str] = set()
        self._auxiliary_model = auxiliary_model
        self._grader_model = auxiliary_model if has_model_graders else None
        self._warnings: Counter[str] = Counter()
        self._spell = options.spell
        self._started = clock.now() if started_at is None else started_at
        self._largest_run = _Amount()
        self._completed_runs = 0
        self._priced_runs = 0
        self._versions_seen: set[str] = set()
        """The versions of which a run has shown what it costs."""
        self._longest_reply = 0
        self._costliest_call = 0.0
        self._largest_command: _Amount | None = None
        self._calls_in_flight: list[_Amount] = []
        self._lock = threading.Condition()

    @property
    def runs(self) -> int:
        """The runs that were paid for."""
        return self.executed + self._retried

    @property
    def tokens(self) -> int:
        return sum(usage.tokens for usage in self._by_role().values())

    @property
    def usd(self) -> float | None:
        return Usage.total(self._by_role().values()).usd

    def spending(self) -> Spending:
        """Return what has been spent so far."""
        with self._lock:
            # Shorter names come first, so that v2 is before v10.
            by_version = sorted(self._by_version.items(), key=lambda item: (len(item[0]), item[0]))
            return Spending(
                executed=self.executed,
                cached=self.cached,
                retried=self._retried,
                for_gain=self.for_gain,
                ungraded=self._ungraded,
                warnings=dict(self._warnings),
                usage=self._by_role(),
                by_version={name: usage.model_copy() for name, usage in by_version},
                unpriced=sorted(self._unpriced),
            )

    def charge(self, record: RunRecord, *, counts: bool = True) -> list[str]:
        """Add a run, and return the warnings that it is the first to give.

        A run that does not count towards any result is charged as a retry.
        """
        self._add_usage(record)
        if counts and record.status != "outage":
            self._count(record)
        else:
            self._retried += 1
        warnings = list(record.warnings)
        reports_no_tokens = self._completed_runs and not self._usage["harness"].tokens
        if reports_no_tokens and record.status == "completed" and self.caps.tokens is not None:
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

    @contextlib.contextmanager
    def billing(self) -> Iterator[Bill]:
        """Provide a bill for the calls of one proposal. They count as soon as they are on it."""
        self.require_prices()
        bill = Bill(self._prices)
        with self._lock:
            self._open_bills.append(bill)
        try:
            yield bill
        finally:
            with self._lock:
                self._note_largest_calls()
                self._open_bills.remove(bill)
                self._usage["proposer"].add(bill.total())
                self._unpriced |= bill.unpriced()

    def calling(self, tokens: int) -> contextlib.AbstractContextManager[None]:
        """Reserve room for a call with a prompt of this size, or raise `CapReached`.

        This keeps calls that are made at the same time from exceeding the cap together.
        """
        return self._reserving(
            lambda: self._expected_call(tokens),
            must_go_alone=lambda: self.caps.usd is not None and not self._longest_reply,
        )

    @contextlib.contextmanager
    def running_command(self, bill: Bill) -> Iterator[None]:
        """Reserve as much room as any proposing command has used, or raise `CapReached`.

        A command says what it used only at its end. So under a cap, the first one runs alone.
        """
        has_cap = self.caps.usd is not None or self.caps.tokens is not None
        with self._reserving(
            lambda: self._largest_command or _Amount(),
            must_go_alone=lambda: has_cap and self._largest_command is None,
        ):
            self.require_prices()  # the command that this one waited for may have had no price
            has_succeeded = False
            try:
                yield
                has_succeeded = True
            finally:
                used = _Amount.total(bill.calls())
                with self._lock:
                    self._unpriced |= bill.unpriced()
                    if has_succeeded or used.tokens:  # an early failure shows nothing of the cost
                        most = self._largest_command or used
                        self._largest_command = _Amount(
                            max(most.tokens, used.tokens), max(most.usd, used.usd)
                        )

    def require_prices(self, *, models: Collection[str | None] = ()) -> None:
        """Under a cap on dollars, raise `Stopped` if what is spent cannot be priced.

        `models` are the specs of models that are about to be called, besides that of the graders.
        """
        if self.caps.usd is None:
            return
        with self._lock:
            reasons = set(self._unpriced)
        for spec in {*models, self._grader_model} if models else ():
            if (call := call_to(spec, 1, 1)) and self._prices.usd(call) is None:
                reasons.add(why_unpriced(call))
        if reasons:
            raise self._no_price(min(reasons))
        if self._completed_runs >= RUNS_WITHOUT_USAGE:
            self.require_usage()

    def require_usage(self) -> None:
        """Under a cap on dollars, raise `Stopped` if runs have completed and none had a call."""
        if self.caps.usd is not None and self._completed_runs and self._usage["harness"].is_empty:
            raise self._no_price(
                "the harness reported no model call. Report each with "
                "ctx.usage(..., model=...) or with OpenTelemetry spans."
            )

    def awaits_price(self, version: str, in_flight: Collection[str]) -> bool:
        """Return whether a run must wait, because too little is known of what runs cost.

        `in_flight` has the version of each run in flight. Under a cap on dollars, each run that has
        had a price allows one more in flight, and a version's first run is its only one.
        """
        if self.caps.usd is None:
            return False
        is_being_tried = version in in_flight and version not in self._versions_seen
        return is_being_tried or len(in_flight) > self._priced_runs

    def limit_exceeded_by(self, *, now: int = 0, later: int = 0) -> CapReached | None:
        """Return the cap that so many more runs would exceed, if there is one.

        Runs that start `now` are assumed to use as many tokens and dollars as the largest run so
        far. Those that come `later` are assumed to take the average tokens, dollars and time.
        """
        tokens, usd = self._largest_run
        return self._exceeded(_Amount(now * tokens, now * usd), now=now, later=later)

    def out_of_time(self) -> CapReached:
        cap = f"{self._spell('max_seconds')}={self.caps.seconds:g}"
        return CapReached(StopCode.MAX_SECONDS, cap)

    @contextlib.contextmanager
    def _reserving(
        self, expect: Callable[[], _Amount], *, must_go_alone: Callable[[], bool]
    ) -> Iterator[None]:
        """Wait until the caps have room for what is expected, and hold it during the block."""
        with self._lock:
            while True:
                expected = expect()
                cap = self._exceeded(_Amount.total([*self._calls_in_flight, expected]))
                if cap and not self._calls_in_flight:
                    raise cap
                if not (cap or (must_go_alone() and self._calls_in_flight)):
                    break
                self._lock.wait()  # the calls in flight will show what they really use
            self._calls_in_flight.append(expected)
        try:
            yield
        finally:
            with self._lock:
                self._calls_in_flight.remove(expected)
                self._lock.notify_all()

    def _add_usage(self, record: RunRecord) -> None:
        """Add a run's model calls, and note what it shows about the size of runs."""
        harness = Usage() if record.is_replayed else record.usage
        run = _Amount.total([harness, record.grader_usage])
        with self._lock:
            self._usage["harness"].add(harness)
            self._usage["graders"].add(record.grader_usage)
            self._unpriced.update(record.unpriced)
            largest = self._largest_run
            self._largest_run = _Amount(max(largest.tokens, run.tokens), max(largest.usd, run.usd))
            if not record.is_replayed:
                self._by_version.setdefault(record.generation, Usage()).add(harness)
                self._completed_runs += record.status == "completed"
            if record.scored and (record.is_replayed or harness.usd is not None):
                self._priced_runs += 1
                self._versions_seen.add(record.generation)

    def _by_role(self) -> dict[str, Usage]:
        """Return a copy of each role's usage, including the proposals that are being made."""
        with self._lock:
            roles = {role: usage.model_copy() for role, usage in self._usage.items()}
            for bill in self._open_bills:
                roles["proposer"].add(bill.total())
            return roles

    def _note_largest_calls(self) -> None:
        for bill in self._open_bills:
            for call in bill.calls():
                self._longest_reply = max(self._longest_reply, call.output_tokens)
                self._costliest_call = max(self._costliest_call, call.usd or 0)

    def _expected_call(self, prompt_tokens: int) -> _Amount:
        """Return what a proposer's call would use, with this prompt and the longest reply yet."""
        self._note_largest_calls()
        usd = self._costliest_call
        if self.caps.usd is not None and prompt_tokens:
            call = call_to(self._auxiliary_model, prompt_tokens, self._longest_reply)
            usd = max(usd, (call and self._prices.usd(call)) or 0)
        return _Amount(prompt_tokens + self._longest_reply, usd)

    def _no_price(self, reason: str) -> Stopped:
        return Stopped(
            StopCode.NO_PRICE, f"{self._spell('max_usd')} cannot be enforced, since {reason}"
        )

    def _count(self, record: RunRecord) -> None:
        has_reply = record.scored or record.status == "ungraded"
        self.executed += has_reply and not record.is_replayed
        self.cached += has_reply and record.is_replayed
        self._ungraded += record.status == "ungraded"

    def _exceeded(self, more: _Amount, *, now: int = 0, later: int = 0) -> CapReached | None:
        """Return the first cap that these further tokens, dollars and runs would exceed."""
        caps = self.caps
        later += self.reserved_runs
        if caps.runs is not None and self.runs + now + later > caps.runs:
            return CapReached(StopCode.MAX_RUNS, f"{self._spell('max_runs')}={caps.runs}")
        done = max(self.runs, 1)
        tokens, usd = _Amount.total(self._by_role().values())
        expected = tokens + more.tokens + later * tokens / done
        if caps.tokens is not None and (tokens >= caps.tokens or expected > caps.tokens):
            return CapReached(StopCode.MAX_TOKENS, f"{self._spell('max_tokens')}={caps.tokens}")
        expected = round(usd + more.usd + later * usd / done, USD_DECIMALS)
        if caps.usd is not None and (usd >= caps.usd or expected > caps.usd):
            return CapReached(StopCode.MAX_USD, f"{self._spell('max_usd')}={caps.usd:g}")
        elapsed = clock.now() - self._started
        if caps.seconds is not None and elapsed * (1 + later / done) >= caps.seconds:
            return self.out_of_time()
        return None
