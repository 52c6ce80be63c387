"""Builds the HTML report of the CI gate."""

from __future__ import annotations

from typing import Any

from zicato.contract.board import Board
from zicato.jobs.gate.result import GateResult
from zicato.report.gate import GateReport
from zicato.report.html.entry_table import EntryTable, Tally
from zicato.report.html.limits import Limits, entries_within, within_size


def gate_report(result: GateResult, board: Board) -> str:
    """Return the report, with as many replies as fit."""
    table = EntryTable(
        entries=board.entries,
        tallies={
            side: {entry: Tally.of(runs) for entry, runs in result.outcomes.get(side, {}).items()}
            for side in ("base", "head")
        },
        pair=("base", "head"),
        runs=lambda side, entry: result.samples.get((side, entry), []),
    )
    report = GateReport(result)

    def values(limits: Limits) -> dict[str, Any]:
        page = {"content": "gate.html", "title": f"Gate {report.headline}"}
        return {**page, "result": result, "report": report, **entries_within(table, limits)}

    return within_size(values)
