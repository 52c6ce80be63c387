"""A job's progress and summary on pytest's terminal."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from pytest_zicato.execution.job_items import OUTCOME
from zicato._util.text import count
from zicato.report.terminal.text import Line, printable

# A miss or a crash is what a duel is there to find, so it is shown but fails nothing.
_SHOWN_AS = {
    "missed": ("missed", "m"),
    "crashed": ("crashed", "c"),
    "import_failed": ("crashed", "c"),
    "timeout": ("timed out", "t"),
    "outage": ("outage", "o"),
    "ungraded": ("ungraded", "g"),
}
_COLOURS = {"good": "green", "warning": "yellow", "bad": "red"}


class Terminal:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._letters = self._runs = 0

    @property
    def _reporter(self) -> pytest.TerminalReporter | None:
        reporter: pytest.TerminalReporter | None = self._config.pluginmanager.getplugin(
            "terminalreporter"
        )
        return reporter

    @property
    def width(self) -> int:
        return self._config.get_terminal_writer().fullwidth if self._reporter else 80

    def pytest_sessionstart(self) -> None:
        if self._reporter:
            self._reporter.showfspath = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, object] | None:
        if shown := _SHOWN_AS.get(getattr(report, OUTCOME, "")):
            return *shown, (shown[0].upper(), {"yellow": True})
        return None

    def pytest_runtest_logfinish(self) -> None:
        self._letters, self._runs = self._letters + 1, self._runs + 1
        if self._letters >= self.width - len(" [99,999 runs]"):
            self.end_line()

    def end_line(self) -> None:
        verbose = self._config.get_verbosity(pytest.Config.VERBOSITY_TEST_CASES) > 0
        if self._reporter and self._letters and not verbose:
            self._reporter.write(f" [{count(self._runs, 'run')}]\n", flush=True, cyan=True)
        self._letters = 0

    def say(self, line: Line) -> None:
        if line.tone != "plain" or self._config.get_verbosity() >= 0:
            self.write([line])

    def write(self, lines: Iterable[Line]) -> None:
        if self._reporter is None:
            return
        self.end_line()
        writer = self._config.get_terminal_writer()
        if writer.width_of_current_line and not self._reporter.currentfspath:
            writer.line()
        for text, tone in lines:
            self._reporter.write_line(
                printable(text), **({_COLOURS[tone]: True} if tone in _COLOURS else {})
            )
        self._reporter.flush()
