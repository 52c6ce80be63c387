"""Implements the `zicato` command.

A command that makes runs replaces this process with pytest: see `jobs.py`. So does a command that
needs pytest's import path or its plugins: see `handover.py`. The others run here.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence

import click

from zicato._util import log
from zicato.cli import (
    board,
    champion,
    diagnostics,
    epoch,
    importing,
    inspect,
    jobs,
    judge,
    pages,
    results,
    setup,
)
from zicato.cli.common import NO_VERDICT, USAGE_ERROR
from zicato.errors import ConfigError, cannot_write, is_disk_full


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="pytest-zicato")
def zicato() -> None:
    """Score, compare, gate and evolve an LLM agent. Commands that make runs start pytest."""


for _command in (
    setup.init,
    setup.register,
    jobs.evaluate,
    jobs.compare,
    results.results,
    jobs.evolve,
    jobs.gate,
    inspect.status,
    inspect.show,
    champion.diff,
    champion.apply,
    inspect.mutations,
    inspect.validate,
    diagnostics.cost,
    diagnostics.health,
    board.board,
    judge.judge,
    epoch.epoch,
    pages.report,
    pages.dashboard,
    pages.builder,
    pages.mcp,
):
    zicato.add_command(_command)
for _command in (importing.import_rows, jobs.audit, jobs.preflight):
    board.board.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit. Bad input and a full disk are reported without a traceback."""
    log.enable_if_requested()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(zicato.main(arguments, prog_name="zicato", standalone_mode=False))
    except ConfigError as error:
        for line in str(error).split("\n"):  # An indented line continues the one above it.
            click.echo(line if line.startswith("  ") else f"ERROR: {line}", err=True)
        sys.exit(USAGE_ERROR)
    except click.ClickException as error:
        error.show()
        sys.exit(USAGE_ERROR)
    except OSError as error:
        if not is_disk_full(error):
            raise
        click.echo(f"ERROR: {cannot_write(error)}", err=True)
        sys.exit(NO_VERDICT)
    except click.Abort:
        sys.exit(NO_VERDICT)
