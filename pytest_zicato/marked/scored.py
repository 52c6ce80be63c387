"""A marked test in evolve or the gate, where its failure is data and fails nothing."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

from pytest_zicato.marked.describing import is_project_file
from pytest_zicato.marked.fixture import HarnessFixture
from pytest_zicato.marked.items import relative
from zicato.running.record import RunRecord
from zicato.text import one_line


class Imported:
    """The project's files that pytest's process has imported, any of which a test may use."""

    def __init__(self, root: Path) -> None:
        self._root, self._modules, self._files = root, 0, list[str]()

    def files(self) -> list[str]:
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
            paths = [str(vars(module).get("__file__")) for module in modules]
            ours = (path for path in paths if path.startswith(f"{self._root}/"))
            self._files = list(filter(is_project_file, (relative(p, self._root) for p in ours)))
        return self._files


def settle(
    harness: HarnessFixture,
    call: pytest.CallInfo[None],
    report: pytest.TestReport,
    errors: list[BaseException],
    imported: Imported,
) -> RunRecord | None:
    """The record, once the test is over. Adds to `errors`, and makes the report fail nothing.

    A fixture's error, or a test that never called the harness, is left as it is.
    """
    if harness.run is None:
        return None
    is_over, record = harness.is_over(call, report), None
    if call.excinfo and not report.passed:
        errors.append(call.excinfo.value)
    elif report.failed:  # by the word of a plugin
        errors.append(AssertionError(report.longreprtext))
    if call.when == "setup" and harness.run.goes_on:
        return harness.finish([]) if is_over else None
    if is_over:
        harness.run.record.grader_imported = imported.files()
        record = harness.finish(errors)
    report.outcome, report.longrepr, call.excinfo = "passed", None, None
    if record and (call.when == "setup" or not record.scored):
        reason = f"{record.status}: {one_line(record.error)}"
        report.outcome, report.longrepr = "skipped", (report.location[0], 0, reason)
    if record and record.printed:
        report.sections.append(("Captured stdout call", record.printed))
    return record
