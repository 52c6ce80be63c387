"""Selects the rows of the heat map of entries by generation, and the transcripts of its cells."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from zicato._util.text import count, shorten
from zicato.contract.board import Board, Entry
from zicato.report.terminal.runs import describe_run
from zicato.running.record import RunRecord

_RUN_CHARACTERS = 6_000
"""The limit for one run's text, so that a few long runs do not crowd out the other cells."""


class Grid:
    """Holds the heat map's scores, with the entries in the order in which they are shown."""

    def __init__(
        self,
        board: Board,
        scores: Mapping[str, Mapping[str, float]],
        holdout: Collection[str],
        *,
        max_rows: int,
    ) -> None:
        """`scores` is keyed by generation, oldest first, and then by entry."""
        self.board = board
        self.scores = scores
        self.holdout = set(holdout)

        def interest(entry: str) -> tuple[int, bool, float]:
            """Sort entries that got worse first, then others that vary, and those not run last."""
            seen = [column[entry] for column in scores.values() if entry in column]
            if not seen:
                return 2, False, 0
            return len(set(seen)) == 1, seen[-1] >= seen[0], statistics.fmean(seen)

        self.entries = sorted(board.by_id, key=interest)[:max_rows]
        self.left_out = len(board.entries) - len(self.entries)

    def transcripts(
        self,
        order: Sequence[str],
        runs: Callable[[str, str], Sequence[RunRecord]],
        *,
        max_cells: int,
        max_bytes: int,
    ) -> dict[str, Any]:
        """Return transcripts by "generation/entry", until either limit is reached.

        `order` lists the generations, the most important first. `runs` loads the runs of a cell.
        """
        found: dict[str, Any] = {}
        size = 0
        for generation, entry in self._cells(order):
            if len(found) >= max_cells or size >= max_bytes:
                break
            shown = transcript(self.board.by_id[entry], runs(generation, entry))
            found[f"{generation}/{entry}"] = shown
            size += len(json.dumps(shown))
        return found

    @property
    def size(self) -> int:
        """Return the number of cells that have a score."""
        return sum(1 for _ in self._cells(list(self.scores)))

    def _cells(self, order: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Return the generation and the entry of each cell that has a score, column by column."""
        return ((g, entry) for g in order for entry in self.entries if entry in self.scores[g])


def transcript(entry: Entry, records: Sequence[RunRecord]) -> dict[str, Any]:
    """Return how many runs passed, with the latest that failed and the latest that passed."""
    examples = {record.succeeded: record for record in records}
    passes = sum(run.succeeded for run in records)
    return {
        "tally": f"{passes} of {count(len(records), 'stored run')} passed",
        "runs": [
            {
                "title": f"Replicate {record.replicate}: {'passed' if passed else 'failed'}",
                "text": _text(entry, record),
            }
            for passed, record in sorted(examples.items())
        ],
    }


def _text(entry: Entry, record: RunRecord) -> str:
    """Return a run as text, including what the harness printed."""
    printed = f"\nprinted:   {record.printed}" if record.printed else ""
    return shorten(describe_run(entry, record) + printed, _RUN_CHARACTERS)
