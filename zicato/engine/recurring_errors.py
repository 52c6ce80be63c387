"""Remembers the runs that keep meeting a service's error while other runs succeed."""

from __future__ import annotations

import re
from collections import Counter

from zicato.running.record import RunRecord

TRIES_FOR_A_KNOWN_ERROR = 4
"""A few tries outlast a short hiccup, without waiting out the whole patience for each run."""


class RecurringErrors:
    """Tells which runs cause their own errors, such as a prompt that the provider always rejects.

    The next failure of such a run is scored, and is not waited out as an outage.
    """

    def __init__(self) -> None:
        self._failing: set[tuple[str, str]] = set()
        self._working_generations: set[str] = set()
        self._errors: set[str] = set()
        self._tries: Counter[tuple[str, str, int]] = Counter()

    def has_waited_enough(self, failed: RunRecord) -> bool:
        """Count a try, and return whether a known error has now had all that it gets."""
        if _without_ids(failed.error) not in self._errors:
            return False
        run = failed.generation, failed.entry, failed.replicate
        self._tries[run] += 1
        return self._tries[run] >= TRIES_FOR_A_KNOWN_ERROR

    def add(self, failed: RunRecord) -> None:
        """Record a run that kept failing although a control run succeeded."""
        self._errors.add(_without_ids(failed.error))
        self._failing.add((failed.generation, failed.entry))

    def clear(self, completed: RunRecord) -> None:
        """Record that a generation can complete an entry."""
        self._failing.discard((completed.generation, completed.entry))
        self._working_generations.add(completed.generation)

    def is_own_fault(self, generation: str, entry: str) -> bool:
        """Return whether a service's error on this run should be scored.

        For a generation that has never completed a run, the answer is the same on every entry.
        """
        if generation in self._working_generations:
            return (generation, entry) in self._failing
        return any(name == generation for name, _ in self._failing)


def _without_ids(error: str) -> str:
    """Return an error without sizes and ids. An HTTP status has three digits, and stays."""
    return re.sub(r"\w*\d{4}\w*", "", error)
