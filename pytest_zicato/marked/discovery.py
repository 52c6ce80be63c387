"""Finding a project's marked tests, in a pytest process of its own.

The contract is needed before anything is collected, and xdist's controller collects nothing.
"""

from __future__ import annotations

import glob
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_zicato.marked.describing import Describer, is_project_file
from pytest_zicato.marked.items import is_marked, place, relative
from zicato.contract.board import MarkedTest
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.mutation.snapshot import files_with_marker
from zicato.text import last_line, shorten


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
            cause = shorten(done.stderr.strip() or done.stdout.strip(), 2_000)
            raise ConfigError(f"pytest could not collect the marked tests:\n{cause}")
        found = json.loads(result.read_bytes())
    if found["problems"]:
        raise ConfigError(*found["problems"])
    return replace(project, tests=list(map(MarkedTest.model_validate, found["tests"])))


class Finder:
    """The plugin of that process. No selection applies, since the board is all of them."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        self._result, self._root = Path(config.option.zicato_find), project.root
        self._items: list[pytest.Item] = []
        self._problems: list[str] = []
        self._collecting: Path | None = None
        self._read: dict[Path, set[str]] = defaultdict(set)
        # Costly tests are often kept out of `testpaths`, so those are found as well.
        self._named = [project.root / name for name in files_with_marker(project)]
        patterns = config.getini("testpaths") or ["."]
        self._usual = [
            config.rootpath / path
            for name in patterns
            for path in glob.glob(name, root_dir=config.rootpath, recursive=True)
        ]
        config.args = [str(project.root)]
        vars(config.option).update(lf=False, stepwise=False, maxfail=0, xmlpath=None, usepdb=False)
        sys.addaudithook(self._note_reading)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        path, settings = collection_path, collection_path / PYPROJECT
        if not path.is_relative_to(self._root) or path == self._root:
            return None
        is_another_project = settings.is_file() and b"tool.zicato" in settings.read_bytes()
        leads_to_one = any(other.is_relative_to(path) for other in (*self._named, *self._usual))
        is_wanted = leads_to_one or any(map(path.is_relative_to, self._usual))
        return True if is_another_project or not is_wanted else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        self._collecting = collector.path if collector.path.is_file() else None
        report = yield
        self._collecting = None
        # Its tests would silently leave the board. An unrelated file's trouble is not ours.
        if not report.passed and any(name.is_relative_to(collector.path) for name in self._named):
            skipped = isinstance(report.longrepr, tuple) and report.longrepr[2]
            cause = skipped or last_line(report.longreprtext).removeprefix("E").strip()
            name = relative(collector.path, self._root)
            self._problems.append(f"{name}: its marked tests cannot be collected: {cause}")
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collection_finish(self) -> None:
        """By now `conftest.py` has added its markers too."""
        marked = [item for item in self._items if is_marked(item)]
        describer, tests = Describer(self._root, self._unmarked()), dict[str, Any]()
        for item in marked:
            try:
                _require_harness(item, self._root)
                test = describer.entry(item, self._read[item.path])
                tests[test.id] = test.model_dump()
            except ConfigError as error:
                self._problems += error.problems
        found = {"tests": list(tests.values()), "problems": list(dict.fromkeys(self._problems))}
        self._result.write_text(json.dumps(found))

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

    def _note_reading(self, event: str, arguments: tuple[Any, ...]) -> None:
        """So that the CI gate can name a changed file of cases."""
        if event == "open" and self._collecting and isinstance(arguments[0], str | os.PathLike):
            name = relative(os.fspath(arguments[0]), self._root)
            if is_project_file(name) and not name.endswith(".py") and "__pycache__" not in name:
                self._read[self._collecting].add(name)


def _require_harness(item: pytest.Function, root: Path) -> None:
    if "harness" not in item.fixturenames:
        raise ConfigError(
            f"{place(item, root)} is marked zicato, but does not use the harness fixture, and so "
            "would never test a challenger. Take `harness` as an argument, and call it."
        )
