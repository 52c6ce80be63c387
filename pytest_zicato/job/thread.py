"""Runs a job on a thread of its own, since a job blocks and pytest needs the main thread."""

from __future__ import annotations

import threading
from functools import partial

from pytest_zicato.job.dispatch import Dispatch
from zicato.engine.events import Listener
from zicato.engine.job import Job
from zicato.engine.results import Result
from zicato.report.html.writer import ReportWriter


class JobThread:
    """Starts a job, and keeps its result. `listener` is called on the main thread."""

    def __init__(self, job: Job[Result], dispatch: Dispatch, listener: Listener) -> None:
        self.dispatch = dispatch
        self.report_writer = ReportWriter(
            lambda event: dispatch.call_on_main_thread(partial(listener, event))
        )
        self.result: Result | None = None
        self.error: BaseException | None = None
        """What the job raised, if it has no result."""
        self.finished = False
        """Whether the job has ended, and the main thread has handled all its events."""
        self._thread = threading.Thread(target=self._run, args=[job], name="zicato", daemon=True)
        self._thread.start()

    def join(self) -> None:
        """Interrupt the job if it is still running, wait for it, and handle its last events."""
        if not self.finished:
            self.dispatch.cancel()
        self._thread.join()
        self.dispatch.make_queued_calls()

    def _run(self, job: Job[Result]) -> None:
        try:
            self.result = job.run(self.dispatch, self.report_writer)
        except BaseException as error:
            self.error = error
        self.dispatch.call_on_main_thread(self._finish)

    def _finish(self) -> None:
        self.finished = True
