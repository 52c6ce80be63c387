"""A marked test in evolve or the gate, where its failure is data and fails nothing."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

from pytest_zicato.marked.describing import is_project_file
from pytest_zicato.marked.fixture import HarnessFixture
from pytest_zicato.marked.items import relative
from zicato._util.text import one_line
from zicato.running.graders.reads import Reads
from zicato.running.record import RunRecord


class Used:
    """The project's files that pytest's process has imported or read, which a test may rely on."""

    def __init__(self, root: Path) -> None:
        self._root, self._modules, self._files = root, 0, list[str]()
        self.reads = Reads(root, listens=False)

    def note_on(self, record: RunRecord) -> None:
        record.grader_imported, record.grader_read = self._imported(), self.reads.files()

    def end_test(self, told: bool) -> None:
        """A wide fixture reads only once, so its files stay until a scored run has told them."""
        self.reads.listens = False
        if told:
            self.reads.forget()

    def _imported(self) -> list[str]:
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
    used: Used,
) -> RunRecord | None:
    """The record, once the test is over. Adds to `errors`, and makes the report fail nothing.

    A fixture's error that is no miss, or a test that never called the harness, is left as it is.
    """
    if harness.run is None:
        return None
    is_over, record = harness.is_over(call, report), None
    if call.excinfo and not report.passed:
        errors.append(call.excinfo.value)
    elif report.failed:  # by the word of a plugin
        errors.append(AssertionError(report.longreprtext))
    is_a_miss = bool(errors) and harness.are_misses(errors)
    if call.when == "setup" and harness.run.goes_on and not is_a_miss:
        return harness.finish([]) if is_over else None
    if is_over:
        used.note_on(harness.run.record)
        record = harness.finish(errors)
    report.outcome, report.longrepr, call.excinfo = "passed", None, None
    if record and (call.when == "setup" or not record.scored):
        reason = f"{record.status}: {one_line(record.error) or 'a fixture found a miss'}"
        report.outcome, report.longrepr = "skipped", (report.location[0], 0, reason)
    if record and record.printed:
        report.sections.append(("Captured stdout call", record.printed))
    return record
