"""Which of a board's entries the command line asks a job for."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from zicato.contract.board import Board, MarkedTest
from zicato.contract.settings import Project


def path_of(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def select_entries(config: pytest.Config, project: Project, board: Board) -> None:
    """An argument selects if it holds entries. Any other only says where the project is."""
    tests = {project.root / entry.path for entry in board.entries if isinstance(entry, MarkedTest)}
    files = [project.board, *sorted(tests)] if board.lines else sorted(tests)
    chosen = []
    for argument in config.args if config.args_source == config.ArgsSource.ARGS else ():
        name, path = "".join(argument.partition("::")[1:]), path_of(config, argument).resolve()
        chosen += [f"{file}{name}" for file in files if file.resolve().is_relative_to(path)]
    config.args = list(dict.fromkeys(chosen or map(str, files)))
    # Such as -m "not zicato": it keeps a bare pytest cheap, and is not meant for a job.
    if (expression := config.option.markexpr) and any(
        word.removeprefix("-m").removeprefix("=") == expression for word in config.getini("addopts")
    ):
        config.option.markexpr = ""
