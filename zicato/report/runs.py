"""One run, as a person debugging an entry wants to read it."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from zicato._util.text import last_line, one_line, shorten
from zicato.contract.board import Entry, MarkedTest
from zicato.contract.expectations import Expectation
from zicato.report.terminal.text import Line, printable, table
from zicato.running.record import RunRecord
from zicato.stats.constants import Z_95

_EVENTS_SHOWN = 30
_CHARACTERS_SHOWN = 4_000


def headline(entry: Entry, record: RunRecord) -> str:
    if record.status != "completed":
        return f"{record.status.replace('_', ' ')}: {last_line(record.error)}"
    if isinstance(entry, MarkedTest):
        return one_line(record.checks[0].detail.partition("\n")[0]) or "passed"
    for expectation, check in zip(entry.expectations, record.checks, strict=True):
        if check.score == 0:
            wanted, got = one_line(_wanted(expectation), 80), one_line(record.final_output, 80)
            return f"expected {wanted}, got {got!r}"
    return "passed"


def describe_run(entry: Entry, record: RunRecord) -> str:
    rows = [(label, shorten(text, _CHARACTERS_SHOWN)) for label, text in _rows(entry, record)]
    return "\n".join(
        f"{label + ':':<10} {textwrap.indent(printable(text), ' ' * 11)[11:] or repr(text)}"
        for label, text in rows
    )


def pass_rate(passed: int, runs: int) -> str:
    """With Wilson's interval, which stays honest at 0 and at 100%."""
    rate, spread = passed / runs, Z_95**2 / runs
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    low, high = max(centre - half, 0), min(centre + half, 1)
    return f"{passed}/{runs} passed, {rate:.0%} (95% interval {low:.0%} to {high:.0%})"


def succeeded(record: RunRecord) -> bool:
    return record.status == "completed" and record.passed is not False


def side_by_side(entry: Entry, records: Sequence[RunRecord], width: int) -> Iterator[Line]:
    if not records:
        yield Line(f"No run of {entry.id} is stored. Evolve stores them; ordinary tests do not.")
        return
    tally = [
        (name, [succeeded(r) for r in runs])
        for name, runs in groupby(records, lambda r: r.generation)
    ]
    yield from table(
        ["generation", "passed"], [(name, f"{sum(ok)}/{len(ok)}") for name, ok in tally]
    )
    yield Line()
    room, columns = max((width - 3) // 2, 30), []
    for title, wanted in (("passing", True), ("failing", False)):
        if latest := next((r for r in reversed(records) if succeeded(r) is wanted), None):
            printed = f"\nprinted:   {latest.printed.rstrip()}" if latest.printed else ""
            body = describe_run(entry, latest) + printable(shorten(printed, _CHARACTERS_SHOWN))
            title, lines = f"{title}: {latest.generation}-r{latest.replicate}", body.split("\n")
        else:
            title, lines = f"no {title} run", []
        wrapped = (
            part for x in lines for part in textwrap.wrap(x, room, subsequent_indent=" " * 11)
        )
        columns.append([title, "-" * room, *wrapped])
    for left, right in zip_longest(*columns, fillvalue=""):
        yield Line(f"{left:<{room}} | {right}".rstrip())


def _rows(entry: Entry, record: RunRecord) -> Iterator[tuple[str, str]]:
    if entry.input is not None:
        yield "input", entry.input
    else:
        yield from ((message["role"], message["content"]) for message in record.transcript)
    graded = len(record.checks) == len(entry.expectations)
    for index, expectation in enumerate(entry.expectations):
        text = _wanted(expectation)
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


def _wanted(expectation: Expectation) -> str:
    spec = expectation.spec
    match expectation.kind:
        case "equals":
            return repr(spec)
        case "expected_text":
            return f"text containing {spec!r}"
        case "regex":
            return f"text matching /{spec}/"
        case "predicate":
            return f"predicate {spec} to hold"
        case "json_schema":
            return f"JSON that fits {json.dumps(spec, ensure_ascii=False)}"
    bar = "" if spec["threshold"] is None else f" of at least {spec['threshold']:g}"
    return f"a grade{bar} on: {spec['rubric']}"
