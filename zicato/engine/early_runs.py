"""Keeps track of the runs that are started in idle slots, before anything has asked for them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from zicato.engine.runner import Work
from zicato.running.record import RunRecord
from zicato.tournament.evaluator import RunKey

MOST_UNNEEDED = 0.1
"""The early runs that nothing has asked for are never more than this share of the other runs."""


class EarlyRuns:
    """Holds the runs that are expected, and the early ones that nothing has asked for yet."""

    def __init__(self) -> None:
        self.in_flight: set[RunKey] = set()
        self.finished: dict[RunKey, RunRecord] = {}
        self._expected: deque[Work] = deque()
        self._asked_for = 0
        self._is_allowed = True

    def expect(self, work: Iterable[Work]) -> None:
        """Replace the runs that are expected. The likeliest comes first."""
        self._expected = deque(work)

    def note_asked_for(self, runs: int) -> None:
        self._asked_for += runs

    def take_next(self) -> Work | None:
        """Return the next run to start early, if one more is allowed, and count it as in flight."""
        unneeded = len(self.in_flight) + len(self.finished)
        if not self._is_allowed or unneeded + 1 > MOST_UNNEEDED * self._asked_for:
            return None
        while self._expected:
            work = self._expected.popleft()
            if work.key not in self.in_flight and work.key not in self.finished:
                self.in_flight.add(work.key)
                return work
        return None

    def receive(self, record: RunRecord) -> None:
        """Keep a finished run. After an outage, it is made again if it is asked for."""
        self.in_flight.remove(record.key)
        if record.status == "outage":
            self.forbid()
        else:
            self.finished[record.key] = record

    def forbid(self) -> None:
        """Start no more runs early, since the service has no room to spare."""
        self._is_allowed = False
