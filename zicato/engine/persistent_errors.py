"""The runs that keep meeting a service's error while other runs succeed."""

from __future__ import annotations

import re
from collections import Counter

from zicato.running.record import RunRecord

TRIES_FOR_A_KNOWN_ERROR = 4


class PersistentErrors:
    """Their next failures are taken for their own, without waiting for an outage to pass."""

    def __init__(self) -> None:
        self._runs: set[tuple[str, str]] = set()
        self._working: set[str] = set()
        self._errors: set[str] = set()
        self._tries: Counter[tuple[str, str, int]] = Counter()

    def has_waited_enough(self, failed: RunRecord) -> bool:
        """Count a try. An error that has outlasted our patience once gets only a few."""
        if _gist(failed) not in self._errors:
            return False
        self._tries[run := (failed.generation, failed.entry, failed.replicate)] += 1
        return self._tries[run] >= TRIES_FOR_A_KNOWN_ERROR

    def add(self, failed: RunRecord) -> None:
        self._errors.add(_gist(failed))
        self._runs.add((failed.generation, failed.entry))

    def clear(self, completed: RunRecord) -> None:
        self._runs.discard((completed.generation, completed.entry))
        self._working.add(completed.generation)

    def holds(self, generation: str, entry: str) -> bool:
        """A generation that has never completed a run is suspect on every entry, or on none."""
        if generation in self._working:
            return (generation, entry) in self._runs
        return any(name == generation for name, _ in self._runs)


def _gist(failed: RunRecord) -> str:
    """Return the error, less its sizes and ids. A status has three digits, and stays."""
    return re.sub(r"\w*\d{4}\w*", "", failed.error)
