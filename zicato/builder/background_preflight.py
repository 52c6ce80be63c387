"""Runs a preflight in a thread, so that every open page can watch it and cancel it."""

from __future__ import annotations

import threading

from zicato.builder.editor import DraftEditor
from zicato.builder.preflight import Progress
from zicato.errors import ConfigError, describe


class BackgroundPreflight:
    """Holds the one preflight that a server may run at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread = threading.Thread()
        self.progress = Progress()
        self.error = ""
        """Why the last preflight gave no result."""

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self, editor: DraftEditor, max_runs: int) -> None:
        """Start a preflight of the editor's draft, or raise `ConfigError`."""
        with self._lock:
            if self.is_running:
                raise ConfigError("a preflight is already running. Wait for it, or cancel it.")
            self.progress = Progress(planned=max_runs)
            self.error = ""
            self._thread = threading.Thread(target=self._run, args=(editor, max_runs), daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        """Stop the preflight, and wait until its runs have ended."""
        self.progress.cancelled.set()
        if self.is_running:
            self._thread.join()

    def _run(self, editor: DraftEditor, max_runs: int) -> None:
        try:
            editor.preflight(max_runs, self.progress)
        except Exception as error:
            self.error = str(error) if isinstance(error, ConfigError) else describe(error)
