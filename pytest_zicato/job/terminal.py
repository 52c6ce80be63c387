"""Shows a job's progress and summary on pytest's terminal."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from pytest_zicato import _compat
from pytest_zicato.execution.job_items import OUTCOME
from zicato._util.text import count
from zicato.engine.events import Event, SpendChanged
from zicato.report.money import dollars
from zicato.report.terminal.text import Line, printable

_SHOWN_AS = {
    "missed": ("missed", "m"),
    "crashed": ("crashed", "c"),
    "import_failed": ("crashed", "c"),
    "timeout": ("timed out", "t"),
    "outage": ("outage", "o"),
    "ungraded": ("ungraded", "g"),
}
"""The word and letter for each outcome. A job is there to find these, so they fail no test."""
_COLOURS = {"good": "green", "warning": "yellow", "bad": "red"}
_WIDTH_WITHOUT_TERMINAL = 80


class Terminal:
    """Writes a job's lines between pytest's progress letters. This is a pytest plugin.

    Each line of letters ends with the runs and the dollars so far, in place of a percentage.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._letters_on_line = 0
        self._runs = 0
        self._spend = ""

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
        if shown := _SHOWN_AS.get(getattr(report, OUTCOME, "")):
            word, letter = shown
            return word, letter, (word.upper(), {"yellow": True})
        return None

    def pytest_runtest_logfinish(self) -> None:
        self._letters_on_line += 1
        self._runs += 1
        if self._letters_on_line >= self.width - len(" [99,999 runs, $0.000042]"):
            self.end_line()

    def note(self, event: Event) -> None:
        """Keep what the job has spent, if the event says so."""
        if isinstance(event, SpendChanged):
            self._spend = "" if event.usd is None else f", {dollars(event.usd)}"

    def end_line(self) -> None:
        """End the current line of progress letters, if there is one."""
        verbose = self._config.get_verbosity(pytest.Config.VERBOSITY_TEST_CASES) > 0
        if self._reporter and self._letters_on_line and not verbose:
            self._reporter.write(
                f" [{count(self._runs, 'run')}{self._spend}]\n", flush=True, cyan=True
            )
        self._letters_on_line = 0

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
            markup = {_COLOURS[tone]: True} if tone in _COLOURS else {}
            reporter.write_line(printable(text), **markup)
        reporter.flush()
