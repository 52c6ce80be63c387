"""Implements the `harness` fixture, and turns the outcome of its test into the record of a run."""

from __future__ import annotations

import inspect
import json
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator

import pytest

from pytest_zicato._compat import is_timeout
from zicato._util.text import last_line, one_line
from zicato.errors import describe
from zicato.llm.outages import as_outage
from zicato.running.record import Check, GradingError, RunRecord
from zicato.running.result import ToolCall
from zicato.running.run import Run

_NOT_A_MISS = (
    "{} (Only a failed assertion or pytest.fail() is a miss. "
    "If a bad reply causes this, assert on the reply first.)"
)
_MAX_ERROR_LENGTH = 1_000
"""How many characters of a test's error are stored. The error may quote a whole reply."""


class _AwaitableReply(str):
    """Lets an async test write either `await harness(message)` or the plain call."""

    def __await__(self) -> Generator[None, None, str]:
        yield from ()
        return str(self)


class HarnessFixture:
    """Sends a test's messages to the harness. Each call is one turn of the same run.

    The run starts at the first call, in the environment that the test has set by then.
    `take_early` is given the first message, and returns the run if that turn has been made already.
    """

    def __init__(
        self,
        item: pytest.Function,
        prepare: Callable[[], Run],
        take_early: Callable[[str], Run | None],
    ) -> None:
        self._take_early = take_early
        self.run: Run | None = None
        self.test_has_returned = False
        self._prepare = prepare
        self._lock = threading.Lock()
        is_async = inspect.iscoroutinefunction(item.obj)
        self._reply_type: type[str] = _AwaitableReply if is_async else str
        self._record: RunRecord | None = None

    def say(self, message: str) -> str:
        """Return the harness's reply. Fail the test if the harness crashes or times out."""
        __tracebackhide__ = True
        if not isinstance(message, str):
            raise TypeError(f"harness() takes the user's message as a str, not {message!r:.80}")
        with self._lock:
            if self._record:
                raise RuntimeError("harness() was called after its test had ended")
            early = None if self.run else self._take_early(message)
            self.run = self.run or early or self._prepare()
            if self.run.can_continue and not early:
                _say(self.run, message)
            record = self.run.record
        if not self.run.can_continue:
            status = record.status.replace("_", " ")
            details = f"\n\n{record.error}" if "\n" in record.error else ""
            pytest.fail(f"harness {status}: {last_line(record.error)}{details}", pytrace=False)
        return self._reply_type(record.final_output)

    def is_final_report(self, call: pytest.CallInfo[None], report: pytest.TestReport) -> bool:
        """Return whether this report decides the test's outcome. A subtest's report does not."""
        return not report.passed if call.when == "setup" else self.test_has_returned

    def finish(self, errors: list[BaseException]) -> RunRecord | None:
        """Grade the run by the errors that the test raised, and return its record.

        Return None if the test never called the harness.
        """
        if self.run is not None and self._record is None:
            with self.run as run:
                if run.can_continue:
                    with run.recording_outages():
                        _grade(run.record, list(_flatten(errors)))
                self._record = run.finish()
        return self._record

    def are_misses(self, errors: list[BaseException]) -> bool:
        """Return whether each error means a wrong reply, and not a broken test."""
        run = self.run
        return run is not None and all(_is_miss(run.record, error) for error in _flatten(errors))

    def close(self) -> None:
        if self.run is not None:
            self.run.close()


class Harness:
    """Is what a test receives as `harness`. It has only the members that are public."""

    def __init__(self, fixture: HarnessFixture) -> None:
        self._fixture = fixture

    def __repr__(self) -> str:
        return "harness"  # A failed assertion shows this.

    def __call__(self, message: str) -> str:
        """Send a user message, and return the harness's reply."""
        __tracebackhide__ = True
        return self._fixture.say(message)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Return the calls that the agent has made to tools, in all turns so far."""
        return self._fixture.run.record.tool_calls if self._fixture.run else []


HARNESS = pytest.StashKey[HarnessFixture]()


def _say(run: Run, message: str) -> None:
    """Make one turn. If something in pytest's process interrupts it, the run has no result."""
    __tracebackhide__ = True
    try:
        run.say(message)
    except BaseException as error:  # For example from pytest-timeout or pytest-socket.
        run.record.status = "missing"
        run.record.error = f"harness() was cut short by {describe(error)}"
        raise


def _flatten(errors: Iterable[BaseException]) -> Iterator[BaseException]:
    """Yield the errors, and unwrap exception groups such as a task group raises."""
    for error in errors:
        if isinstance(error, BaseExceptionGroup):
            yield from _flatten(error.exceptions)
        else:
            yield error


def _grade(record: RunRecord, errors: list[BaseException]) -> None:
    """Add the test's outcome to the record: as a check, a grading error or a missing result.

    Raises `InfrastructureError` if the test met an outage, as when it calls a model of its own.
    """
    for error in errors:
        if outage := as_outage(error):
            raise outage
    skips = [error for error in errors if isinstance(error, pytest.skip.Exception)]
    faults = [error for error in errors if not _is_miss(record, error)]
    if skips:
        record.status = "missing"
        record.error = f"it was skipped ({skips[0]})."
    elif faults and is_timeout(faults[0]):
        record.status = "missing"
        record.error = str(faults[0])
    elif faults:
        cause = _NOT_A_MISS.format(one_line(describe(faults[0]), _MAX_ERROR_LENGTH))
        record.grading_errors.append(GradingError(grader="the test", error=cause))
    else:
        detail = "\n".join(map(_describe_miss, errors))
        record.checks.append(Check(kind="marked_test", score=float(not errors), detail=detail))


def _is_miss(record: RunRecord, error: BaseException) -> bool:
    """Return whether an error is a failed assertion, or a failure to parse a reply as JSON."""
    if isinstance(error, json.JSONDecodeError):
        replies = (turn["content"] for turn in record.transcript if turn["role"] == "assistant")
        return error.doc.strip() in map(str.strip, replies)
    return isinstance(error, AssertionError | pytest.fail.Exception) and not is_timeout(error)


def _describe_miss(error: BaseException) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"the reply is not JSON: {error}"
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # pytest colours its diffs.
    return text.strip() or "an assertion failed"
