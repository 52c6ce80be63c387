"""The commands that show and shape: `report`, `dashboard`, `builder` and `mcp`."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zicato.cli.common import (
    Output,
    hand_over,
    inside_pytest,
    json_option,
    open_workspace,
    set_stdout_aside,
    workspace_option,
)
from zicato.contract.settings import Project
from zicato.errors import ConfigError, install_advice
from zicato.report.view import EpochView
from zicato.workspace import files

if TYPE_CHECKING:
    from starlette.routing import Route

    from zicato.jobs.evolve.plan import Structures

_EXTRAS = {"web": ("starlette", "uvicorn"), "mcp": ("mcp",)}

_port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="On 127.0.0.1. By default, any free one.",
)


@click.command()
@click.option("--epoch", metavar="ID", help="By default, the current one.")
@click.option("--output", "path", metavar="PATH", help="By default, report.html in its folder.")
@workspace_option
@json_option
def report(epoch: str | None, path: str | None, workspace: str | None, output: Output) -> None:
    """Write an epoch's report, as one HTML file that opens offline."""
    from zicato.report.html.pages import epoch_report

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
    """Watch evolve in a browser. It only reads."""
    _require("web")
    from zicato.web.dashboard import routes

    _serve("dashboard", routes(open_workspace(workspace)), port, output)


@click.command()
@_port_option
@workspace_option
@json_option
def builder(port: int, workspace: str | None, output: Output) -> None:
    """Edit a draft of the contract in a browser, and see its cost before you apply it."""
    _require("web")
    hand_over("builder", workspace, output, "--capture=no", port=port)


@inside_pytest("builder")
def _builder(project: Project, structures: Structures, output: Output, port: int) -> None:
    from zicato.builder.session import Session
    from zicato.web.builder import routes

    _serve("builder", routes(Session(project, structures)), port, output)


@click.command()
@workspace_option
def mcp(workspace: str | None) -> None:
    """Offer the builder's operations, and the results, to a coding agent over stdio."""
    _require("mcp")
    hand_over("mcp", workspace, Output(False), "--capture=no", wire=set_stdout_aside())


@inside_pytest("mcp")
def _mcp(project: Project, structures: Structures, output: Output, wire: int) -> None:
    from zicato.builder.mcp_server import serve
    from zicato.builder.session import Session

    serve(Session(project, structures), wire)


def _require(extra: str) -> None:
    if not all(map(importlib.util.find_spec, _EXTRAS[extra])):
        raise ConfigError(f'this needs the "{extra}" extra. Run: {install_advice(extra)}')


def _serve(name: str, routes: list[Route], port: int, output: Output) -> None:
    from zicato.web.server import serve

    serve(
        routes,
        port,
        lambda url: output.show({"url": url}, [f"The {name} is at {url} (Ctrl-C stops it)"]),
    )
