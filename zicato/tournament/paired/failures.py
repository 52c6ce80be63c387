"""Notices runs that fail on both sides of a duel, which is a sign of an outage."""

from __future__ import annotations

from collections.abc import Iterator

from zicato._util.text import count, name_some
from zicato.scoring.loss import Loss

MOST_FAILING = 1 / 3
"""If more of the runs fail on each side, an outage may be hiding a difference."""
FEWEST_LOST_RERUNS = 3
"""One or two reruns can fail on both sides by chance."""
FEWEST_TRAILING_ZEROS = 4
"""Fewer pairs in a row that score 0 on both sides are common on a hard board."""


class Failures:
    """Counts a duel's failed runs. A pair is lost if neither of its runs completed."""

    def __init__(self) -> None:
        self._pairs = 0
        self._failed = [0, 0]
        self._completed: set[str] = set()
        self._lost: set[str] = set()
        self._reruns = 0
        self._lost_reruns = 0
        self._trailing_zeros = 0

    def add(self, entry: str, *sides: Loss) -> None:
        """Count one pair."""
        is_lost = not any(run.completed for run in sides)
        self._pairs += 1
        self._trailing_zeros = (
            self._trailing_zeros + 1 if all(run.score == 0 for run in sides) else 0
        )
        for side, run in enumerate(sides):
            self._failed[side] += not run.completed
        if entry in self._completed:
            self._reruns += 1
            self._lost_reruns += is_lost
        (self._lost if is_lost else self._completed).add(entry)

    def problem(self) -> str:
        """Return why there can be no verdict, or the empty string.

        Reruns are counted apart, since they are few, and are the very runs that settle a doubt.
        """
        is_widespread = min(self._failed) > MOST_FAILING * self._pairs and len(self._lost) > 1
        lost = self._lost_reruns
        if not (
            is_widespread or (lost >= FEWEST_LOST_RERUNS and lost > MOST_FAILING * self._reruns)
        ):
            return ""
        return (
            f"too many runs crashed or timed out on both sides ({sum(self._failed):,} of "
            f"{2 * self._pairs:,}), on {name_some(sorted(self._lost))}. "
            "An outage or a broken set-up could be hiding a difference"
        )

    def cautions(self) -> Iterator[str]:
        """Yield what the reader of a verdict should know, though it does not prevent one."""
        if never := sorted(self._lost - self._completed):
            entries = count(len(never), "entry", "entries")
            yield f"{entries} never completed on either side: {name_some(never, most=20)}"
        if (
            self._trailing_zeros >= FEWEST_TRAILING_ZEROS
            and 2 * self._trailing_zeros >= self._pairs
        ):
            runs = (
                "Every run"
                if self._trailing_zeros == self._pairs
                else f"The last {2 * self._trailing_zeros:,} runs"
            )
            yield (
                f"{runs} scored 0, on both sides. If the harness catches its own errors, "
                "it may be hiding an outage"
            )
