"""Fewer runs in flight while a provider keeps refusing calls, and more again once it stops."""

from __future__ import annotations

REPEATED = 3
RUNS_PER_STEP = 4
"""Clean runs that earn one more in flight."""


class Throttle:
    def __init__(self, most: int) -> None:
        self._most, self._allowed, self._refusals = most, float(most), 0.0
        self.cuts = 0

    @property
    def limit(self) -> int:
        return int(self._allowed)

    def note(self, refused: bool, cuts_at_launch: int) -> bool:
        """Of a run that has ended. Returns whether the limit was cut."""
        if cuts_at_launch < self.cuts:  # it says nothing of today's limit
            return False
        if not refused:
            self._allowed = min(self._allowed + 1 / RUNS_PER_STEP, self._most)
            self._refusals = max(self._refusals - 1 / RUNS_PER_STEP, 0)
            return False
        self._refusals += 1
        if self._refusals < REPEATED or self.limit == 1:
            return False
        self._allowed, self._refusals, self.cuts = self.limit // 2, 0, self.cuts + 1
        return True
