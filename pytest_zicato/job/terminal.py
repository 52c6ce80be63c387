"""Shows a job's progress and summary on pytest's terminal."""

from __future__ import annotations

import os
from collections.abc import Iterable

import pytest

from pytest_zicato import _compat
from pytest_zicato.execution.job_items import OUTCOME
from zicato._util import clock
from zicato._util.text import printable
from zicato.engine.events import Event
from zicato.report.terminal.status import JobStatus
from zicato.report.terminal.text import COLOURS, Line

_SHOWN_AS = {
    "missed": "missed",
    "crashed": "crashed",
    "import_failed": "crashed",
    "timeout": "timed out",
    "outage": "outage",
    "ungraded": "ungraded",
}
"""The word for each outcome. A job is there to find these, so they fail no test."""
_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BETWEEN_LOG_LINES = 30
_ERASE_LINE = "\r\x1b[K"
_WIDTH_WITHOUT_TERMINAL = 80


class Terminal:
    """Writes a job's lines, and its status in place of pytest's dots. This is a pytest plugin.

    On a terminal, the status is one line that is redrawn. In a log, it is a line now and then.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._status = JobStatus()
        self._shown_at = clock.now()
        self._is_drawn = False

    @property
    def _reporter(self) -> pytest.TerminalReporter | None:
        return _compat.terminal_reporter(self._config)

    @property
    def width(self) -> int:
        return _compat.terminal_width(self._config) if self._reporter else _WIDTH_WITHOUT_TERMINAL

    def pytest_sessionstart(self) -> None:
        if self._reporter:
            _compat.hide_file_names(self._reporter)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, object] | None:
        if word := _SHOWN_AS.get(getattr(report, OUTCOME, "")):
            return word, "", (word.upper(), {"yellow": True})
        return ("passed", "", "PASSED") if report.when == "call" and report.passed else None

    def note(self, event: Event) -> None:
        """Show the job's status, unless it was shown a moment ago or every run has its own line."""
        self._status.note(event)
        reporter = self._reporter
        is_verbose = self._config.get_verbosity(pytest.Config.VERBOSITY_TEST_CASES) > 0
        if reporter is None or is_verbose or not self._status.runs:
            return
        is_terminal = bool(reporter.isatty) and os.environ.get("TERM") != "dumb"
        pause = _SECONDS_BETWEEN_REDRAWS if is_terminal else _SECONDS_BETWEEN_LOG_LINES
        if clock.now() - self._shown_at < pause:
            return
        self._shown_at = clock.now()
        text = printable(self._status.line())
        if is_terminal:
            _compat.write_unrecorded(reporter, _ERASE_LINE + text[: self.width - 1])
            self._is_drawn = True
        else:
            self.write([Line(text)])

    def end_line(self) -> None:
        """Erase the status line, if it is on the screen."""
        if self._reporter and self._is_drawn:
            _compat.write_unrecorded(self._reporter, _ERASE_LINE)
        self._is_drawn = False

    def say(self, line: Line) -> None:
        """Write a line of progress. Under `-q`, plain lines are left out."""
        if line.tone != "plain" or self._config.get_verbosity() >= 0:
            self.write([line])

    def write(self, lines: Iterable[Line]) -> None:
        """Write lines in their colours, whatever the verbosity."""
        reporter = self._reporter
        if reporter is None:
            return
        self.end_line()
        _compat.end_progress_line(reporter)
        for text, tone in lines:
            markup = {COLOURS[tone]: True} if tone in COLOURS else {}
            reporter.write_line(printable(text), **markup)
        reporter.flush()
