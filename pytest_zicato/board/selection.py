"""Works out which entries the command line selects for a job."""

from __future__ import annotations

import glob
import os
import shlex
from pathlib import Path

import pytest

from pytest_zicato import _compat
from pytest_zicato.options import path_of
from zicato.contract.board import Board, MarkedTest
from zicato.contract.settings import Project
from zicato.errors import ConfigError


def select_entries(config: pytest.Config, project: Project, board: Board) -> None:
    """Make pytest collect only the files that hold the selected entries.

    A path argument selects the entries under it. If no argument holds any, the arguments only say
    where the project is, and the whole board is collected.
    """
    tests = {project.root / entry.path for entry in board.entries if isinstance(entry, MarkedTest)}
    files = [project.board, *sorted(tests)] if board.lines else sorted(tests)
    chosen = []
    for argument in config.args if _compat.has_path_arguments(config) else ():
        path = path_of(config, argument).resolve()
        _, colons, name = argument.partition("::")
        chosen += [f"{file}{colons}{name}" for file in files if file.resolve().is_relative_to(path)]
    _compat.collect_only_from(config, list(dict.fromkeys(chosen or map(str, files))))
    _drop_default_mark_expression(config)


def _drop_default_mark_expression(config: pytest.Config) -> None:
    """Ignore a `-m` that comes from `addopts` or `PYTEST_ADDOPTS`.

    A default such as `-m "not zicato"` keeps a plain `pytest` cheap, and is not meant for a job.
    """
    defaults = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    if config.getoption("-m") in (word.removeprefix("-m").removeprefix("=") for word in defaults):
        _compat.clear_mark_expression(config)


def require_entries_in_files(config: pytest.Config, project: Project) -> None:
    """Raise `ConfigError` if an argument names a test file that holds no entry.

    Otherwise that mistake would select nothing, and so would pay for the whole board.
    """
    with_entries = {(project.root / test.path).resolve() for test in project.tests}
    for argument in _compat.path_arguments(config.option):
        path = path_of(config, argument)
        if path.suffix == ".py" and path.resolve() not in with_entries:
            raise ConfigError(
                f"{argument} has no test that is on the board. See `zicato board list`.",
                *project.tests_left_out,
            )


def default_test_paths(config: pytest.Config, project: Path) -> list[Path]:
    """Return the paths in the project that a plain `pytest` collects, if started in the rootdir."""
    root = config.rootpath
    found = [
        root / name
        for pattern in config.getini("testpaths")
        for name in glob.glob(pattern, root_dir=root, recursive=True)
    ]
    return sorted(path for path in found if path.is_relative_to(project)) or [project]
