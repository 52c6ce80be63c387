"""Keeps an epoch's `report.html` up to date, by listening to evolve."""

from __future__ import annotations

import threading
from pathlib import Path

from zicato.engine.events import Event, Listener, Notice, NoticeCode
from zicato.engine.stops import StopCode
from zicato.errors import describe
from zicato.jobs.evolve.events import EpochClosed, EvolveEnded, EvolveStarted
from zicato.report.view import EpochView
from zicato.workspace import files
from zicato.workspace.store import Workspace

_WARM_UP_AFTER_SECONDS = 1.0
"""By then the first runs have started, and the job mostly waits for them."""


class ReportWriter:
    """A listener that writes the report when evolve ends, and passes every event on.

    It must be called on the job's own thread, which holds the workspace's lock.
    """

    def __init__(self, listener: Listener) -> None:
        self.path: Path | None = None
        """The report of the evolve, once it is written."""
        self._listener = listener
        self._warm_up = threading.Timer(_WARM_UP_AFTER_SECONDS, _compile_templates)
        self._warm_up.daemon = True

    def __call__(self, event: Event) -> None:
        self._listener(event)
        match event:
            case EvolveStarted():
                self._warm_up.start()
            case EpochClosed():
                self._write(event.workspace, event.epoch, only_if_present=True)
            case EvolveEnded():
                self._warm_up.cancel()
                is_interrupted = event.stop is not None and event.stop.code is StopCode.INTERRUPTED
                self.path = self._write(event.workspace, event.epoch, brief=is_interrupted)

    def _write(
        self, workspace: Path, epoch: str, *, brief: bool = False, only_if_present: bool = False
    ) -> Path | None:
        """Write an epoch's report. Reporting must not change a result, so a failure only warns."""
        try:
            view = EpochView.of(Workspace(workspace), epoch)
            if only_if_present and not view.epoch.report.exists():
                return None
            from zicato.report.html import pages  # with Jinja, which no run should wait for

            page = pages.epoch_report(view, share=pages.INTERRUPTED_SHARE if brief else 1)
            files.write_text(view.epoch.report, page, durable=False)
        except Exception as error:
            text = f"the report could not be written: {describe(error)}"
            self._listener(Notice(NoticeCode.NOT_WRITTEN, text))
            return None
        return view.epoch.report


def _compile_templates() -> None:
    from zicato.report.html import templating

    templating.compile_report()
