"""Reading the command line, and registering the plugins that do the work."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_zicato.board.selection import path_of, require_entries_in_files, usual_paths
from zicato.contract.settings import Project, find_pyproject, load_project
from zicato.errors import ConfigError, cannot_write, is_disk_full

if TYPE_CHECKING:
    from zicato.engine.job import Job
    from zicato.engine.results import Result
    from zicato.jobs.evolve.plan import Structures

_EVOLVE, _GATE, _ENTRIES = "--zicato-evolve", "--zicato-gate", "entries run as ordinary tests"
_BELONGS_TO = {
    (_EVOLVE,): "evolve rounds mode proposer candidate rebase epoch epoch_name no_auto_epoch "
    "tournament_structure tournament_param",
    (_GATE,): "require markdown report base_python",
    (_EVOLVE, _GATE): "max_runs max_tokens max_seconds json",
    (_ENTRIES,): "generation replicates",
}


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(*str(error).split("\n")) from None
    except OSError as error:
        if not is_disk_full(error):
            raise
        pytest.exit(cannot_write(error), pytest.ExitCode.INTERRUPTED)


def prepare(early_config: pytest.Config, parser: pytest.Parser) -> None:
    """Before the first `conftest.py` is loaded."""
    # How many runs there will be is not known beforehand, so a percentage would mislead.
    parser.addini("console_output_style", "How progress is shown", default="classic")
    options = early_config.known_args_namespace
    options.cov_source = []  # pytest-cov would see no run of a job, and complain of 0% coverage
    with contextlib.suppress(ConfigError):  # reported by `activate`
        project = _project(early_config, options)
        if options.zicato_find:
            from pytest_zicato.marked.discovery import Finder

            early_config.pluginmanager.register(Finder(early_config, project))
        # The value of an option that only a `conftest.py` declares looks like a path for now.
        given = [
            name for name in options.file_or_dir if os.path.exists(path_of(early_config, name))
        ]
        usual = given or map(str, usual_paths(early_config, project.root))
        # A controller collects nothing, and would miss the hooks beside a board in a subfolder.
        options.file_or_dir = [*usual, str(project.board)]


def activate(config: pytest.Config, runs_a_job: bool) -> None:
    if mirrored := getattr(config, "workerinput", {}).get("zicato_mirror"):
        from pytest_zicato.distributed.remote import settle_in

        settle_in(config, mirrored)
    with usage_errors():
        if not runs_a_job:
            _activate_entries(config)
        elif hasattr(config, "workerinput"):
            from pytest_zicato.distributed.backend import serve_controller

            serve_controller(config)
        elif not config.option.zicato_find:
            from pytest_zicato.job.controller import Controller

            config.pluginmanager.register(
                Controller(config, job := _job(config)), "zicato-controller"
            )
            _reach_other_machines(config, job.project)


def _reach_other_machines(config: pytest.Config, project: Project) -> None:
    if set(config.getoption("tx", ())) - {"popen"} and not hasattr(config, "workerinput"):
        from pytest_zicato.distributed.remote import Remotes

        if config.option.zicato_generation:
            raise ConfigError("--zicato-generation needs this machine's files. Drop --tx.")
        if not config.pluginmanager.has_plugin("zicato-remotes"):
            config.pluginmanager.register(Remotes(config, project), "zicato-remotes")


def run_command(config: pytest.Config) -> int | None:
    """Commands that need pytest's import path and plugins. None for one that is a job."""
    from zicato.cli import run_inside_pytest

    name, arguments = json.loads(config.option.zicato_command)
    if name == "calibrate":
        return None
    with usage_errors(), uncaptured(config):
        run_inside_pytest(name, _project_with_tests(config), _structures(config), **arguments)
    return 0


def uncaptured(config: pytest.Config) -> contextlib.AbstractContextManager[None]:
    capture = config.pluginmanager.getplugin("capturemanager")
    return capture.global_and_fixture_disabled() if capture else contextlib.nullcontext()


