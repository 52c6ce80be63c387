"""Entries by generations, and the transcripts that its cells lead to."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from zicato._util.text import count, shorten
from zicato.contract.board import Board, Entry
from zicato.report.runs import describe_run, succeeded
from zicato.running.record import RunRecord

_CHARACTERS = 6_000


class Grid:
    def __init__(
        self,
        board: Board,
        scores: Mapping[str, Mapping[str, float]],
        holdout: Collection[str],
        most: int,
    ) -> None:
        """`scores` is by generation, and then by entry. `most` rows are kept."""
        self.board, self.scores, self.holdout = board, scores, set(holdout)

        def interest(entry: str) -> tuple[int, bool, float]:
            seen = [column[entry] for column in scores.values() if entry in column]
            if not seen:
                return 2, False, 0
            return len(set(seen)) == 1, seen[-1] >= seen[0], statistics.fmean(seen)

        self.entries = sorted(board.by_id, key=interest)[:most]
        self.left_out = len(board.entries) - len(self.entries)

    def transcripts(
        self,
        order: Sequence[str],
        runs: Callable[[str, str], Sequence[RunRecord]],
        cells: int,
        room: int,
    ) -> dict[str, Any]:
        """By "generation/entry", for the generations in this order, until either limit is met."""
        found: dict[str, Any] = {}
        for generation, entry in self._cells(order):
            if len(found) >= cells or room <= 0:
                break
            shown = found[f"{generation}/{entry}"] = transcript(
                self.board.by_id[entry], runs(generation, entry)
            )
            room -= len(json.dumps(shown))
        return found

    @property
    def size(self) -> int:
        return sum(1 for _ in self._cells(list(self.scores)))

    def _cells(self, order: Sequence[str]) -> Iterator[tuple[str, str]]:
        return ((g, entry) for g in order for entry in self.entries if entry in self.scores[g])


def transcript(entry: Entry, records: Sequence[RunRecord]) -> dict[str, Any]:
    """A tally, with the latest run that failed and the latest that passed."""
    examples = {succeeded(record): record for record in records}
    return {
        "tally": f"{sum(map(succeeded, records))} of {count(len(records), 'stored run')} passed",
        "runs": [
            {
                "title": f"Replicate {record.replicate}: {'passed' if passed else 'failed'}",
                "text": _text(entry, record),
            }
            for passed, record in sorted(examples.items())
        ],
    }


def _text(entry: Entry, record: RunRecord) -> str:
    printed = f"\nprinted:   {record.printed}" if record.printed else ""
    return shorten(describe_run(entry, record) + printed, _CHARACTERS)
