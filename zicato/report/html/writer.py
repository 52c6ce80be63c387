"""Writes the `report.html` of an epoch or of a result, by listening to its job."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from zicato.engine.events import Event, Listener, Notice, NoticeCode
from zicato.engine.stops import Stop, StopCode
from zicato.errors import describe
from zicato.jobs.eval.job import EvalEnded
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.evolve.events import EpochClosed, EvolveEnded, EvolveStarted
from zicato.report.view import EpochView
from zicato.workspace import files
from zicato.workspace.store import Workspace

_WARM_UP_AFTER_SECONDS = 1.0
"""By then the first runs have started, and the job mostly waits for them."""


class ReportWriter:
    """A listener that writes the report when a job ends, and passes every event on.

    It must be called on the job's own thread, which holds the workspace's lock.
    """

    def __init__(self, listener: Listener) -> None:
        self.path: Path | None = None
        """The job's report, once it is written."""
        self._listener = listener
        self._warm_up = threading.Timer(_WARM_UP_AFTER_SECONDS, _compile_templates)
        self._warm_up.daemon = True

    def __call__(self, event: Event) -> None:
        self._listener(event)
        match event:
            case EvolveStarted():
                self._warm_up.start()
            case EpochClosed():
                with self._only_warning():
                    _write_epoch(event.workspace, event.epoch, None, only_if_present=True)
            case EvolveEnded():
                self._warm_up.cancel()
                with self._only_warning():
                    self.path = _write_epoch(event.workspace, event.epoch, event.stop)
            case EvalEnded():
                with self._only_warning():
                    self.path = _write_result(event.result)

    @contextlib.contextmanager
    def _only_warning(self) -> Iterator[None]:
        """Turn a failure into a warning, since reporting must not change a result."""
        try:
            yield
        except Exception as error:
            text = f"the report could not be written: {describe(error)}"
            self._listener(Notice(NoticeCode.NOT_WRITTEN, text))


def _write_epoch(
    workspace: Path, epoch: str, stop: Stop | None, *, only_if_present: bool = False
) -> Path | None:
    """Write an epoch's report, and return its path."""
    view = EpochView.of(Workspace(workspace), epoch)
    if only_if_present and not view.epoch.report.exists():
        return None
    from zicato.report.html import epoch_page, limits  # with Jinja, which no run should wait for

    is_interrupted = stop is not None and stop.code is StopCode.INTERRUPTED
    page = epoch_page.epoch_report(view, limits.AFTER_CTRL_C if is_interrupted else None)
    files.write_text(view.epoch.report, page, durable=False)
    return view.epoch.report


def _write_result(result: EvalResult) -> Path | None:
    """Write the report of an eval that has every run, and return its path."""
    if not result.is_complete:
        return None
    from zicato.report.html.eval_page import eval_report

    files.write_text(result.store.stored.report, eval_report(result), durable=False)
    return result.store.stored.report


def _compile_templates() -> None:
    from zicato.report.html import templating

    templating.compile_report()
