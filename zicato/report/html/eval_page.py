"""Builds the HTML report of eval and compare."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from zicato.jobs.eval.result import EvalResult
from zicato.jobs.eval.scores import cost_unit
from zicato.report.eval import EvalReport
from zicato.report.html import charts
from zicato.report.html.entry_table import EntryTable, Tally
from zicato.report.html.limits import Limits, entries_within, within_size
from zicato.report.money import dollars


def eval_report(result: EvalResult) -> str:
    """Return the report, with as many replies as fit."""
    return within_size(lambda limits: eval_values(result, limits))


def eval_values(result: EvalResult, limits: Limits, *, live: bool = False) -> dict[str, Any]:
    """Return the variables of `eval.html`. A live page fetches runs from its server."""
    report = EvalReport(result)
    route = f"runs?{urlencode({'result': result.header.id})}" if live else ""
    return {
        "content": "eval.html",
        "title": report.headline,
        "result": result,
        "report": report,
        "live": live,
        "plot": _cost_plot(result),
        **entries_within(_table(result), limits, route),
    }


def _table(result: EvalResult) -> EntryTable:
    def tallies(variant: str) -> dict[str, Tally]:
        runs = {
            e: [result.store.runs[key] for key in result.keys(variant, e)] for e in result.entries
        }
        scored = {e: [(r.score, r.succeeded) for r in runs[e] if r.is_scored] for e in runs}
        return {entry: Tally.of(outcomes) for entry, outcomes in scored.items() if outcomes}

    variants = result.header.variants
    return EntryTable(
        entries=[result.board.by_id[name] for name in result.entries],
        tallies={variant: tallies(variant) for variant in variants},
        pair=(variants[0], variants[:2][-1]),
        runs=lambda variant, entry: list(result.records(variant, [entry])),
        command=f"zicato show --result {result.header.id}",
    )


def _cost_plot(result: EvalResult) -> charts.Plot | None:
    """Return the plot of a comparison. Where a variant has no known cost, time stands for it."""
    unit = cost_unit(result.variants)
    points = []
    for v in result.variants:
        if v.pass_rate and (unit or v.latency_ms):
            cost = (v.cost(unit) or 0) / v.runs if unit else (v.latency_ms or [0])[0]
            points.append(
                charts.Rated(
                    v.name, cost, v.pass_rate.estimate, (v.pass_rate.low, v.pass_rate.high)
                )
            )
    if len(points) < 2:
        return None
    if unit == "usd":
        return charts.cost_plot(points, "dollars for one run", dollars)
    title = (
        "tokens for one run" if unit else "median milliseconds for one run, since no cost is known"
    )
    return charts.cost_plot(points, title, "{:,g}".format)
