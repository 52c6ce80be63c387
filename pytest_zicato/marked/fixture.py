"""The `harness` fixture, and how the outcome of its test becomes the record of a run."""

from __future__ import annotations

import functools
import inspect
import json
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator

import pytest

from zicato._util.text import last_line, one_line
from zicato.errors import describe
from zicato.llm.outages import as_outage
from zicato.running.record import Check, GradingError, RunRecord
from zicato.running.run import Run

_BROKE = (
    "{} (Only a failed assertion or pytest.fail() is a miss. "
    "If a bad reply causes this, assert on the reply first.)"
)


class _Reply(str):
    """In an async test, where `await harness(message)` is as natural as the plain call."""

    def __await__(self) -> Generator[None, None, str]:
        yield from ()
        return str(self)


class HarnessFixture:
    """Each call is a turn of one run. That starts with the first, under its environment."""

    def __init__(self, item: pytest.Function, prepare: Callable[[], Run]) -> None:
        self._prepare, self._lock = prepare, threading.Lock()
        self._reply: type[str] = _Reply if inspect.iscoroutinefunction(item.obj) else str
        self.run: Run | None = None
        self._record: RunRecord | None = None
        self.test_has_returned = False

    def __repr__(self) -> str:
        return "harness"  # as a failed assertion shows it

    def __call__(self, message: str) -> str:
        __tracebackhide__ = True
        if not isinstance(message, str):
            raise TypeError(f"harness() takes the user's message as a str, not {message!r:.80}")
        with self._lock:
            if self._record:
                raise RuntimeError("harness() was called after its test had ended")
            if self.run is None:
                self.run = self._prepare()
            if self.run.goes_on:
                _say(self.run, message)
            record = self.run.record
        if not self.run.goes_on:
            status = record.status.replace("_", " ")
            details = f"\n\n{record.error}" if "\n" in record.error else ""
            pytest.fail(f"harness {status}: {last_line(record.error)}{details}", pytrace=False)
        return self._reply(record.final_output)

    def is_over(self, call: pytest.CallInfo[None], report: pytest.TestReport) -> bool:
        """Whether this report is the test's last word. A subtest's is not."""
        return not report.passed if call.when == "setup" else self.test_has_returned

    def finish(self, errors: list[BaseException]) -> RunRecord | None:
        """`errors` are what the test raised. None if it never called the harness."""
        if self.run is not None and self._record is None:
            with self.run as run:
                if run.goes_on:
                    with run.noting_outages():
                        _grade(run.record, list(_leaves(errors)))
                self._record = run.finish()
        return self._record

    def are_misses(self, errors: list[BaseException]) -> bool:
        run = self.run
        return run is not None and all(_is_miss(run.record, error) for error in _leaves(errors))

    def close(self) -> None:
        if self.run is not None:
            self.run.close()


HARNESS = pytest.StashKey[HarnessFixture]()


def _say(run: Run, message: str) -> None:
    __tracebackhide__ = True
    try:
        run.say(message)
    except BaseException as error:  # such as pytest-timeout's, or pytest-socket's
        run.record.status = "missing"
        run.record.error = f"harness() was cut short by {describe(error)}"
        raise


def _leaves(errors: Iterable[BaseException]) -> Iterator[BaseException]:
    """A task group wraps whatever its tasks raise."""
    for error in errors:
        yield from _leaves(error.exceptions) if isinstance(error, BaseExceptionGroup) else [error]


def _grade(record: RunRecord, errors: list[BaseException]) -> None:
    """Raises `InfrastructureError`, as when the test asks a model of its own."""
    for error in errors:
        if outage := as_outage(error):
            raise outage
    is_miss = functools.partial(_is_miss, record)
    if skipped := [error for error in errors if isinstance(error, pytest.skip.Exception)]:
        record.status, record.error = "missing", f"it was skipped ({skipped[0]})."
    elif broken := [error for error in errors if not is_miss(error)]:
        if _is_timeout(broken[0]):
            record.status, record.error = "missing", str(broken[0])
        else:
            cause = _BROKE.format(one_line(describe(broken[0]), 1_000))
            record.grading_errors.append(GradingError(grader="the test", error=cause))
    else:
        said = "\n".join(map(_message, errors))
        record.checks.append(Check(kind="marked_test", score=float(not errors), detail=said))


def _is_miss(record: RunRecord, error: BaseException) -> bool:
    if isinstance(error, json.JSONDecodeError):  # only where the reply is plainly to blame
        replies = (m["content"] for m in record.transcript if m["role"] == "assistant")
        return error.doc.strip() in map(str.strip, replies)
    return isinstance(error, AssertionError | pytest.fail.Exception) and not _is_timeout(error)


def _is_timeout(error: BaseException) -> bool:
    """pytest-timeout ends a test with `pytest.fail`."""
    return isinstance(error, pytest.fail.Exception) and bool(re.match(r"Timeout \(?>", str(error)))


def _message(error: BaseException) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"the reply is not JSON: {error}"
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # pytest colours its diffs
    return text.strip() or "an assertion failed"
