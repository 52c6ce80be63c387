"""Stops a job when a file changes that its runs read from the working tree, not from a copy."""

from __future__ import annotations

from collections.abc import Iterable

from zicato._util import clock
from zicato.engine.stops import StopCode, Stopped
from zicato.running.server_pool import ServerPool

TIME_BETWEEN_CHECKS = 50
"""As a multiple of the time that a check takes, so that checks take at most 2% of a job."""


class WorkingTreeWatch:
    """Watches the files that runs are linked to, and those that graders read."""

    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool
        self._next_check = 0.0

    def check(self, read: Iterable[str] = (), *, at_once: bool = False) -> None:
        """Raise `Stopped` if a linked file, or one of `read`, has changed since the job began."""
        frozen = self._pool.frozen
        root = self._pool.project.root
        changed = frozen.first_changed(root, read)
        if not changed and (at_once or clock.now() >= self._next_check):
            started = clock.now()
            changed = frozen.first_changed(root, frozen.linked)
            self._next_check = started + TIME_BETWEEN_CHECKS * (clock.now() - started)
        if changed:
            raise Stopped(
                StopCode.FILE_CHANGED,
                f"{changed} changed while runs were using it, so they cannot be compared. Run "
                "the same command again. If your harness writes that file, add it to "
                ".gitignore.",
            )
