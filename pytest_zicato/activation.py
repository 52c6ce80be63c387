"""Reading the command line, and registering the plugins that do the work."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from zicato.contract.settings import Project, find_pyproject, load_project
from zicato.errors import ConfigError

if TYPE_CHECKING:
    from zicato.evolve.job import Job
    from zicato.evolve.plan import Structures

_EVOLVE_ONLY = (
    "rounds",
    "mode",
    "proposer",
    "epoch",
    "epoch_name",
    "no_auto_epoch",
    "tournament_structure",
    "tournament_param",
)
_JOB_ONLY = ("max_runs", "max_tokens", "max_seconds", "json")


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(*str(error).split("\n")) from None


def prepare(early_config: pytest.Config, parser: pytest.Parser) -> None:
    """Before the first `conftest.py` is loaded."""
    # How many runs there will be is not known beforehand, so a percentage would mislead.
    parser.addini("console_output_style", "How progress is shown", default="classic")
    options = early_config.known_args_namespace
    with contextlib.suppress(ConfigError):  # reported by `activate`
        board = _project(early_config, options).board
        # A controller collects nothing, and would miss the hooks beside a board in a subfolder.
        usual = options.file_or_dir or early_config.getini("testpaths") or ["."]
        options.file_or_dir = [*usual, str(board)]


def activate(config: pytest.Config, runs_a_job: bool) -> None:
    with usage_errors():
        if not runs_a_job:
            _activate_entries(config)
        elif hasattr(config, "workerinput"):
            from pytest_zicato.xdist_bridge import serve_controller

            serve_controller(config)
        else:
            from pytest_zicato.controller import Controller

            config.pluginmanager.register(Controller(config, _job(config)), "zicato-controller")


def run_command(config: pytest.Config) -> int | None:
    """Commands that need pytest's import path and plugins. None for one that is a job."""
    from zicato.cli import run_inside_pytest

    name, arguments = json.loads(config.option.zicato_command)
    if name == "calibrate":
        return None
    with usage_errors(), uncaptured(config):
        run_inside_pytest(name, _project(config, config.option), _structures(config), **arguments)
    return 0


def uncaptured(config: pytest.Config) -> contextlib.AbstractContextManager[None]:
    capture = config.pluginmanager.getplugin("capturemanager")
    return capture.global_and_fixture_disabled() if capture else contextlib.nullcontext()


def _activate_entries(config: pytest.Config) -> None:
    _refuse(config, _EVOLVE_ONLY + _JOB_ONLY, "--zicato-evolve")
    boards = {
        _path(config, arg) for arg in config.args if arg.partition("::")[0].endswith(".jsonl")
    }
    for board in sorted(boards):
        pyproject = find_pyproject(board.parent)
        if board.name != "board.jsonl" and not (pyproject and b"zicato" in pyproject.read_bytes()):
            continue  # some other plugin's file
        project = load_project(board.parent, _overrides(config, config.option))
        if project.board.resolve() == board.resolve():
            from pytest_zicato.entries import Entries

            config.pluginmanager.register(Entries(config, project), f"zicato-entries:{board}")


def _job(config: pytest.Config) -> Job:
    from zicato.evolve.calibration import Calibration
    from zicato.evolve.ledger import Caps
    from zicato.evolve.loop import Evolve
    from zicato.evolve.plan import EvolveOptions

    option = config.option
    if any("::" in arg for arg in option.file_or_dir or ()) or config.getoption("lf", False):
        raise selection_error()
    options = EvolveOptions(
        seed=option.zicato_seed or 0,
        caps=Caps(option.zicato_max_runs, option.zicato_max_tokens, option.zicato_max_seconds),
        rounds=option.zicato_rounds,
        fast=option.zicato_mode != "full",
        epoch=option.zicato_epoch,
        epoch_name=option.zicato_epoch_name,
        auto_epoch=not option.zicato_no_auto_epoch,
        structure=option.zicato_tournament_structure,
        params=dict(map(_param, option.zicato_tournament_param or ())),
    )
    if option.zicato_command:
        arguments = json.loads(option.zicato_command)[1]
        return Calibration(_project(config, option), options, _structures(config), **arguments)
    return Evolve(_project(config, option), options, _structures(config))


def selection_error() -> ConfigError:
    return ConfigError(
        "evolve runs the whole board, since a selection would change the board under an unchanged "
        "contract. Drop ::ID, -k, -m, --lf and --deselect, or edit the board."
    )


def _structures(config: pytest.Config) -> Structures:
    from zicato.tournament.structures import STRUCTURES

    structures = dict(STRUCTURES)
    for offered in config.hook.pytest_zicato_structures():
        if clash := sorted(structures.keys() & offered.keys()):
            raise ConfigError(
                f'pytest_zicato_structures: "{clash[0]}" is taken. Choose another name.'
            )
        structures.update(offered)
    return structures


def _param(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(
            f"--zicato-tournament-param={text}: write KEY=VALUE, such as field_size=4."
        )
    try:
        return key.strip(), json.loads(value)
    except json.JSONDecodeError:
        return key.strip(), value


def _refuse(config: pytest.Config, names: tuple[str, ...], needed: str) -> None:
    for name in names:
        if config.getoption(f"zicato_{name}") is not None:
            raise ConfigError(f"--zicato-{name.replace('_', '-')} has no effect without {needed}.")


def _path(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def _project(config: pytest.Config, options: argparse.Namespace) -> Project:
    start = _path(config, (options.file_or_dir or ["."])[0])
    return load_project(start, _overrides(config, options))


def _overrides(config: pytest.Config, options: argparse.Namespace) -> dict[str, Any]:
    keys = ("proposer", "harness_call_llm", "auxiliary_call_llm")
    workspace = options.zicato_workspace and str(_path(config, options.zicato_workspace))
    return {key: getattr(options, f"zicato_{key}") for key in keys} | {"workspace": workspace}
