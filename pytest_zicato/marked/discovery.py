"""Finds a project's marked tests, by collecting them in a separate pytest process.

The session's own collection cannot do this: the contract is needed before anything is collected,
and xdist's controller collects nothing.
"""

from __future__ import annotations

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.selection import default_test_paths
from pytest_zicato.marked.describing import Describer
from pytest_zicato.marked.items import imported_files, is_marked, location_of, relative
from zicato._util.text import last_line
from zicato.contract.board import MarkedTest
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.running.graders.reads import ReadRecorder
from zicato.source.snapshot import files_with_marker

logger = logging.getLogger(__name__)

_DEFINES_A_TEST = re.compile(rb"^ *(async )?def test", re.MULTILINE)


def with_marked_tests(config: pytest.Config, project: Project) -> Project:
    """Return the project with its marked tests. Raises `ConfigError`.

    They are collected under this session's arguments, since an option may decide their parameters.
    """
    if not files_with_marker(project):
        return project
    params = config.invocation_params
    with tempfile.TemporaryDirectory(prefix="zicato-") as folder:
        result = Path(folder, "tests.json")
        # No test runs, and rewriting the assertions of every module would only take time.
        flags = ["--collect-only", "--assert=plain", f"--zicato-find={result}"]
        logger.debug("starting pytest to collect the marked tests")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *flags, *params.args],
            cwd=params.dir,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if not result.exists():
            output = done.stderr.strip() or done.stdout.strip()
            cause = last_line(output)
            raise ConfigError(
                f"pytest could not collect the marked tests: {cause} "
                "Run `pytest --collect-only` for the details."
            )
        found = json.loads(result.read_bytes())
    if found["problems"]:
        raise ConfigError(*found["problems"])
    tests = list(map(MarkedTest.model_validate, found["tests"]))
    return replace(project, tests=tests, tests_left_out=found["left_out"])


