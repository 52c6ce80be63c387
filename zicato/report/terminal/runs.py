"""Formats single runs for a person who is debugging an entry."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from zicato._util.text import printable, shorten
from zicato.contract.board import Entry, MarkedTest
from zicato.report.terminal.text import Line, table
from zicato.running.record import RunRecord
from zicato.running.trace.text import call_rows, trace_rows
from zicato.stats.intervals import wilson_interval

_EVENTS_SHOWN = 30
_TRACE_ROWS_SHOWN = 60
_VALUE_CHARACTERS = 400
_CHARACTERS_SHOWN = 4_000
"""These limits keep a long run from flooding the terminal."""
_LABEL_WIDTH = 11
"""The width of the labels to the left of a run's texts. It fits "assistant: "."""
_SEPARATOR = " | "
_NARROWEST_COLUMN = 30
"""In a narrow terminal, lines overflow before a column gets too narrow to read."""


def describe_run(entry: Entry, record: RunRecord) -> str:
    """Return a run as labelled lines: its input, what was expected, and what happened."""
    lines = []
    for label, full_text in _rows(entry, record):
        text = shorten(full_text, _CHARACTERS_SHOWN)
        # The label takes the place of the first line's indent.
        body = textwrap.indent(printable(text), " " * _LABEL_WIDTH)[_LABEL_WIDTH:]
        lines.append(f"{label}: ".ljust(_LABEL_WIDTH) + (body or repr(text)))
    return "\n".join(lines)


def pass_rate(passed: int, runs: int) -> str:
    """Return a pass rate and its 95% interval as a phrase."""
    rate = wilson_interval(passed, runs)
    interval = f"95% interval {rate.low:.0%} to {rate.high:.0%}"
    return f"{passed}/{runs} passed, {rate.estimate:.0%} ({interval})"


def side_by_side(entry: Entry, records: Sequence[RunRecord], width: int) -> Iterator[Line]:
    """Yield each generation's pass count, then the latest passing and failing runs in columns.

    If all runs passed or all failed, the latest takes the whole width.
    """
    if not records:
        yield Line(f"No run of {entry.id} is stored. Eval and evolve store runs; tests do not.")
        return
    counts = []
    for generation, runs in groupby(records, lambda record: record.generation):
        passes = [run.succeeded for run in runs]
        counts.append((generation, f"{sum(passes)}/{len(passes)}"))
    yield from table(["version", "passed"], counts)
    yield Line()
    latest = {record.succeeded: record for record in records}
    if len(latest) == 1:
        yield from map(Line, _column(entry, records[-1], max(width, _NARROWEST_COLUMN)))
        return
    column_width = max((width - len(_SEPARATOR)) // 2, _NARROWEST_COLUMN)
    passing, failing = (_column(entry, latest[passed], column_width) for passed in (True, False))
    for left, right in zip_longest(passing, failing, fillvalue=""):
        yield Line(f"{left:<{column_width}}{_SEPARATOR}{right}".rstrip())


def _column(entry: Entry, record: RunRecord, width: int) -> list[str]:
    """Return the lines of a column that shows a run."""
    printed = f"\nprinted:   {record.printed.rstrip()}" if record.printed else ""
    body = describe_run(entry, record) + printable(shorten(printed, _CHARACTERS_SHOWN))
    title = "passing" if record.succeeded else "failing"
    lines = [f"{title}: {record.generation}-r{record.replicate}", "-" * width]
    for line in body.split("\n"):
        lines += textwrap.wrap(line, width, subsequent_indent=" " * _LABEL_WIDTH)
    return lines


def _first_and_last(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the rows of a trace, without the middle of a long one."""
    half = _TRACE_ROWS_SHOWN // 2
    if len(rows) <= _TRACE_ROWS_SHOWN:
        return rows
    return [*rows[:half], ("...", f"{len(rows) - 2 * half} more steps"), *rows[-half:]]


def _rows(entry: Entry, record: RunRecord) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each fact about a run."""
    if entry.input is not None:
        yield "input", entry.input
        yield from _first_and_last(list(call_rows(record, limit=_VALUE_CHARACTERS)))
    else:
        rows = trace_rows(record, limit=_VALUE_CHARACTERS, message_limit=_CHARACTERS_SHOWN)
        yield from _first_and_last(list(rows))
    graded = len(record.checks) == len(entry.expectations)
    for index, expectation in enumerate(entry.expectations):
        text = expectation.describe()
        if graded and len(entry.expectations) > 1:
            text += " (missed)" if record.checks[index].score == 0 else " (met)"
        yield "expected", text
        if graded and record.checks[index].detail:
            yield "grader", record.checks[index].detail
    if isinstance(entry, MarkedTest):
        yield from (("failed", check.detail) for check in record.checks if check.detail)
    elif record.status in ("completed", "ungraded"):
        yield "actual", record.final_output
    for violation in record.violations:
        yield "judge", f"{violation.judge} ({violation.severity}): {violation.detail}"
    for event in record.events[:_EVENTS_SHOWN]:
        yield "event", " ".join(str(value) for value in event.values())
    if len(record.events) > _EVENTS_SHOWN:
        yield "event", f"... and {len(record.events) - _EVENTS_SHOWN} more"
    yield from (("warning", warning) for warning in record.warnings)
    if record.error:
        yield "error", record.error
