"""Builds the HTML report of eval and compare."""

from __future__ import annotations

from zicato._util.text import count
from zicato.contract.board import Board
from zicato.jobs.eval.result import EvalResult
from zicato.report.eval import EvalReport
from zicato.report.html import templating
from zicato.report.html.grid import Grid
from zicato.report.html.pages import Limits, within_size
from zicato.report.terminal.common import closing_lines


def eval_report(result: EvalResult) -> str:
    """Return the report, with as many entries and transcripts as fit."""
    scores = {variant.name: variant.entry_scores for variant in result.variants}
    scored = [
        entry for entry in result.board.entries if entry.id in result.variants[0].entry_scores
    ]

    def render(limits: Limits) -> str:
        grid = Grid(Board(scored), scores, (), max_rows=limits.rows)
        shown = grid.transcripts(
            list(scores),
            lambda variant, entry: list(result.records(variant, [entry])),
            max_cells=limits.transcripts,
            max_bytes=limits.transcript_bytes,
        )
        left_out = [count(grid.left_out, "entry", "entries")] if grid.left_out else []
        if grid.size > len(shown):
            left_out.append(f"the transcripts behind {grid.size - len(shown):,} cells")
        return templating.page(
            "eval.html",
            result=result,
            report=EvalReport(result, limits.rows),
            closing=[line.text for line in closing_lines(result)],
            grid=grid,
            transcripts=shown,
            left_out=left_out,
        )

    return within_size(render, 1)
