"""Replaces the command's process with pytest, and continues a command there.

Some commands need what only pytest has: its import path, the marked tests, and the tournament
structures of other plugins. Such a command has two halves. The first calls `continue_in_pytest`
with the function that is its second half. The plugin then passes that function's name to `resume`.
"""

from __future__ import annotations

import importlib
import json
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn

from zicato.cli.common import Output
from zicato.contract.settings import Project
from zicato.flags import as_arguments

if TYPE_CHECKING:
    from zicato.tournament.field import Structure

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class InPytest:
    """Holds what the second half of a command is given."""

    project: Project
    """It includes the marked tests."""
    structures: Mapping[str, type[Structure]]
    output: Output


def continue_in_pytest(
    second_half: Callable[Concatenate[InPytest, ...], None],
    workspace: str | None,
    output: Output,
    *,
    pytest_args: Sequence[str] = (),
    **arguments: Any,
) -> NoReturn:
    """Start pytest, and have it call `second_half` with `arguments`, which must be JSON data.

    `second_half` must be a top-level function of a module in this package.
    """
    module = second_half.__module__.removeprefix(f"{__package__}.")
    start_pytest(
        # No test will run, so pytest need not spend time on rewriting assertions.
        ["--assert=plain", *pytest_args],
        command=encode_command(f"{module}:{second_half.__name__}", **arguments),
        workspace=workspace,
        json_descriptor=reserve_stdout() if output.as_json else None,
    )


def resume(
    name: str,
    arguments: Mapping[str, Any],
    *,
    project: Project,
    structures: Mapping[str, type[Structure]],
    json_descriptor: int | None,
) -> None:
    """Inside pytest, call the second half that `continue_in_pytest` has named."""
    module, _, function = name.partition(":")
    second_half = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    stream = os.fdopen(json_descriptor, "w") if json_descriptor else None
    output = Output(as_json=stream is not None, stream=stream)
    second_half(InPytest(project=project, structures=structures, output=output), **arguments)


def encode_command(name: str, /, **arguments: Any) -> str:
    """Return the value of `--zicato-command`."""
    return json.dumps([name, arguments])


def reserve_stdout() -> int:
    """Return a descriptor for standard output, and send all other output to standard error.

    Then nothing that pytest or a `conftest.py` prints can mix with the result.
    """
    descriptor = os.dup(1)
    os.set_inheritable(descriptor, True)
    os.dup2(2, 1)
    return descriptor


def start_pytest(arguments: Sequence[str], **flags: Any) -> NoReturn:
    """Replace this process with pytest, so that signals and the exit status are pytest's own.

    Each of `flags` becomes `--zicato-NAME`.
    """
    command = [sys.executable, "-m", "pytest", *as_arguments(flags)]
    logger.debug("replacing this process with pytest")
    sys.stdout.flush()
    os.execv(sys.executable, [*command, *arguments])
