"""Builds the HTML report of an epoch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from zicato.errors import ConfigError
from zicato.report.html import charts
from zicato.report.html.entry_table import EntryTable, Tally
from zicato.report.html.limits import AFTER_CTRL_C, Limits, within_size
from zicato.report.view import EpochView
from zicato.source.diff import unified_diff
from zicato.workspace.records import BASELINE, Round
from zicato.workspace.runs import Outcomes

_KNOCKOUT_STRUCTURES = ("single_elim", "double_elim", "swiss")


class EpochPage:
    """Selects what the template `epoch.html` shows of an epoch."""

    def __init__(self, view: EpochView, limits: Limits, *, live: Outcomes | None = None) -> None:
        """A live page fetches runs from its server. `live` keeps what it has read between pages."""
        self.view = view
        self._live = live
        self._limits = limits
        self._charted = view.epoch.rounds(last=limits.rounds)
        self.pass_rates = charts.pass_rate_chart(self._charted)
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
    def change(self) -> str:
        """Return the diff that `zicato apply` makes: from the user's source to the champion."""
        view = self.view
        try:
            ancestry = view.workspace.ancestry(view.epoch, view.config.champion)
        except ConfigError:  # A stored file was edited, so apply would refuse too.
            return ""
        return unified_diff(ancestry[0], ancestry[-1]).decode(errors="replace")

    @property
    def baseline_rate(self) -> float | None:
        """Return the champion's pass rate in its latest duel."""
        duels = (c for record in reversed(self._charted) for c in record.challengers)
        return next((c.champion_pass_rate for c in duels if c.champion_pass_rate is not None), None)

    @cached_property
    def entries(self) -> dict[str, Any]:
        """Return the data of the table of entries."""
        return self._table.data(
            max_bytes=self._limits.transcript_bytes,
            max_cells=self._limits.transcripts,
            route="" if self._live is None else f"runs?{urlencode({'epoch': self.view.config.id})}",
        )

    @cached_property
    def _table(self) -> EntryTable:
        view = self.view
        tallies = {}
        read = 0
        for name in self._by_priority[: self._limits.versions]:
            if read < self._limits.runs or name == BASELINE:
                outcomes = view.epoch.runs.outcomes(name, {} if self._live is None else self._live)
                tallies[name] = {entry: Tally.of(runs) for entry, runs in outcomes.items()}
                read += sum(map(len, outcomes.values()))
        champion = view.config.champion
        latest = next((name for name in tallies if name != BASELINE and tallies[name]), champion)
        return EntryTable(
            entries=view.epoch.board.entries,
            tallies={name: tallies[name] for name in sorted(tallies, key=lambda n: int(n[1:]))},
            pair=(BASELINE, latest if champion == BASELINE else champion),
            runs=lambda generation, entry: view.runs(entry, [generation]),
            command="zicato show",
            holdout=set(view.config.holdout),
        )

    def byes(self, record: Round, stage: str) -> list[str]:
        """Return the challengers that have no match in a stage, but have one later."""
        if self.view.epoch.scoring.tournament.structure not in _KNOCKOUT_STRUCTURES:
            return []
        last = max(n for n, match in enumerate(record.matches) if match.stage == stage)
        playing = {name for m in record.matches if m.stage == stage for name in m.scalars}
        later = (name for match in record.matches[last + 1 :] for name in match.scalars)
        return [name for name in dict.fromkeys(later) if name not in playing]

    @property
    def remedy(self) -> str:
        """Return how to read what is left out."""
        if self._limits == AFTER_CTRL_C:
            return "It was written in a hurry, after Ctrl-C. Run zicato report for a fuller one."
        return "The workspace still has everything. Use zicato show and zicato diff to read it."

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
        versions = len(self.entries["versions"])
        missing = {
            "the chart of the first {} rounds": _rounds_before(self._charted),
            "the details of the first {} rounds": _rounds_before(self.rounds),
            "the decisions on {} challengers": challengers - len(self.detailed),
            "the diffs of {} challengers": challengers - len(self.diffed),
            "{} generations in the table of entries": len(self._by_priority) - versions,
            "the replies to {} entries": self._table.left_out,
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


def epoch_report(view: EpochView, limits: Limits | None = None) -> str:
    """Return the HTML report of an epoch."""
    return within_size(
        lambda scaled: {
            "content": "epoch.html",
            "title": f"Epoch {view.config.id}",
            "page": EpochPage(view, scaled),
        },
        limits,
    )
