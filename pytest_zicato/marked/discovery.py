"""Finding a project's marked tests, in a pytest process of its own.

The contract is needed before anything is collected, and xdist's controller collects nothing.
"""

from __future__ import annotations

import json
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

from pytest_zicato.board.selection import usual_paths
from pytest_zicato.marked.describing import Describer, fixtures_named
from pytest_zicato.marked.items import is_marked, place, relative
from zicato._util.text import last_line, one_line
from zicato.contract.board import MarkedTest
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.running.graders.reads import Reads
from zicato.source.snapshot import files_with_marker

_DEFINES_A_TEST = re.compile(rb"^ *(async )?def test", re.MULTILINE)


def with_marked_tests(config: pytest.Config, project: Project) -> Project:
    """Under this invocation's arguments, since an option may decide a test's parameters."""
    if not files_with_marker(project):
        return project
    given = config.invocation_params
    with tempfile.TemporaryDirectory(prefix="zicato-") as folder:
        result = Path(folder, "tests.json")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", "--co", f"--zicato-find={result}", *given.args],
            cwd=given.dir,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if not result.exists():
            cause = one_line(last_line(done.stderr.strip() or done.stdout.strip()), 500)
            raise ConfigError(
                f"pytest could not collect the marked tests: {cause} "
                "`pytest --collect-only` tells more."
            )
        found = json.loads(result.read_bytes())
    if found["problems"]:
        raise ConfigError(*found["problems"])
    tests = list(map(MarkedTest.model_validate, found["tests"]))
    return replace(project, tests=tests, tests_left_out=found["left_out"])


class Finder:
    """The plugin of that process. No selection applies, since the board is all of them."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        """Before any `conftest.py` is loaded, since that may read the cases."""
        self._root = project.root
        self._items: list[pytest.Item] = []
        self._problems: list[str] = []
        # Costly tests are often kept out of `testpaths`, so those are found as well.
        self._named = [project.root / name for name in files_with_marker(project)]
        self._usual = usual_paths(config, project.root)
        self._reads, self._read = Reads(project.root), defaultdict[Path | None, set[str]](set)

    def pytest_configure(self, config: pytest.Config) -> None:
        self._result = Path(config.option.zicato_find)
        config.args = [str(self._root)]
        vars(config.option).update(lf=False, stepwise=False, maxfail=0, xmlpath=None, usepdb=False)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        path = collection_path
        if not path.is_relative_to(self._root) or path == self._root:
            return None
        leads_to_one = any(other.is_relative_to(path) for other in (*self._named, *self._usual))
        is_wanted = leads_to_one or any(map(path.is_relative_to, self._usual))
        return True if not is_wanted or self._is_another_project(path) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        self._note_reads(None)
        report = yield
        self._note_reads(collector.path if collector.path.is_file() else None)
        # Its tests would silently leave the board. An unrelated file's trouble is not ours.
        if not report.passed and self._may_hold_marked_tests(collector.path):
            self._problems.append(_uncollected(report, collector.path, self._root))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collection_finish(self) -> None:
        """By now `conftest.py` has added its markers too."""
        self._note_reads(None)
        marked = [item for item in self._items if is_marked(item)]
        describer, tests = Describer(self._root, self._unmarked()), dict[str, Any]()
        for item in marked:
            try:
                _require_harness(item, self._root)
                test = describer.entry(item, self._read[item.path] | self._read[None])
                tests[test.id] = test.model_dump()
            except ConfigError as error:
                self._problems += error.problems
        found = {"tests": list(tests.values()), "problems": list(dict.fromkeys(self._problems))}
        self._result.write_text(json.dumps(found | {"left_out": self._left_out()}))

    def _note_reads(self, file: Path | None) -> None:
        """None for what was read on behalf of all files."""
        self._read[file].update(self._reads.files())
        self._reads.forget()

    def _unmarked(self) -> dict[Path, set[str]]:
        """By file, the names of the functions and classes that have no marked test."""
        names: dict[bool, dict[Path, set[str]]] = {True: defaultdict(set), False: defaultdict(set)}
        for item in self._items:
            if isinstance(item, pytest.Function):
                classes = item.cls.__mro__ if item.cls else ()
                names[is_marked(item)][item.path] |= {
                    item.originalname,
                    *(kind.__name__ for kind in classes),
                }
        return {path: found - names[True][path] for path, found in names[False].items()}

    def _may_hold_marked_tests(self, path: Path) -> bool:
        """It may have its marker from a base class, an alias or a `conftest.py`."""
        if any(name.is_relative_to(path) for name in self._named):
            return True
        modules = "|".join(re.escape(name.stem) for name in self._named)
        signs = rf"[(,]\s*harness\s*[,):]|^(from|import) .*\b({modules})\b"
        return path.is_file() and bool(re.search(signs.encode(), path.read_bytes(), re.MULTILINE))

    def _left_out(self) -> list[str]:
        modules = (module for module in list(sys.modules.values()) if type(module) is type(sys))
        imported = {os.path.realpath(str(vars(module).get("__file__"))) for module in modules}
        return [
            f"{relative(path, self._root)}: its marked tests are not on the board, since pytest "
            "does not collect it. Name it like a test file, and have no setting ignore it."
            for path in self._named
            if os.path.realpath(path) not in imported
            and _DEFINES_A_TEST.search(path.read_bytes())
            and not any(map(self._is_another_project, path.parents))
        ]

    def _is_another_project(self, folder: Path) -> bool:
        settings, is_inside = folder / PYPROJECT, self._root in folder.parents
        return is_inside and settings.is_file() and b"tool.zicato" in settings.read_bytes()


def _uncollected(report: pytest.CollectReport, path: Path, root: Path) -> str:
    skipped = isinstance(report.longrepr, tuple) and report.longrepr
    text = "{}:{}\n{}".format(*skipped) if skipped else report.longreprtext
    cause = skipped[2] if skipped else last_line(text).removeprefix("E").strip()
    # pytest keeps only the text of a traceback. A syntax error names its place in Python's form.
    lines = re.findall(rf'\b{re.escape(path.name)}(?::|", line )(\d+)', text)
    where = ":".join([relative(path, root), *lines[-1:]])
    return f"{where}: its marked tests cannot be collected: {cause}"


def _require_harness(item: pytest.Function, root: Path) -> None:
    if "harness" not in item.fixturenames:
        raise ConfigError(
            f"{place(item, root)} is marked zicato, but does not use the harness fixture, and so "
            "would never test a challenger. Take `harness` as an argument, and call it."
        )
    makers = [each for each in fixtures_named("harness", item) if "harness" not in each.argnames]
    if makers and makers[-1].func.__module__ != "pytest_zicato.plugin":
        raise ConfigError(
            f"{place(item, root)} gets a fixture of yours that is also named harness, and so would "
            "never test a challenger. Rename it, or have it take `harness` as an argument."
        )
