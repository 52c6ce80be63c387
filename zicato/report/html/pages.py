"""Builds the report of an epoch or of a gate, and leaves out detail to keep the file small."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zicato._util.text import count
from zicato.contract.board import Board
from zicato.jobs.gate.result import GateResult
from zicato.report.gate import GateReport
from zicato.report.html import charts, templating
from zicato.report.html.grid import Grid
from zicato.report.view import EpochView
from zicato.workspace.records import BASELINE, Round

MAX_BYTES = 9_500_000
"""Keeps a report under 10 MB, so that it is easy to open and to share."""
INTERRUPTED_SHARE = 0.05
"""The share of the limits to use after Ctrl-C, so that the report is written at once."""
_SHRINK_FACTOR = 3
"""A report that is too large is rendered again with limits this many times smaller."""
_MIN_SHARE = 0.001
"""Shrinking stops here, where all limits on counts have about reached their minimum."""


@dataclass(frozen=True)
class Limits:
    """Sets how much a report shows at most. Higher limits make it larger and slower to write."""

    rounds: int = 1_000
    """Rounds in the loss chart."""
    generations: int = 200
    """Challengers whose decisions are explained."""
    diffs: int = 60
    columns: int = 60
    """Generations in the heat map."""
    rows: int = 500
    """Entries in the heat map."""
    transcripts: int = 3_000
    transcript_bytes: int = 4_000_000

    def scaled(self, share: float) -> Limits:
        """Return these limits multiplied by `share`. None falls below 2."""
        return Limits(*(max(int(share * limit), 2) for limit in vars(self).values()))


class EpochPage:
    """Selects what the template `epoch.html` shows of an epoch."""

    def __init__(self, view: EpochView, limits: Limits, *, live: bool = False) -> None:
        """A `live` page embeds no transcripts, since it can fetch them from its server."""
        self.view = view
        self.live = live
        self._limits = limits
        self._charted = view.epoch.rounds(last=limits.rounds)
        self.loss = charts.loss_chart(self._charted)
        self.rounds = self._rounds_in_detail()
        self.lineage = charts.lineage_chart(self.rounds, view.generations)
        challengers = [c.id for r in self.rounds for c in (*r.challengers, r.placebo) if c]
        # If some must be left out, champions are kept first, and then the newest challengers.
        challengers.reverse()
        ranked = sorted(challengers, key=lambda name: name not in view.champions)
        self.detailed = set(ranked[: limits.generations])
        """The challengers whose decisions are shown."""
        self.diffed = set(ranked[: limits.diffs])
        """The challengers whose diffs are shown."""
        self._by_priority = list(dict.fromkeys([view.config.champion, BASELINE, *ranked]))

    @cached_property
    def grid(self) -> Grid:
        """Return the heat map, with its generations in the order in which they were made."""
        names = sorted(self._by_priority[: self._limits.columns], key=lambda name: int(name[1:]))
        scores = {name: found for name in names if (found := self.view.entry_scores(name))}
        return Grid(
            self.view.epoch.board, scores, self.view.config.holdout, max_rows=self._limits.rows
        )

    @cached_property
    def transcripts(self) -> dict[str, Any]:
        """Return the transcripts to embed in the page."""
        order = [name for name in self._by_priority if name in self.grid.scores and not self.live]
        return self.grid.transcripts(
            order,
            lambda generation, entry: self.view.runs(entry, [generation]),
            max_cells=self._limits.transcripts,
            max_bytes=self._limits.transcript_bytes,
        )

    @property
    def holdout_gaps(self) -> Iterator[tuple[str, float, float]]:
        """Yield each challenger that ran on the holdout, with its train and holdout gains."""
        for name in sorted(self.detailed, key=lambda name: -int(name[1:])):
            found = self.view.scores(name)
            if found and found.champion and found.holdout and found.holdout_champion:
                train = found.champion.scalar - found.train.scalar
                yield name, train, found.holdout_champion.scalar - found.holdout.scalar

    @property
    def fallbacks(self) -> list[str]:
        """Return the notes on scoring plugins that failed, and were replaced by built-in values."""
        return sorted({note for r in self._charted for c in r.challengers for note in c.fallbacks})

    @property
    def left_out(self) -> list[str]:
        """Return a phrase for each kind of detail that the limits left out."""
        generations = len(self.view.generations)
        challengers = generations - 1
        columns = min(len(self._by_priority), self._limits.columns)
        cells_without_transcripts = 0 if self.live else self.grid.size - len(self.transcripts)
        missing = {
            "the chart of the first {} rounds": _rounds_before(self._charted),
            "the details of the first {} rounds": _rounds_before(self.rounds),
            "the decisions on {} challengers": challengers - len(self.detailed),
            "the diffs of {} challengers": challengers - len(self.diffed),
            "{} generations of the heat map": generations - columns,
            "{} entries of the heat map": self.grid.left_out,
            "the transcripts behind {} cells": cells_without_transcripts,
        }
        return [words.format(f"{number:,}") for words, number in missing.items() if number > 0]

    def _rounds_in_detail(self) -> list[Round]:
        """Return the latest rounds, until their challengers reach the limit on generations."""
        kept: list[Round] = []
        remaining = self._limits.generations
        for record in reversed(self._charted):
            if remaining > 0:
                kept.insert(0, record)
                remaining -= max(len(record.challengers), 1)
        return kept


def _rounds_before(rounds: list[Round]) -> int:
    """Return how many rounds of the epoch came before these."""
    return rounds[0].round_index if rounds else 0


def epoch_report(view: EpochView, *, share: float = 1) -> str:
    """Return the HTML report of an epoch. `share` scales down how much detail it has."""
    return within_size(
        lambda limits: templating.page("report.html", page=EpochPage(view, limits)), share
    )


def gate_report(result: GateResult, board: Board) -> str:
    """Return the HTML report of a gate."""
    scores = {}
    if comparison := result.comparison:
        scores = {"base": comparison.base.entry_scores, "head": comparison.head.entry_scores}

    def render(limits: Limits) -> str:
        grid = Grid(board, scores, (), max_rows=limits.rows)
        shown = grid.transcripts(
            list(scores),
            lambda side, entry: result.samples.get((side, entry), []),
            max_cells=limits.transcripts,
            max_bytes=limits.transcript_bytes,
        )
        for cell in shown.values():
            cell["tally"] = "The gate keeps one run that failed, and one that passed"
        left_out = [count(grid.left_out, "entry", "entries")] if grid.left_out else []
        if grid.size > len(shown):
            left_out.append(f"the transcripts behind {grid.size - len(shown):,} cells")
        return templating.page(
            "gate.html",
            result=result,
            report=GateReport(result),
            grid=grid,
            transcripts=shown,
            left_out=left_out,
        )

    return within_size(render, 1)


def within_size(render: Callable[[Limits], str], share: float) -> str:
    """Render a page with ever smaller limits until it fits into `MAX_BYTES`, and return it."""
    while True:
        page = render(Limits().scaled(share))
        if len(page.encode()) <= MAX_BYTES or share <= _MIN_SHARE:
            return page
        share /= _SHRINK_FACTOR