class MarkedTestFinder:
    """Collects every marked test, and writes their entries to the file of `--zicato-find`.

    This is the plugin of the separate process. It ignores any selection, since all marked tests
    are on the board. Create it before any `conftest.py` is loaded, since one may read test cases.
    """

    def __init__(self, config: pytest.Config, project: Project) -> None:
        self._root = project.root
        self._items: list[pytest.Item] = []
        self._problems: list[str] = []
        # Expensive tests are often kept out of `testpaths`, so we look at these files as well.
        self._marker_files = [project.root / name for name in files_with_marker(project)]
        self._test_paths = default_test_paths(config, project.root)
        self._reads = ReadRecorder(project.root)
        self._data_files: dict[Path | None, set[str]] = defaultdict(set)
        """What was read while each test file was collected. None stands for all test files."""

    def pytest_configure(self, config: pytest.Config) -> None:
        _compat.collect_only_from(config, [str(self._root)])
        _compat.clear_session_options(config)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Skip nested projects, and what is neither in the test paths nor mentions the marker."""
        path = collection_path
        if not path.is_relative_to(self._root) or path == self._root:
            return None
        wanted = (*self._marker_files, *self._test_paths)
        holds_a_wanted_path = any(other.is_relative_to(path) for other in wanted)
        is_wanted = holds_a_wanted_path or any(map(path.is_relative_to, self._test_paths))
        return True if not is_wanted or self._is_another_project(path) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Record the data files that a collector reads, and its failure if that matters."""
        self._record_reads(None)
        report = yield
        self._record_reads(collector.path if collector.path.is_file() else None)
        # Its marked tests would silently leave the board. Errors in other files do not matter.
        if not report.passed and self._may_hold_marked_tests(collector.path):
            self._problems.append(_describe_failure(report, collector.path, self._root))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Write the result. By now each `conftest.py` has added its own markers."""
        self._record_reads(None)
        describer = Describer(self._root, self._unmarked_names())
        tests: dict[str, Any] = {}
        for item in filter(is_marked, self._items):
            try:
                _require_harness(item, self._root)
                test = describer.entry(item, self._data_files[item.path] | self._data_files[None])
                tests[test.id] = test.model_dump()
            except ConfigError as error:
                self._problems += error.problems
        found = {
            "tests": list(tests.values()),
            "problems": list(dict.fromkeys(self._problems)),
            "left_out": self._warnings_of_uncollected_files(),
        }
        Path(session.config.option.zicato_find).write_text(json.dumps(found))

    def _record_reads(self, test_file: Path | None) -> None:
        self._data_files[test_file].update(self._reads.files())
        self._reads.forget()

    def _unmarked_names(self) -> dict[Path, set[str]]:
        """Return the names of the test functions and classes that have no marked test, by file."""
        marked: dict[Path, set[str]] = defaultdict(set)
        unmarked: dict[Path, set[str]] = defaultdict(set)
        for item in self._items:
            if isinstance(item, pytest.Function):
                classes = item.cls.__mro__ if item.cls else ()
                names = marked if is_marked(item) else unmarked
                names[item.path] |= {item.originalname, *(kind.__name__ for kind in classes)}
        return {path: names - marked[path] for path, names in unmarked.items()}

    def _may_hold_marked_tests(self, path: Path) -> bool:
        """Return whether a path mentions the marker, takes `harness`, or imports a marker file.

        A test can get its marker from a base class, an alias or a `conftest.py`.
        """
        if any(file.is_relative_to(path) for file in self._marker_files):
            return True
        modules = "|".join(re.escape(file.stem) for file in self._marker_files)
        signs = rf"[(,]\s*harness\s*[,):]|^(from|import) .*\b({modules})\b"
        return path.is_file() and bool(re.search(signs.encode(), path.read_bytes(), re.MULTILINE))

    def _warnings_of_uncollected_files(self) -> list[str]:
        """Return a warning for each file with marked tests that pytest never imported."""
        imported = set(map(os.path.realpath, imported_files()))
        return [
            f"{relative(path, self._root)}: its marked tests are not on the board, since pytest "
            "does not collect it. Name it like a test file, and check that no setting ignores it."
            for path in self._marker_files
            if os.path.realpath(path) not in imported
            and _DEFINES_A_TEST.search(path.read_bytes())
            and not any(map(self._is_another_project, path.parents))
        ]

    def _is_another_project(self, folder: Path) -> bool:
        settings = folder / PYPROJECT
        is_inside = self._root in folder.parents
        return is_inside and settings.is_file() and b"tool.zicato" in settings.read_bytes()


def _describe_failure(report: pytest.CollectReport, path: Path, root: Path) -> str:
    """Return `file:line: cause` for a file that was skipped or failed during collection."""
    if isinstance(report.longrepr, tuple):  # It was skipped.
        file, line, cause = report.longrepr
        text = f"{file}:{line}\n{cause}"
    else:
        text = report.longreprtext
        cause = last_line(text).removeprefix("E").strip()
    # pytest keeps only the text of a traceback. A syntax error gives its line in Python's form.
    lines = re.findall(rf'\b{re.escape(path.name)}(?::|", line )(\d+)', text)
    where = ":".join([relative(path, root), *lines[-1:]])
    return f"{where}: its marked tests cannot be collected: {cause}"


def _require_harness(item: pytest.Function, root: Path) -> None:
    """Raise `ConfigError` unless a test uses our `harness` fixture, directly or through its own."""
    if "harness" not in item.fixturenames:
        raise ConfigError(
            f"{location_of(item, root)} is marked zicato, but does not use the harness fixture, "
            "and so would never test a challenger. Take `harness` as an argument, and call it."
        )
    # A fixture that takes `harness` as an argument only wraps the one before it.
    fixtures = _compat.fixtures_named("harness", item)
    originals = [fixture for fixture in fixtures if "harness" not in fixture.requested]
    if originals and originals[-1].function.__module__ != "pytest_zicato.plugin":
        raise ConfigError(
            f"{location_of(item, root)} gets a fixture of yours that is also named harness, and so "
            "would never test a challenger. Rename it, or have it take `harness` as an argument."
        )