def _activate_entries(config: pytest.Config) -> None:
    _refuse_other_flags(config, _ENTRIES)
    if number := config.option.zicato_replicates:
        from pytest_zicato.entries.replicates import Replicates

        config.pluginmanager.register(Replicates(number))
    boards = {
        path_of(config, arg) for arg in config.args if arg.partition("::")[0].endswith(".jsonl")
    }
    for board in sorted(boards):
        pyproject = find_pyproject(board.parent)
        if board.name != "board.jsonl" and not (pyproject and b"zicato" in pyproject.read_bytes()):
            continue  # some other plugin's file
        project = load_project(board.parent, overrides(config, config.option))
        if project.board.resolve() == board.resolve():
            from pytest_zicato.entries.tests import Entries

            config.pluginmanager.register(Entries(config, project), f"zicato-entries:{board}")
            _reach_other_machines(config, project)


def _job(config: pytest.Config) -> Job[Result]:
    from zicato.engine.options import Caps
    from zicato.jobs.evolve.job import Evolve
    from zicato.jobs.evolve.options import EvolveOptions

    option = config.option
    _refuse_other_flags(config, _EVOLVE if option.zicato_gate is None else _GATE)
    if absent := [name for name in option.file_or_dir if not path_of(config, name).exists()]:
        raise ConfigError(f"file or directory not found: {absent[0]}")
    project, seed = _project_with_tests(config), option.zicato_seed or 0
    require_entries_in_files(config, project)
    caps = Caps(
        runs=option.zicato_max_runs,
        tokens=option.zicato_max_tokens,
        seconds=option.zicato_max_seconds,
    )
    if option.zicato_gate is not None:
        from zicato.jobs.gate.job import Gate, GateOptions

        reports = (
            option.zicato_json,
            option.zicato_markdown,
            option.zicato_report,
            config.getoption("xmlpath", None),
        )
        gate = GateOptions(
            seed=seed,
            caps=caps,
            spell=_flag,
            ref=option.zicato_gate,
            require_improvement=option.zicato_require == "improvement",
            base_python=option.zicato_base_python,
            outputs=[path_of(config, report) for report in reports if report],
        )
        return Gate(project, gate)
    options = EvolveOptions(
        seed=seed,
        caps=caps,
        spell=_flag,
        rounds=option.zicato_rounds,
        fast=option.zicato_mode != "full",
        candidates=option.zicato_candidate or (),
        rebase=bool(option.zicato_rebase),
        epoch=option.zicato_epoch,
        epoch_name=option.zicato_epoch_name,
        auto_epoch=not option.zicato_no_auto_epoch,
        structure=option.zicato_tournament_structure,
        params=dict(map(_param, option.zicato_tournament_param or ())),
    )
    if option.zicato_command:
        from zicato.contract.loading import Texts
        from zicato.jobs.audit.job import Audit

        arguments = json.loads(option.zicato_command)[1]
        if draft := arguments.pop("draft", None):  # from the builder
            options = replace(options, draft=Texts(**json.loads(Path(draft).read_bytes())))
        return Audit(project, options, _structures(config), **arguments)
    if config.getoption("lf", False):  # even when it would select all, it is meant to select some
        raise ConfigError("evolve runs the whole board. Drop --lf.")
    return Evolve(project, options, _structures(config))


def _flag(option: str) -> str:
    return f"--zicato-{option.replace('_', '-')}"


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


def _refuse_other_flags(config: pytest.Config, mode: str) -> None:
    for modes, names in _BELONGS_TO.items():
        for name in names.split():
            if mode not in modes and config.getoption(f"zicato_{name}") is not None:
                where = f"without {' or '.join(modes)}" if mode == _ENTRIES else f"with {mode}"
                raise ConfigError(f"--zicato-{name.replace('_', '-')} has no effect {where}.")


def _project_with_tests(config: pytest.Config) -> Project:
    from pytest_zicato.marked.discovery import with_marked_tests

    return with_marked_tests(config, _project(config, config.option))


def _project(config: pytest.Config, options: argparse.Namespace) -> Project:
    start = path_of(config, (options.file_or_dir or ["."])[0])
    return load_project(start, overrides(config, options))


def overrides(config: pytest.Config, options: argparse.Namespace) -> dict[str, Any]:
    keys = ("proposer", "harness_call_llm", "auxiliary_call_llm", "concurrency")
    workspace = options.zicato_workspace and str(path_of(config, options.zicato_workspace))
    return {key: getattr(options, f"zicato_{key}") for key in keys} | {"workspace": workspace}
