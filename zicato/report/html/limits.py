"""Keeps a report small, by leaving out detail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zicato._util.text import count
from zicato.report.html import templating
from zicato.report.html.entry_table import EntryTable

MAX_BYTES = 9_500_000
"""Keeps a report under 10 MB, so that it is easy to open and to share."""
_SHRINK_FACTOR = 3
"""A report that is too large is rendered again with limits this many times smaller."""
_MIN_SHARE = 0.001
"""Shrinking stops here, where all limits on counts have about reached their minimum."""


@dataclass(frozen=True)
class Limits:
    """Sets how much a report shows at most. Higher limits make it larger and slower to write."""

    rounds: int = 1_000
    """Rounds in the charts."""
    generations: int = 200
    """Challengers whose decisions are explained."""
    diffs: int = 60
    versions: int = 30
    """Generations in the table of entries."""
    runs: int = 20_000
    """Once this many runs are read for that table, it takes no further generation."""
    transcripts: int = 10_000
    """The pairs of a version and an entry whose runs are in the file."""
    transcript_bytes: int = 6_000_000

    def scaled(self, share: float) -> Limits:
        """Return these limits multiplied by `share`. None falls below 2."""
        return Limits(*(max(int(share * limit), 2) for limit in vars(self).values()))


AFTER_CTRL_C = Limits(rounds=100, generations=30, diffs=15, runs=1_500, transcripts=400)
"""With these, a report is written at once, and that of a small project is still whole."""


def entries_within(table: EntryTable, limits: Limits, route: str = "") -> dict[str, Any]:
    """Return a template's `entries`, and its `left_out`."""
    data = table.data(max_bytes=limits.transcript_bytes, max_cells=limits.transcripts, route=route)
    lacking = count(table.left_out, "entry", "entries")
    return {"entries": data, "left_out": [f"the replies to {lacking}"] if table.left_out else []}


def within_size(values: Callable[[Limits], dict[str, Any]], limits: Limits | None = None) -> str:
    """Render a report with ever smaller limits until it fits into `MAX_BYTES`, and return it."""
    share = 1.0
    while True:
        page = templating.page("report.html", **values((limits or Limits()).scaled(share)))
        if len(page.encode()) <= MAX_BYTES or share <= _MIN_SHARE:
            return page
        share /= _SHRINK_FACTOR
