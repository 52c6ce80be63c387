"""Defines the commands that make pages or serve: `report`, `dashboard`, `builder` and `mcp`."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zicato.cli.common import (
    Output,
    json_option,
    open_workspace,
    workspace_option,
)
from zicato.cli.handover import InPytest, continue_in_pytest, reserve_stdout
from zicato.errors import ConfigError, install_advice
from zicato.report.view import EpochView
from zicato.workspace import files

if TYPE_CHECKING:
    from starlette.routing import Route

_EXTRAS = {"web": ("starlette", "uvicorn"), "mcp": ("mcp",)}

_port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port on 127.0.0.1. Default: any free port.",
)


@click.command()
@click.option("--epoch", metavar="ID", help="Default: the current epoch.")
@click.option("--output", "path", metavar="PATH", help="Default: report.html in its folder.")
@workspace_option
@json_option
def report(epoch: str | None, path: str | None, workspace: str | None, output: Output) -> None:
    """Write an epoch's report, as one HTML file that opens offline."""
    from zicato.report.html.epoch_page import epoch_report

    view = EpochView.of(open_workspace(workspace), epoch)
    target = Path(path) if path else view.epoch.report
    files.replace_files({target: epoch_report(view).encode()})
    output.show(
        {"epoch": view.config.id, "path": str(target)}, [f"Wrote {os.path.relpath(target)}"]
    )


@click.command()
@_port_option
@workspace_option
@json_option
def dashboard(port: int, workspace: str | None, output: Output) -> None:
    """Watch jobs and read stored results in a browser. This changes nothing."""
    _require_extra("web")
    from zicato.web.dashboard import routes

    _serve("dashboard", routes(open_workspace(workspace)), port, output)


@click.command()
@_port_option
@workspace_option
@json_option
def builder(port: int, workspace: str | None, output: Output) -> None:
    """Edit a draft of the contract in a browser.

    You see what the draft would cost before you apply it.
    """
    _require_extra("web")
    continue_in_pytest(_builder, workspace, output, pytest_args=["--capture=no"], port=port)


def _builder(given: InPytest, *, port: int) -> None:
    from zicato.builder.editor import DraftEditor
    from zicato.web.builder import routes

    _serve("builder", routes(DraftEditor(given.project, given.structures)), port, given.output)


@click.command()
@workspace_option
def mcp(workspace: str | None) -> None:
    """Serve the builder and the results to a coding agent.

    It speaks the Model Context Protocol over standard input and output.
    """
    _require_extra("mcp")
    output = Output(as_json=False)
    continue_in_pytest(
        _mcp, workspace, output, pytest_args=["--capture=no"], descriptor=reserve_stdout()
    )


def _mcp(given: InPytest, *, descriptor: int) -> None:
    from zicato.builder.editor import DraftEditor
    from zicato.builder.mcp_server import serve

    serve(DraftEditor(given.project, given.structures), descriptor)


def _require_extra(extra: str) -> None:
    """Raise `ConfigError`, with the command to install it, if an extra is missing."""
    if not all(map(importlib.util.find_spec, _EXTRAS[extra])):
        raise ConfigError(f'this needs the "{extra}" extra. Run: {install_advice(extra)}')


def _serve(name: str, routes: list[Route], port: int, output: Output) -> None:
    """Print the address, and serve until the process is interrupted."""
    from zicato.web.server import serve

    serve(
        routes,
        port,
        lambda url: output.show({"url": url}, [f"The {name} is at {url} (Ctrl-C stops it)"]),
    )
