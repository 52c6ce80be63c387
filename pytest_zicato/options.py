"""Turns pytest's command line into a project, and our errors into pytest's."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_zicato import _compat
from zicato.contract.settings import Project, load_project
from zicato.errors import ConfigError, cannot_write, is_disk_full
from zicato.flags import ENTRIES, FLAGS


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """End the session without a traceback if the block meets bad input or a full disk."""
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(*str(error).split("\n")) from None
    except OSError as error:
        if not is_disk_full(error):
            raise
        pytest.exit(cannot_write(error), pytest.ExitCode.INTERRUPTED)


def path_of(config: pytest.Config, argument: str) -> Path:
    """Return the absolute path that an argument names, without the `::name` of a node id."""
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def seed_of(config: pytest.Config) -> int:
    """Return the value of `--zicato-seed`, or its default."""
    return config.option.zicato_seed or 0


def overrides(config: pytest.Config, options: argparse.Namespace) -> dict[str, Any]:
    """Return the keys of `[tool.zicato]` that flags can replace, with None if a flag is absent."""
    keys = ("proposer", "harness_call_llm", "auxiliary_call_llm", "concurrency")
    workspace = options.zicato_workspace and str(path_of(config, options.zicato_workspace))
    return {key: getattr(options, f"zicato_{key}") for key in keys} | {"workspace": workspace}


def project_of(config: pytest.Config, options: argparse.Namespace) -> Project:
    """Load the project that holds the first path argument, or else the current directory."""
    arguments = _compat.path_arguments(options) or ["."]
    return load_project(path_of(config, arguments[0]), overrides=overrides(config, options))


def refuse_other_flags(config: pytest.Config, mode: str) -> None:
    """Raise `ConfigError` if a flag was given that this mode of `zicato.flags` would ignore."""
    for flag in FLAGS.values():
        if mode not in flag.modes and config.getoption(flag.dest) is not None:
            where = f"without {' or '.join(flag.modes)}" if mode == ENTRIES else f"with {mode}"
            raise ConfigError(f"--zicato-{flag.name} has no effect {where}.")


class Command(NamedTuple):
    """Holds what the `zicato` command has asked pytest to do."""

    name: str
    arguments: dict[str, Any]


def command_of(config: pytest.Config) -> Command:
    """Return the value of `--zicato-command`. Its name is empty if it was not given."""
    given = config.option.zicato_command
    return Command(*json.loads(given)) if given else Command("", {})
