"""Decides from the command line what this process is for, and registers the plugins that do it.

A process runs a job (`job/`), serves a job as an xdist worker (`distributed/`), runs entries as
ordinary tests (`entries/`), finds marked tests (`marked/discovery.py`), or continues a `zicato`
command. Each imports only its own modules, to start quickly.
"""

from __future__ import annotations

import contextlib
import logging
import os

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.selection import default_test_paths
from pytest_zicato.distributed import process
from pytest_zicato.options import (
    command_of,
    overrides,
    path_of,
    project_of,
    refuse_other_flags,
    usage_errors,
)
from zicato.contract.settings import Project, find_pyproject, load_project
from zicato.errors import ConfigError
from zicato.flags import ENTRIES

logger = logging.getLogger(__name__)


def prepare_for_job(early_config: pytest.Config, parser: pytest.Parser) -> None:
    """Adjust pytest's options for a job, before the first `conftest.py` is loaded."""
    # The number of runs is not known beforehand, so a percentage would mislead.
    _compat.default_to_classic_progress(parser)
    # pytest-cov would see no run of a job, and would complain of 0% coverage.
    _compat.disable_pytest_cov(early_config)
    options = _compat.early_options(early_config)
    with contextlib.suppress(ConfigError):  # `activate` reports it.
        project = project_of(early_config, options)
        if options.zicato_find:
            from pytest_zicato.marked.discovery import MarkedTestFinder

            early_config.pluginmanager.register(MarkedTestFinder(early_config, project))
        # For now, the value of an option that only a `conftest.py` declares looks like a path.
        arguments = _compat.path_arguments(options)
        given = [name for name in arguments if os.path.exists(path_of(early_config, name))]
        paths = given or map(str, default_test_paths(early_config, project.root))
        # xdist's controller collects nothing, and would miss the hooks beside a nested board.
        _compat.load_conftests_for(early_config, [*paths, str(project.board)])


def run_command(config: pytest.Config) -> int | None:
    """Run the second half of a `zicato` command, and return the exit status.

    Return None if this process should run a session instead.
    """
    if config.option.zicato_find or process.is_worker(config):
        return None
    from pytest_zicato.job import modes

    if modes.selected_mode(config):
        return None
    from zicato.cli import handover

    command = command_of(config)
    with usage_errors(), _compat.uncaptured(config):
        handover.resume(
            command.name,
            command.arguments,
            project=modes.project_with_tests(config),
            structures=modes.structures_of(config),
            json_descriptor=config.option.zicato_json_descriptor,
        )
    return 0


def activate(config: pytest.Config, *, is_job: bool) -> None:
    """Register the plugins that this process needs. Raises `UsageError`."""
    if process.is_remote_worker(config):
        from pytest_zicato.distributed.remote import adopt_checkout

        adopt_checkout(config)
    with usage_errors():
        if not is_job:
            _activate_entries(config)
        elif process.is_worker(config):
            from pytest_zicato.distributed.job_worker import JobWorker

            config.pluginmanager.register(JobWorker(config))
        elif not config.option.zicato_find:
            _activate_job(config)


def _activate_job(config: pytest.Config) -> None:
    """Register the plugin that runs a job here, or the one that serves it on a worker."""
    from pytest_zicato.job.controller import Controller
    from pytest_zicato.job.modes import create_job

    job = create_job(config)
    config.pluginmanager.register(Controller(config, job), "zicato-controller")
    _activate_remote_hosts(config, job.project)


def _activate_entries(config: pytest.Config) -> None:
    """Register a plugin for each argument that is the board of a project."""
    refuse_other_flags(config, ENTRIES)
    if number := config.option.zicato_replicates:
        from pytest_zicato.entries.replicates import Replicates

        config.pluginmanager.register(Replicates(number))
    files = {
        path_of(config, arg) for arg in config.args if arg.partition("::")[0].endswith(".jsonl")
    }
    for file in sorted(files):
        pyproject = find_pyproject(file.parent)
        if file.name != "board.jsonl" and not (pyproject and b"zicato" in pyproject.read_bytes()):
            continue  # It belongs to some other plugin.
        project = load_project(file.parent, overrides=overrides(config, config.option))
        if project.board.resolve() == file.resolve():
            from pytest_zicato.entries.board_tests import BoardTests

            logger.debug("running the entries of %s as ordinary tests", file)
            config.pluginmanager.register(BoardTests(config, project), f"zicato-entries:{file}")
            _activate_remote_hosts(config, project)


def _activate_remote_hosts(config: pytest.Config, project: Project) -> None:
    """Register the plugin that sends the project to other machines, if `--tx` names any."""
    if not process.asks_for_remote_workers(config):
        return
    from pytest_zicato.distributed.remote import RemoteHosts

    if config.option.zicato_generation:
        raise ConfigError("--zicato-generation needs this machine's files. Drop --tx.")
    if not config.pluginmanager.has_plugin("zicato-remotes"):
        config.pluginmanager.register(RemoteHosts(config, project), "zicato-remotes")
