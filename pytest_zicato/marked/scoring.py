"""Scores a marked test in a job, where a failed test is a measurement and fails nothing."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

from pytest_zicato import _compat
from pytest_zicato.marked.fixture import HarnessFixture
from pytest_zicato.marked.items import imported_files, is_project_file, relative
from zicato._util.text import one_line
from zicato.running.graders.reads import ReadRecorder
from zicato.running.record import RunRecord


class UsedFiles:
    """Tracks the project's files that this process imports or reads, since tests may use them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._reads = ReadRecorder(root, is_recording=False)
        self._module_count = 0
        self._imported: list[str] = []

    def begin_test(self) -> None:
        """Start to track reads, before a marked test's fixtures are set up."""
        self._reads.is_recording = True

    def add_to(self, record: RunRecord) -> None:
        """Store on a record the files that have been imported and read."""
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            inside = (path for path in imported_files() if path.startswith(f"{self._root}/"))
            names = (relative(path, self._root) for path in inside)
            self._imported = list(filter(is_project_file, names))
        record.grader_imported = self._imported
        record.grader_read = self._reads.files()

    def end_test(self, *, was_recorded: bool) -> None:
        """Stop tracking reads, and forget them if a scored run has recorded them.

        Otherwise they are kept for the next run, since a fixture of wide scope reads only once.
        """
        self._reads.is_recording = False
        if was_recorded:
            self._reads.forget()


def score_test(
    harness: HarnessFixture,
    call: pytest.CallInfo[None],
    report: pytest.TestReport,
    errors: list[BaseException],
    used_files: UsedFiles,
) -> RunRecord | None:
    """Add a report's failure to `errors`, and return the run's record if the test is over.

    The report is changed so that it fails nothing. It is left as it is if the test never called
    the harness, or if a fixture raised an error that is not a miss.
    """
    if harness.run is None:
        return None
    is_final = harness.is_final_report(call, report)
    if call.excinfo and not report.passed:
        errors.append(call.excinfo.value)
    elif report.failed:  # A plugin has failed it without an exception.
        errors.append(AssertionError(report.longreprtext))
    is_miss = bool(errors) and harness.are_misses(errors)
    if call.when == "setup" and harness.run.can_continue and not is_miss:
        return harness.finish([]) if is_final else None
    report.outcome = "passed"
    report.longrepr = None
    _compat.forget_exception(call)
    if not is_final:
        return None
    used_files.add_to(harness.run.record)
    record = harness.finish(errors)
    if record and (call.when == "setup" or not record.scored):
        reason = f"{record.status}: {one_line(record.error) or 'a fixture found a miss'}"
        report.outcome = "skipped"
        report.longrepr = (report.location[0], 0, reason)
    if record and record.printed:
        report.sections.append(("Captured stdout call", record.printed))
    return record
