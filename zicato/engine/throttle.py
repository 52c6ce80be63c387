"""Lowers the number of runs in flight while a provider refuses calls, and raises it afterwards."""

from __future__ import annotations

REFUSALS_PER_CUT = 3
"""This many refusals close together halve the limit. A single one happens at any load."""
RUNS_PER_STEP = 4
"""This many runs without a refusal raise the limit by one, and cancel one earlier refusal."""


class Throttle:
    """A limit on concurrency that falls by half and rises by one, as TCP's window does."""

    def __init__(self, most: int) -> None:
        self.cuts = 0
        """How often the limit has been lowered."""
        self._most = most
        self._allowed = float(most)
        self._refusals = 0.0

    @property
    def limit(self) -> int:
        return int(self._allowed)

    def note(self, refused: bool, cuts_at_start: int) -> bool:
        """Record a finished run, and return whether it lowered the limit."""
        if cuts_at_start < self.cuts:  # it ran under a higher limit, and says nothing of this one
            return False
        if not refused:
            self._allowed = min(self._allowed + 1 / RUNS_PER_STEP, self._most)
            self._refusals = max(self._refusals - 1 / RUNS_PER_STEP, 0)
            return False
        self._refusals += 1
        if self._refusals < REFUSALS_PER_CUT or self.limit == 1:
            return False
        self._allowed = self.limit // 2
        self._refusals = 0
        self.cuts += 1
        return True
