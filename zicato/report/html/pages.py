"""What goes on the page of an epoch or of a gate, and what is left out to keep it small."""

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
BRIEF = 0.05
"""A share of the limits that is written at once, for one who has pressed Ctrl-C."""


@dataclass(frozen=True)
class Limits:
    rounds: int = 1_000
    """In the chart."""
    generations: int = 200
    diffs: int = 60
    columns: int = 60
    rows: int = 500
    transcripts: int = 3_000
    transcript_bytes: int = 4_000_000

    def times(self, share: float) -> Limits:
        return Limits(*(max(int(share * limit), 2) for limit in vars(self).values()))


class EpochPage:
    def __init__(self, view: EpochView, limits: Limits, live: bool = False) -> None:
        """A `live` page asks its server for transcripts."""
        self.view, self.live, self._limits = view, live, limits
        self._charted = view.epoch.rounds(limits.rounds)
        self.loss = charts.loss_chart(self._charted)
        self.rounds = self._rounds_in_detail()
        self.lineage = charts.lineage_chart(self.rounds, view.generations)
        entered = [c.id for r in self.rounds for c in (*r.challengers, r.placebo) if c]
        # Whatever is cut, the champions stay.
        entered.reverse()
        ranked = sorted(entered, key=lambda name: name not in view.champions)
        self.detailed, self.diffed = set(ranked[: limits.generations]), set(ranked[: limits.diffs])
        self._by_interest = list(dict.fromkeys([view.config.champion, BASELINE, *ranked]))

    @cached_property
    def grid(self) -> Grid:
        names = sorted(self._by_interest[: self._limits.columns], key=lambda name: int(name[1:]))
        scores = {name: found for name in names if (found := self.view.entry_scores(name))}
        return Grid(self.view.epoch.board, scores, self.view.config.holdout, self._limits.rows)

    @cached_property
    def transcripts(self) -> dict[str, Any]:
        order = [name for name in self._by_interest if name in self.grid.scores and not self.live]
        return self.grid.transcripts(
            order,
            lambda generation, entry: self.view.runs(entry, [generation]),
            self._limits.transcripts,
            self._limits.transcript_bytes,
        )

    @property
    def holdout_gaps(self) -> Iterator[tuple[str, float, float]]:
        """Each challenger that the holdout was asked about, with its gain on train and there."""
        for name in sorted(self.detailed, key=lambda name: -int(name[1:])):
            found = self.view.scores(name)
            if found and found.champion and found.holdout and found.holdout_champion:
                train = found.champion.scalar - found.train.scalar
                yield name, train, found.holdout_champion.scalar - found.holdout.scalar

    @property
    def fallbacks(self) -> list[str]:
        return sorted({note for r in self._charted for c in r.challengers for note in c.fallbacks})

    @property
    def left_out(self) -> list[str]:
        generations = len(self.view.generations)
        challengers, columns = generations - 1, min(len(self._by_interest), self._limits.columns)
        bare_cells = 0 if self.live else self.grid.size - len(self.transcripts)
        missing = {
            "the chart of the first {} rounds": _rounds_before(self._charted),
            "the details of the first {} rounds": _rounds_before(self.rounds),
            "the decisions on {} challengers": challengers - len(self.detailed),
            "the diffs of {} challengers": challengers - len(self.diffed),
            "{} generations of the heat map": generations - columns,
            "{} entries of the heat map": self.grid.left_out,
            "the transcripts behind {} cells": bare_cells,
        }
        return [words.format(f"{number:,}") for words, number in missing.items() if number > 0]

    def _rounds_in_detail(self) -> list[Round]:
        kept, room = list[Round](), self._limits.generations
        for record in reversed(self._charted):
            if room > 0:
                kept.insert(0, record)
                room -= max(len(record.challengers), 1)
        return kept


def _rounds_before(rounds: list[Round]) -> int:
    return rounds[0].round_index if rounds else 0


def epoch_report(view: EpochView, share: float = 1) -> str:
    return _within_size(
        lambda limits: templating.page("report.html", page=EpochPage(view, limits)), share
    )


def gate_report(summary: GateResult, board: Board) -> str:
    def render(limits: Limits) -> str:
        result = summary.comparison
        sides = {"base": result.base, "head": result.head} if result else {}
        grid = Grid(board, {k: side.entry_scores for k, side in sides.items()}, (), limits.rows)
        shown = grid.transcripts(
            list(sides),
            lambda side, entry: summary.samples.get((side, entry), []),
            limits.transcripts,
            limits.transcript_bytes,
        )
        for found in shown.values():
            found["tally"] = "The gate keeps one run that failed, and one that passed"
        cuts = [count(grid.left_out, "entry", "entries")] if grid.left_out else []
        if grid.size > len(shown):
            cuts.append(f"the transcripts behind {grid.size - len(shown):,} cells")
        return templating.page(
            "gate.html",
            summary=summary,
            report=GateReport(summary),
            grid=grid,
            transcripts=shown,
            left_out=cuts,
        )

    return _within_size(render, 1)


def _within_size(render: Callable[[Limits], str], share: float) -> str:
    while len((made := render(Limits().times(share))).encode()) > MAX_BYTES and share > 0.001:
        share /= 3
    return made
