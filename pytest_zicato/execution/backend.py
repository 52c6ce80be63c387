"""Defines how a job's controller and the backend that runs its items call each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from zicato.running.record import RunRequest
from zicato.source.snapshot import Snapshot


class Backend(Protocol):
    """Runs a job's requests as pytest items, in this process or on xdist's workers.

    Each record returns on the item's teardown report. Only pytest's main thread may call a method,
    unless the method says otherwise.
    """

    def submit(self, request: RunRequest, snapshot: Snapshot) -> None:
        """Queue one run of the generation that has this snapshot."""

    def retire(self, digest: str) -> None:
        """Free the servers and checkouts of a snapshot that will not run again soon."""

    def cancel(self) -> None:
        """End all runs in flight, for good. Any thread may call this."""

    def wake(self) -> None:
        """Make the main thread call `JobControl.serve` soon. Any thread may call this."""


class JobControl(Protocol):
    """Lets a backend drive the controller. Only pytest's main thread may call it."""

    @property
    def finished(self) -> bool:
        """Whether the job has ended, and so will submit nothing more."""

    def in_flight(self, workers: int) -> int:
        """Return how many runs each of this many workers may have in flight."""

    def begin(self, backend: Backend, workers: int, entries: Sequence[str]) -> None:
        """Start the job on the entries that pytest has collected."""

    def serve(self) -> None:
        """Make the calls that the job's thread has queued for the main thread."""

    def warn(self, text: str) -> None:
        """Show a warning, unless it has been shown already."""
