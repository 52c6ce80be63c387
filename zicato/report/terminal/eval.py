"""The results of eval and compare, for a terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from zicato._util.text import name_some
from zicato.engine.stops import CAPS, StopCode
from zicato.jobs.eval.result import EvalResult
from zicato.report.eval import EvalReport
from zicato.report.money import dollars
from zicato.report.pass_rates import percent
from zicato.report.terminal.common import closing_lines
from zicato.report.terminal.text import Line, table
from zicato.workspace.results import ResultHeader

ROWS_SHOWN = 10
"""The entries or tags in one table. With more, the pass rate would scroll out of sight."""


def eval_lines(
    result: EvalResult, *, width: int, verbose: bool, report: Path | None
) -> Iterator[Line]:
    """Yield the answer, what to check, the tables, what was spent, and where the result is."""
    described = EvalReport(result, None if verbose else ROWS_SHOWN)
    yield Line(described.headline, "bad" if result.exit_status else "good")
    yield from (Line(f"CHECK: {caution}", "warning") for caution in result.cautions)
    for section in described.sections:
        yield from [Line()] if section.rows else []
        yield from [Line(section.title)] if section.title else []
        yield from table(section.headers, section.rows, width)
        yield from map(Line, section.notes)
    yield Line()
    yield from closing_lines(result)
    name = result.header.id
    yield Line(f"Stored as {name}. `zicato results {name} -v` shows it again, with every entry.")
    if report:
        yield Line(f"Report: {os.path.relpath(report)}")
    if described.minimum_missed:
        yield Line(described.minimum_missed, "bad")
    yield from _next_steps(result)


def result_list(headers: Sequence[ResultHeader], width: int) -> list[Line]:
    """Return a table of stored results."""

    def rates(header: ResultHeader) -> str:
        found = [
            name if (rate := header.pass_rates.get(name)) is None else f"{name} {percent(rate)}"
            for name in header.variants
        ]
        regraded = f" (replies of {header.regraded_from})" if header.regraded_from else ""
        return name_some(found, most=10) + regraded + ("" if header.is_finished else ", unfinished")

    rows = [
        (
            header.id,
            header.started_at[:16].replace("T", " "),
            f"{header.entries:,}" + (f" x {header.replicates}" if header.replicates > 1 else ""),
            "-" if header.usd is None else dollars(header.usd),
            rates(header),
        )
        for header in headers
    ]
    return table(["id", "started (UTC)", "entries", "cost", "pass rate"], rows, width)


def _next_steps(result: EvalResult) -> Iterator[Line]:
    """Yield how to finish a result that has stopped."""
    code = result.stop and result.stop.code
    command = "the command without --mode=full" if result.never_resumes else "the same command"
    if code is StopCode.GRADER_FAILED:
        yield Line(
            f"Next: fix the grader, and run `zicato eval --regrade {result.header.id}`. If the "
            f"error may pass, run {command} again. Neither repeats a run of the harness."
        )
    elif code in (*CAPS, StopCode.INTERRUPTED, StopCode.OUTAGE, StopCode.UNFINISHED):
        yield Line(f"Next: run {command} to resume. Finished runs are not paid for again.")
