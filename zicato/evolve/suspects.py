"""The runs that keep meeting a service's error while other runs succeed."""

from __future__ import annotations

from zicato.running.record import RunRecord


class Suspects:
    """Their next failures are taken for their own, without waiting for an outage to pass."""

    def __init__(self) -> None:
        self._runs: set[tuple[str, str]] = set()
        self._working: set[str] = set()

    def add(self, failed: RunRecord) -> None:
        self._runs.add((failed.generation, failed.entry))

    def clear(self, completed: RunRecord) -> None:
        self._runs.discard((completed.generation, completed.entry))
        self._working.add(completed.generation)

    def holds(self, generation: str, entry: str) -> bool:
        """A generation that has never completed a run is suspect on every entry, or on none."""
        if generation in self._working:
            return (generation, entry) in self._runs
        return any(name == generation for name, _ in self._runs)
