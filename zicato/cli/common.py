"""Provides what the commands share: their options, their output and their project."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import click

from zicato._util.text import printable
from zicato.contract.settings import Project, load_project
from zicato.flags import FLAGS
from zicato.report.terminal.text import COLOURS, Line
from zicato.workspace.store import Workspace

F = TypeVar("F", bound=Callable[..., Any])

# The exit statuses are pytest's. Click gives 2 for bad usage, which would read as "no verdict".
NO_VERDICT = 2
USAGE_ERROR = 4
NO_EPOCH_YET = "No epoch yet. Run `pytest --zicato-evolve`."


@dataclass(frozen=True, kw_only=True)
class Output:
    """Prints a command's result, as text or as JSON."""

    as_json: bool
    stream: IO[str] | None = None
    """Where JSON goes, if not to standard output."""

    @property
    def width(self) -> int:
        return shutil.get_terminal_size((100, 24)).columns

    def show(self, data: object, lines: Iterable[Line | str]) -> None:
        """Print the result: `data` if JSON was asked for, and otherwise `lines`."""
        if self.as_json:
            click.echo(json.dumps(data, indent=2), self.stream)
            return
        for line in lines:
            self.say(Line(line) if isinstance(line, str) else line)

    def say(self, line: object) -> None:
        """Print a line of progress or a warning. Beside JSON, it goes to standard error."""
        if isinstance(line, Line):
            click.secho(printable(line.text), fg=COLOURS.get(line.tone), err=self.as_json)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that adds several options, in this order."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def flag_option(name: str, *aliases: str, **settings: Any) -> Callable[[F], F]:
    """Return the option `--NAME` for a flag of `zicato.flags`. `settings` go to click.

    Its value stays a string, which pytest checks, unless `settings` give it a `type`.
    """
    flag = FLAGS[name]
    if flag.metavar is None:
        return click.option(f"--{name}", *aliases, is_flag=True, help=flag.help, **settings)
    return click.option(
        f"--{name}",
        *aliases,
        metavar=flag.metavar,
        multiple=flag.is_repeatable,
        help=flag.help,
        **settings,
    )


workspace_option = flag_option("workspace")
json_option = click.option(
    "--json",
    "output",
    is_flag=True,
    help="Print the result as JSON.",
    callback=lambda _context, _option, given: Output(as_json=given),
)


def open_project(workspace: str | None) -> Project:
    """Load the project that holds the current directory. `workspace` is that of `--workspace`."""
    return load_project(
        Path.cwd(), overrides={"workspace": workspace and os.path.abspath(workspace)}
    )


def open_workspace(workspace: str | None) -> Workspace:
    """Return the workspace of `--workspace`, or else that of the project.

    With the option no project is needed, so a workspace downloaded from CI can be read anywhere.
    """
    return Workspace(Path(workspace) if workspace else open_project(None).workspace)
