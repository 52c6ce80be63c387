"""Which of a board's entries the command line asks a job for."""

from __future__ import annotations

import glob
import os
import shlex
from pathlib import Path

import pytest

from zicato.contract.board import Board, MarkedTest
from zicato.contract.settings import Project
from zicato.errors import ConfigError


def path_of(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def select_entries(config: pytest.Config, project: Project, board: Board) -> None:
    """An argument selects if it holds entries. Any other folder only says where the project is."""
    tests = {project.root / entry.path for entry in board.entries if isinstance(entry, MarkedTest)}
    files = [project.board, *sorted(tests)] if board.lines else sorted(tests)
    chosen = []
    for argument in config.args if config.args_source == config.ArgsSource.ARGS else ():
        name, path = "".join(argument.partition("::")[1:]), path_of(config, argument).resolve()
        chosen += [f"{file}{name}" for file in files if file.resolve().is_relative_to(path)]
    config.args = list(dict.fromkeys(chosen or map(str, files)))
    # Such as -m "not zicato": it keeps a bare pytest cheap, and is not meant for a job.
    standing = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    if config.option.markexpr in (word.removeprefix("-m").removeprefix("=") for word in standing):
        config.option.markexpr = ""


def require_entries_in_files(config: pytest.Config, project: Project) -> None:
    """Or naming one file by mistake would pay for the whole board."""
    held = {(project.root / test.path).resolve() for test in project.tests}
    for argument in config.option.file_or_dir:
        if (path := path_of(config, argument)).suffix == ".py" and path.resolve() not in held:
            raise ConfigError(
                f"{argument} has no test that is on the board. See `zicato board list`.",
                *project.tests_left_out,
            )


def usual_paths(config: pytest.Config, project: Path) -> list[Path]:
    """Where in the project a bare `pytest` looks, when it is started in the rootdir."""
    root = config.rootpath
    patterns = config.getini("testpaths")
    found = [root / p for name in patterns for p in glob.glob(name, root_dir=root, recursive=True)]
    return sorted(path for path in found if path.is_relative_to(project)) or [project]
