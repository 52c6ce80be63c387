"""Writes a job's result to the files that flags name, and reports its verdict as a test."""

from __future__ import annotations

import json
import os
from pathlib import Path

import pytest

from pytest_zicato.execution.reports import report_test
from zicato._util.text import printable
from zicato.engine.events import Event, RunFinished
from zicato.engine.job import Job
from zicato.engine.results import Result
from zicato.errors import ConfigError, cannot_write
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.gate.result import GateResult
from zicato.report import formats
from zicato.report.eval import EvalReport
from zicato.report.gate import GateReport
from zicato.workspace import files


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
        self._finished_runs: list[RunFinished] = []

    def note(self, event: Event) -> None:
        """Keep each finished run, if the Python API has asked for them."""
        if self._config.option.zicato_export and isinstance(event, RunFinished):
            self._finished_runs.append(event)

    def write_reports(self, result: Result) -> None:
        """Write the Markdown and the HTML that flags ask for."""
        if self._markdown:
            self._write(self._markdown, formats.markdown(result, self._job.project))
        if self._html:
            self._write(self._html, formats.html(result, self._job.contract.board))

    def report_verdict(self, result: Result) -> None:
        """Log a result that can fail as a test, so that CI shows one failed test if it does."""
        properties = []
        if isinstance(result, GateResult):
            name = "gate[verdict]"
            report = GateReport(result)
            lines = [f"Gate {report.headline}", *result.cautions, *report.facts]
            properties.append(("verdict", result.verdict))
        elif isinstance(result, EvalResult) and result.fail_under is not None:
            name = "eval[verdict]"
            lines = [EvalReport(result).minimum_missed, EvalReport(result).headline]
        else:
            return
        if result.stop:
            lines.append(result.stop.message)
        report_test(
            self._config,
            os.path.relpath(self._job.project.board, self._config.rootpath),
            name,
            "failed" if result.exit_status else "passed",
            printable("\n".join(filter(None, lines))),
            user_properties=properties,
        )

    def write_json(self, result: Result) -> None:
        """Write the result for `--zicato-json`, the `zicato` command's `--json`, and the API."""
        data = result.as_json()
        data["stopped"] = data["stopped"] or self.write_failure or None
        text = files.versioned_json(data, indent=2)
        if self._json:
            self._write(self._json, text)
        if descriptor := self._config.option.zicato_json_descriptor:
            with open(descriptor, "wb") as stream:
                stream.write(text.encode())
        if path := self._config.option.zicato_export:
            from zicato.report.export import export

            exported = export(result, self._job.contract.board, self._finished_runs)
            self._write(Path(path), json.dumps({"data": json.loads(text), **exported}))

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
