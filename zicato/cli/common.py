"""What the commands share: their options, their output, and the way to pytest."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

import click

from zicato.contract.settings import Project, load_project
from zicato.report.terminal.text import Line, printable
from zicato.workspace.store import Workspace

F = TypeVar("F", bound=Callable[..., Any])

INSIDE_PYTEST: dict[str, Callable[..., None]] = {}
NO_EPOCH_YET = "No epoch yet. Run `pytest --zicato-evolve`."
PROPOSER_HELP = "search, llm, a folder, pkg.module:callable or command:ARGV."
_COLOURS = {"good": "green", "warning": "yellow", "bad": "red"}


@dataclass(frozen=True)
class Output:
    as_json: bool
    stream: IO[str] | None = None
    """Where JSON goes, once standard output has been set aside."""

    @property
    def width(self) -> int:
        return shutil.get_terminal_size((100, 24)).columns

    def show(self, data: object, lines: Iterable[Line | str]) -> None:
        if self.as_json:
            click.echo(json.dumps(data, indent=2), self.stream)
            return
        for line in lines:
            self.say(Line(line) if isinstance(line, str) else line)

    def say(self, line: object) -> None:
        """Progress and warnings. They must not mix with JSON."""
        if isinstance(line, Line):
            click.secho(printable(line.text), fg=_COLOURS.get(line.tone), err=self.as_json)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which keep this order."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


workspace_option = click.option(
    "--workspace", metavar="PATH", help="Where results are kept, if not as in [tool.zicato]."
)
json_option = click.option(
    "--json", "output", is_flag=True, help="Print JSON.", callback=lambda _, __, on: Output(on)
)
model_options = combined(
    click.option("--harness-call-llm", metavar="SPEC", help="The model behind ctx.call_llm."),
    click.option(
        "--auxiliary-call-llm", metavar="SPEC", help="The model that proposes and grades."
    ),
)


def open_project(workspace: str | None) -> Project:
    return load_project(Path.cwd(), {"workspace": workspace and os.path.abspath(workspace)})


def open_workspace(workspace: str | None) -> Workspace:
    """Named outright, it needs no project, so one restored from CI can be read anywhere."""
    return Workspace(Path(workspace) if workspace else open_project(None).workspace)


def inside_pytest(name: str) -> Callable[[F], F]:
    """For the half of a command that needs pytest's import path, or other plugins' structures."""

    def register(function: F) -> F:
        INSIDE_PYTEST[name] = function
        return function

    return register


def hand_over(
    name: str, workspace: str | None, output: Output, *pytest_args: str, **arguments: Any
) -> NoReturn:
    descriptor = set_stdout_aside() if output.as_json else None
    command = command_flag(name, descriptor=descriptor, **arguments)
    start_pytest(pytest_args, command=command, workspace=workspace)


def set_stdout_aside() -> int:
    """Keeps it for the result. What pytest or a `conftest.py` prints goes to standard error."""
    os.set_inheritable(descriptor := os.dup(1), True)
    os.dup2(2, 1)
    return descriptor


def command_flag(name: str, /, **arguments: Any) -> str:
    return json.dumps([name, arguments])


def start_pytest(arguments: Sequence[str], **flags: Any) -> NoReturn:
    """Replaces this process, so that signals and the exit status are pytest's own."""
    command = [sys.executable, "-m", "pytest"]
    for name, given in flags.items():
        flag = f"--zicato-{name.replace('_', '-')}"
        for value in given if isinstance(given, tuple) else [given]:
            if value is not None and value is not False:
                command.append(flag if value is True else f"{flag}={value}")
    sys.stdout.flush()
    os.execv(sys.executable, [*command, *arguments])
