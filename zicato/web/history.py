"""Lists every stored result and epoch for the dashboard, in order of time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlencode

from zicato.errors import ConfigError
from zicato.report.html import charts
from zicato.report.view import EpochView
from zicato.workspace.results import Results
from zicato.workspace.store import Workspace


class Stored(NamedTuple):
    """Describes one result of eval or compare, or one epoch."""

    time: str
    id: str
    link: str
    what: str
    pass_rates: dict[str, float]
    usd: float | None


def history_values(workspace: Workspace, results: Results) -> dict[str, Any]:
    """Return the variables of `history.html`."""
    stored = sorted([*_results(results), *_epochs(workspace)], key=lambda one: one.time)
    rated = [one for one in stored if one.pass_rates]
    points = [
        charts.Rated(f"{one.id} {name}", index, rate)
        for index, one in enumerate(rated)
        for name, rate in one.pass_rates.items()
    ]
    dates = [one.time[5:16].replace("T", " ") for one in rated]
    plot = charts.history_plot(points, dates) if points else None
    return {"content": "history.html", "stored": stored[::-1], "plot": plot}


def _results(results: Results) -> Iterator[Stored]:
    for result in results.all():
        with contextlib.suppress(ConfigError):  # `zicato results` names a damaged one.
            header = result.header
            what = f"{'compare' if header.variants[1:] else 'eval'} on {header.entries:,} entries"
            yield Stored(
                header.started_at,
                header.id,
                urlencode({"result": header.id}),
                what if header.is_finished else f"{what}, not finished",
                {name: rate for name, rate in header.pass_rates.items() if rate is not None},
                header.usd,
            )


def _epochs(workspace: Workspace) -> Iterator[Stored]:
    for summary in workspace.lineage().epochs:
        view = EpochView.of(workspace, summary.id)
        rate = view.improvement and view.improvement.pass_rate
        yield Stored(
            max(
                [
                    summary.started_at,
                    *(evolve.updated_at for evolve in view.invocations if evolve.ended),
                ]
            ),
            summary.id,
            urlencode({"epoch": summary.id}),
            f"evolve, with {summary.champion} as champion"
            + (f": {summary.goal}" if summary.goal else ""),
            {summary.champion: rate.after} if rate else {},
            view.costs.usd,
        )
