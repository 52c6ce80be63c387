"""Connects a job to a pytest session, in which the job's runs are the tests."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Generator, Sequence

import pytest

from pytest_zicato._compat import uncaptured
from pytest_zicato.distributed.process import has_workers
from pytest_zicato.execution.backend import Backend
from pytest_zicato.execution.item_runner import private_folder
from pytest_zicato.execution.job_items import RECORD, JobItems
from pytest_zicato.job.dispatch import Dispatch
from pytest_zicato.job.local import LocalBackend
from pytest_zicato.job.outputs import Outputs
from pytest_zicato.job.terminal import Terminal
from pytest_zicato.job.thread import JobThread
from pytest_zicato.options import usage_errors
from zicato.engine.events import Event, RunFinished
from zicato.engine.job import Job
from zicato.engine.results import ExitStatus, Result
from zicato.errors import describe
from zicato.jobs.evolve import events
from zicato.report.terminal.progress import progress_lines
from zicato.report.terminal.results import result_lines
from zicato.report.terminal.text import Line
from zicato.running.open_files import fit_concurrency
from zicato.running.server_pool import ServerPool

logger = logging.getLogger(__name__)

_HOOKS: dict[type[Event], tuple[str, str]] = {
    RunFinished: ("pytest_zicato_run_finished", "run"),
    events.DuelDecided: ("pytest_zicato_duel_decided", "duel"),
    events.Promoted: ("pytest_zicato_promoted", "generation"),
    events.RoundFinished: ("pytest_zicato_round_finished", "round"),
}
"""The events that other plugins can listen to, with the names of the hook and of its argument."""

_PYTESTS_OWN_FAILURES = (
    pytest.ExitCode.INTERRUPTED,
    pytest.ExitCode.INTERNAL_ERROR,
    pytest.ExitCode.USAGE_ERROR,
)
"""The exit statuses that a job's own status must not replace."""


class Controller:
    """Starts a job once the board is collected, and reports its events and its result.

    This is a pytest plugin. It also implements `JobControl`, for the backend that runs the items.
    """

    def __init__(self, config: pytest.Config, job: Job[Result]) -> None:
        self._config = config
        self._job = job
        self._folder = private_folder(config)
        self._terminal = Terminal(config)
        self._outputs = Outputs(config, job)
        self._thread: JobThread | None = None
        self._warnings: set[str] = set()
        wanted = job.project.settings.concurrency
        self._concurrency = wanted and fit_concurrency(wanted)
        config.pluginmanager.register(self._terminal)

    @functools.cached_property
    def _pool(self) -> ServerPool:
        """The server pool. It is created late, because it depends on whether xdist is active."""
        is_alone = not has_workers(self._config)
        return ServerPool(self._job.project, self._folder, seed=self._job.seed, is_alone=is_alone)

    # The `JobControl` protocol.

    @property
    def finished(self) -> bool:
        return self._thread is not None and self._thread.finished

    def in_flight(self, workers: int) -> int:
        return math.ceil((self._concurrency or workers) / workers)

    def begin(self, backend: Backend, workers: int, entries: Sequence[str]) -> None:
        if self._concurrency != self._job.project.settings.concurrency:
            self.warn(
                f"the limit on open files has room for only {self._concurrency} runs in flight. "
                "To have more, raise `ulimit -n`."
            )
        slots = self._concurrency or workers
        logger.debug("starting the job on %d entries, with %d runs in flight", len(entries), slots)
        dispatch = Dispatch(backend, self._pool, entries=entries, slots=slots)
        self._thread = JobThread(self._job, dispatch, self._handle)

    def serve(self) -> None:
        if self._thread:
            self._thread.dispatch.make_queued_calls()

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            with uncaptured(self._config):
                self._terminal.say(Line(f"warning: {text}", "warning"))

    # pytest's hooks, in the order in which it calls them.

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Register a backend. xdist has now decided whether it is active, but has no worker yet."""
        config = self._config
        job = self._job
        config.add_cleanup(self._pool.close)
        backend: Backend
        if has_workers(config):
            from pytest_zicato.distributed.backend import XdistBackend

            backend = XdistBackend(
                config,
                self,
                project=job.project,
                contract=job.contract,
                seed=job.seed,
                folder=self._folder,
            )
        else:
            items = JobItems(
                config,
                self._pool,
                job.contract.board,
                job.contract.scoring,
                warn=self.warn,
                in_flight=self.in_flight(1),
            )
            backend = LocalBackend(self, items)
        config.pluginmanager.register(backend)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """End the job when the backend's loop ends, whatever ends it."""
        try:
            return (yield)
        finally:
            if thread := self._thread:
                thread.join()
                self._terminal.end_line()
                if thread.error:
                    with usage_errors():
                        raise thread.error
                if thread.result:
                    self._outputs.report_verdict(thread.result)
                    self._outputs.write_reports(thread.result)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Pass a run's record to the job."""
        record = vars(report).pop(RECORD, None)  # Remove it, since pytest keeps every report.
        if record and self._thread:
            self._thread.dispatch.deliver(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Write the result as JSON, and make the job's exit status that of pytest."""
        if self._thread is None or (result := self._thread.result) is None:
            return
        self._outputs.write_json(result)
        status = result.exit_status
        if self._outputs.write_failure and not status:
            status = ExitStatus.NO_VERDICT
        if session.exitstatus not in _PYTESTS_OWN_FAILURES:
            session.exitstatus = int(status)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Show the job's result, in a section of its own."""
        if self._thread is None or (result := self._thread.result) is None:
            return
        terminalreporter.section("zicato")
        lines = result_lines(
            result,
            width=self._terminal.width,
            verbose=self._config.get_verbosity() > 0,
            report=self._thread.report_writer.path,
        )
        self._terminal.write(lines)
        if failure := self._outputs.write_failure:
            self._terminal.write([Line(f"Stopped: {failure}", "bad")])

    def _handle(self, event: Event) -> None:
        """Show an event of the job, and pass it to its hook if it has one."""
        self._terminal.note(event)
        self._outputs.note(event)
        for line in progress_lines(event):
            self._terminal.say(line)
        if type(event) not in _HOOKS:
            return
        hook, argument = _HOOKS[type(event)]
        try:
            getattr(self._config.hook, hook)(**{argument: event})
        except Exception as error:  # A faulty listener must not change or lose a result.
            self.warn(f"{hook} raised {describe(error)}")
