"""Writes a job's result to the files that flags name, and reports a gate's verdict as a test."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from pytest_zicato.execution.reports import report_test
from zicato.engine.job import Job
from zicato.engine.results import Result
from zicato.errors import ConfigError, cannot_write
from zicato.jobs.gate.result import GateResult
from zicato.report.gate import GateReport
from zicato.report.markdown import gate_markdown
from zicato.report.terminal.text import printable
from zicato.workspace import files

_VERDICT_TEST = "gate[verdict]"


class Outputs:
    """Handles `--zicato-json`, `--zicato-markdown` and `--zicato-report`."""

    def __init__(self, config: pytest.Config, job: Job[Result]) -> None:
        """Check and clear the files. Raises `ConfigError`."""
        self.write_failure = ""
        """Why the first file that could not be written failed, if any did."""
        self._config = config
        self._job = job
        self._json = _clear_output(config, "json")
        self._markdown = _clear_output(config, "markdown")
        self._html = _clear_output(config, "report")

    def report_gate(self, result: GateResult) -> None:
        """Write the gate's reports, and log its verdict as a test.

        That way a failed gate shows one failed test in CI, and a passed gate shows none.
        """
        project = self._job.project
        report = GateReport(result)
        lines = [f"Gate {report.headline}", *report.cautions, *report.facts]
        if result.stop:
            lines.append(result.stop.message)
        report_test(
            self._config,
            os.path.relpath(project.board, self._config.rootpath),
            _VERDICT_TEST,
            "failed" if result.exit_status else "passed",
            printable("\n".join(lines)),
            user_properties=[("verdict", result.verdict)],
        )
        if self._markdown:
            self._write(self._markdown, gate_markdown(result, project.settings.board))
        if self._html:
            from zicato.report.html.pages import gate_report

            self._write(self._html, gate_report(result, self._job.contract.board))

    def write_json(self, result: Result) -> None:
        """Write the result for `--zicato-json`, and for the `--json` of the `zicato` command."""
        data = result.as_json()
        data["stopped"] = data["stopped"] or self.write_failure or None
        text = files.versioned_json(data, indent=2)
        if self._json:
            self._write(self._json, text)
        if descriptor := self._config.option.zicato_json_descriptor:
            with open(descriptor, "wb") as stream:
                stream.write(text.encode())

    def _write(self, path: Path, text: str) -> None:
        try:
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            error.filename = str(path)
            self.write_failure = self.write_failure or cannot_write(error)


def _clear_output(config: pytest.Config, name: str) -> Path | None:
    """Return the path of `--zicato-NAME`, once it is known to be writable and holds nothing.

    This is done before the job, so that an old result cannot be mistaken for the new one, and a
    bad path wastes no runs.
    """
    given = config.getoption(f"zicato_{name}")
    if given is None:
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
