"""The plugin that runs a job: blocking code on a thread, whose runs are this session's tests."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Literal

import pytest

from pytest_zicato.activation import uncaptured, usage_errors
from pytest_zicato.execution.item_runner import private_folder
from pytest_zicato.execution.job_items import RECORD, JobItems
from pytest_zicato.job.dispatch import Backend, Dispatch
from pytest_zicato.job.local import LocalBackend
from pytest_zicato.job.reports import report_test
from pytest_zicato.job.terminal import Terminal
from zicato.engine.events import Event, RunFinished
from zicato.engine.job import Job
from zicato.engine.results import ExitStatus, Result
from zicato.errors import ConfigError, cannot_write, describe
from zicato.isolation.open_files import most_in_flight
from zicato.jobs.evolve import events
from zicato.jobs.gate.result import GateResult
from zicato.report.gate import GateReport
from zicato.report.html.writer import ReportWriter
from zicato.report.markdown import gate_markdown
from zicato.report.terminal.progress import progress_lines
from zicato.report.terminal.results import result_lines
from zicato.report.terminal.text import Line, printable
from zicato.running.server_pool import ServerPool
from zicato.workspace import files

_HOOKS: dict[type[Event], tuple[str, str]] = {
    RunFinished: ("pytest_zicato_run_finished", "run"),
    events.DuelDecided: ("pytest_zicato_duel_decided", "duel"),
    events.Promoted: ("pytest_zicato_promoted", "generation"),
    events.RoundFinished: ("pytest_zicato_round_finished", "round"),
}


VERDICT = "gate[verdict]"


def _fresh_report(config: pytest.Config, name: str) -> Path | None:
    """Emptied at once: an old result must not pass for this one's, nor a bad path cost runs."""
    if (given := config.getoption(f"zicato_{name}")) is None:
        return None
    path: Path = config.invocation_params.dir / given
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
        if path.is_file() and not path.is_symlink():
            path.unlink()
    except OSError as error:
        raise ConfigError(f"--zicato-{name}={given}: {error.strerror}.") from None
    return path


class Controller:
    def __init__(self, config: pytest.Config, job: Job[Result]) -> None:
        self._config, self.job, self.folder = config, job, private_folder(config)
        self._terminal = Terminal(config)
        self._thread: threading.Thread | None = None
        self._crash: BaseException | None = None
        self._result: Result | None = None
        self._reports = ReportWriter(
            lambda event: self._dispatch.later(lambda: self._handle(event))
        )
        self._write_failure = ""
        self._warned: set[str] = set()
        self.finished = False
        wanted = job.project.settings.concurrency
        self._concurrency = wanted and most_in_flight(wanted)
        self._json, self._markdown, self._page = (
            _fresh_report(config, name) for name in ("json", "markdown", "report")
        )
        config.pluginmanager.register(self._terminal)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """xdist has decided by now, and has not yet started its workers."""
        config, job = self._config, self.job
        has_workers = config.pluginmanager.has_plugin("dsession")
        self._pool = ServerPool(job.project, self.folder, job.seed, is_alone=not has_workers)
        config.add_cleanup(self._pool.close)
        if has_workers:
            from pytest_zicato.distributed.backend import XdistBackend

            config.pluginmanager.register(XdistBackend(self))
        else:
            board, scoring = job.contract.board, job.contract.scoring
            units = JobItems(config, self._pool, board, scoring, self.warn, self.in_flight(1))
            config.pluginmanager.register(LocalBackend(self, units))

    def in_flight(self, workers: int) -> int:
        """The most that one of so many workers has."""
        return math.ceil((self._concurrency or workers) / workers)

    def begin(self, crew: Backend, workers: int, entries: Sequence[str]) -> None:
        """Once the entries are collected."""
        if self._concurrency != self.job.project.settings.concurrency:
            self.warn(
                f"the limit on open files has room for only {self._concurrency} runs in flight. "
                "To have more, raise `ulimit -n`."
            )
        self._dispatch = Dispatch(crew, self._pool, entries, self._concurrency or workers)
        self._thread = threading.Thread(target=self._work, name="zicato", daemon=True)
        self._thread.start()

    def serve(self) -> None:
        for call in self._dispatch.pending():
            call()

    def abandoned(self, nodeid: str, node: object) -> None:
        """Without this report, JUnit would have a case with no name."""
        reason = "its worker died, so it is run again"
        path, _, name = nodeid.partition("::")
        report_test(self._config, path, name, "skipped", reason, node=node)

    @property
    def _board_name(self) -> str:
        return os.path.relpath(self.job.project.board, self._config.rootpath)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := vars(report).pop(RECORD, None):  # popped, since pytest keeps every report
            self._dispatch.deliver(record)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            if self._thread:
                if not self.finished:
                    self._dispatch.cancel()
                self._thread.join()
                self.serve()
                self._terminal.end_line()
                if self._crash:
                    with usage_errors():
                        raise self._crash
                self._report_verdict()

    def _report_verdict(self) -> None:
        """As a test of its own, so that a red job shows a failure, and a green one none."""
        if isinstance(summary := self._result, GateResult):
            report = GateReport(summary)
            told = [f"Gate {report.headline}", *report.cautions, *report.facts]
            text = printable("\n".join(told + ([summary.stop.message] if summary.stop else [])))
            outcome: Literal["passed", "failed"] = "failed" if summary.exit_status else "passed"
            properties = [("verdict", summary.verdict)]
            report_test(
                self._config, self._board_name, VERDICT, outcome, text, user_properties=properties
            )
            if self._markdown:
                markdown = gate_markdown(summary, self.job.project.settings.board)
                self._write(self._markdown, markdown)
            if self._page:
                from zicato.report.html.pages import gate_report

                self._write(self._page, gate_report(summary, self.job.contract.board))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._result is None:
            return
        text = files.stamped(self._result.as_json(), indent=2)
        if self._json:
            self._write(self._json, text)
        if descriptor := self._config.option.zicato_json_descriptor:
            with open(descriptor, "wb") as stream:
                stream.write(text.encode())
        is_pytests_own = range(ExitStatus.NO_VERDICT, pytest.ExitCode.NO_TESTS_COLLECTED)
        if session.exitstatus not in is_pytests_own:
            status = self._result.exit_status
            session.exitstatus = int(status or (self._write_failure and ExitStatus.NO_VERDICT) or 0)

    def _write(self, path: Path, text: str) -> None:
        try:
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            error.filename = str(path)
            self._write_failure = self._write_failure or cannot_write(error)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._result:
            terminalreporter.section("zicato")
            lines = result_lines(
                self._result,
                width=self._terminal.width,
                verbose=self._config.get_verbosity() > 0,
                report=self._reports.path,
            )
            self._terminal.write(lines)
            if self._write_failure:
                self._terminal.write([Line(f"Stopped: {self._write_failure}", "bad")])

    def _work(self) -> None:
        try:
            self._result = self.job.run(self._dispatch, self._reports)
        except BaseException as error:
            self._crash = error
        self._dispatch.later(lambda: setattr(self, "finished", True))

    def _handle(self, event: Event) -> None:
        for line in progress_lines(event):
            self._terminal.say(line)
        if type(event) not in _HOOKS:
            return
        hook, argument = _HOOKS[type(event)]
        try:
            getattr(self._config.hook, hook)(**{argument: event})
        except Exception as error:  # reporting must not be able to change or lose a result
            self.warn(f"{hook} raised {describe(error)}")

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            with uncaptured(self._config):
                self._terminal.say(Line(f"warning: {text}", "warning"))
