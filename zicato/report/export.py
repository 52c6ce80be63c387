"""Prepares a result for the Python API: its runs as rows, and how to show it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from tabulate import tabulate

from zicato._util.text import printable
from zicato.contract.board import Board
from zicato.engine.evaluator import finished_event
from zicato.engine.events import RunFinished
from zicato.engine.results import Result
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.evolve.result import EvolveResult
from zicato.jobs.gate.result import GateResult
from zicato.report.eval import EvalReport, Section
from zicato.report.gate import GateReport
from zicato.report.pass_rates import percent
from zicato.report.terminal.common import closing_lines
from zicato.report.terminal.eval import ROWS_SHOWN
from zicato.report.terminal.evolve import measured_lines
from zicato.report.terminal.results import result_lines
from zicato.report.terminal.rounds import duel_rates


def export(result: Result, board: Board, made: Iterable[RunFinished]) -> dict[str, Any]:
    """Return the `rows`, `text` and `html` of a result. `made` are the runs that the job made."""
    if isinstance(result, EvalResult):  # It may have resumed, and so have more runs than it made.
        records = (run for name in result.header.variants for run in result.records(name))
        made = map(finished_event, records)
    sections = [*_sections(result), Section(notes=[line.text for line in closing_lines(result)])]
    # These classes keep Jupyter from reading the text between two dollar signs as a formula.
    html = f'<div class="mathjax_ignore tex2jax_ignore">{"".join(map(_html, sections))}</div>'
    return {
        "rows": [_row(run, board) for run in made],
        "text": printable("\n".join(line.text for line in result_lines(result))),
        "html": html,
    }


def _row(run: RunFinished, board: Board) -> dict[str, Any]:
    return {
        "variant": run.generation,
        "entry": run.entry_id,
        "replicate": run.replicate,
        "tags": board.by_id[run.entry_id].tags,
        "status": run.status,
        "passed": run.passed,
        "score": run.score,
        "output": run.final_output,
        "latency_ms": run.runtime_ms,
        "tokens": run.tokens,
        "usd": run.usd,
    }


def _sections(result: Result) -> Iterator[Section]:
    """Yield what a notebook shows of a result, which always has a table."""
    if isinstance(result, EvalResult):
        report = EvalReport(result, ROWS_SHOWN)
        yield Section(report.headline, notes=[f"Check: {text}" for text in result.cautions])
        yield from [] if report.is_comparison else [report.overview]
        yield from report.sections
    elif isinstance(result, GateResult):
        gate = GateReport(result)
        rate = result.comparison and result.comparison.pass_rate
        rates = [percent(rate.before), percent(rate.after)] if rate else ["-", "-"]
        yield Section(
            f"Gate {gate.headline}",
            ["version", "pass rate"],
            list(zip([result.base, "working tree"], rates, strict=True)),
            [*(f"Check: {text}" for text in result.cautions), *gate.facts],
        )
    elif isinstance(result, EvolveResult):
        rows = [
            (str(record.round_index), c.id, duel_rates(c), c.decision, c.reason or c.idea)
            for record in result.rounds
            for c in record.challengers
        ]
        yield Section(
            f"Champion: {result.champion} (epoch {result.epoch})",
            ["round", "challenger", "train pass rate", "decision", "reason"],
            rows,
            [line.text for line in measured_lines(result)],
        )


def _html(section: Section) -> str:
    """Return a section as HTML, in which all its texts are escaped."""
    title = section.title and f"<p><b>{escape(section.title)}</b></p>"
    table = ""
    if section.rows:
        table = tabulate(section.rows, section.headers, "html", disable_numparse=True)
    return title + table + "".join(f"<p>{escape(note)}</p>" for note in section.notes)
