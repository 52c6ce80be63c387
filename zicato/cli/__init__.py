"""The `zicato` command."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from zicato.cli import advice, board, champion, epoch, importing, inspect, jobs, pages, setup
from zicato.cli.common import INSIDE_PYTEST, Output
from zicato.errors import ConfigError, cannot_write, is_disk_full

if TYPE_CHECKING:
    from zicato.contract.settings import Project
    from zicato.jobs.evolve.plan import Structures

USAGE_ERROR = 4


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="pytest-zicato")
def zicato() -> None:
    """Evolve and gate an LLM agent's harness. Commands that make runs start pytest."""


for _command in (
    setup.init,
    setup.register,
    jobs.evolve,
    jobs.gate,
    inspect.status,
    inspect.show,
    champion.diff,
    champion.apply,
    inspect.mutations,
    inspect.validate,
    advice.cost,
    advice.health,
    board.board,
    epoch.epoch,
    pages.report,
    pages.dashboard,
    pages.builder,
    pages.mcp,
):
    zicato.add_command(_command)
for _command in (importing.import_rows, advice.audit, advice.preflight):
    board.board.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Bad usage exits 4, as in pytest. Click's 2 would read as "no verdict"."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(zicato.main(arguments, prog_name="zicato", standalone_mode=False))
    except ConfigError as error:
        click.echo("\n".join(f"ERROR: {line}" for line in str(error).split("\n")), err=True)
    except click.ClickException as error:
        error.show()
    except OSError as error:
        if not is_disk_full(error):
            raise
        click.echo(f"ERROR: {cannot_write(error)}", err=True)
        sys.exit(2)
    except click.Abort:
        sys.exit(2)
    sys.exit(USAGE_ERROR)


def run_inside_pytest(
    name: str, project: Project, structures: Structures, descriptor: int | None, **arguments: Any
) -> None:
    """The second half of a command that `hand_over` began."""
    output = Output(True, os.fdopen(descriptor, "w")) if descriptor else Output(False)
    INSIDE_PYTEST[name](project, structures, output, **arguments)
