"""Defines `zicato epoch`, for managing by hand the epochs that evolve opens and closes itself."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from zicato._util import markdown
from zicato.cli.common import (
    NO_EPOCH_YET,
    Output,
    json_option,
    open_workspace,
    workspace_option,
)
from zicato.cli.handover import InPytest, continue_in_pytest
from zicato.engine.events import Event, Listener
from zicato.workspace.epoch import Epoch
from zicato.workspace.files import rewrite_text
from zicato.workspace.store import Workspace

_FILE = click.Path(exists=True, dir_okay=False)


@click.group()
def epoch() -> None:
    """Manage epochs: spans of work under one frozen contract."""


def _as_json(store: Workspace) -> dict[str, dict[str, Any]]:
    """Return a summary of each epoch, by id."""
    current = store.current()
    rows = {}
    for summary in store.lineage().epochs:
        decisions = Counter(each.decision for each in summary.generations if not each.placebo)
        rows[summary.id] = {
            **summary.model_dump(exclude={"generations"}),
            **{name: decisions[name] for name in ("promoted", "rejected", "deferred")},
            "current": current is not None and summary.id == current.id,
        }
    return rows


@contextlib.contextmanager
def _editing(store: Workspace, epoch_id: str | None) -> Iterator[Epoch]:
    """Lock the workspace, and yield the epoch with this id, or else the current one."""
    store.require_current()  # Check first, since taking the lock would create a workspace.
    with store.writing():
        yield store.epoch(epoch_id) if epoch_id else store.require_current()


@epoch.command("list")
@workspace_option
@json_option
def list_epochs(workspace: str | None, output: Output) -> None:
    """List the epochs, as a Markdown table."""
    store = open_workspace(workspace)
    data = list(_as_json(store).values())
    columns = ["started_at", "closed_at", "champion", "promoted", "rejected", "parent", "goal"]
    rows = [
        [
            f"{row['id']} (current)" if row["current"] else row["id"],
            *("" if row[column] is None else row[column] for column in columns),
        ]
        for row in data
    ]
    table = markdown.table(["epoch", *(column.removesuffix("_at") for column in columns)], rows)
    output.show(data, [table if rows else NO_EPOCH_YET])


@epoch.command()
@click.argument("name")
@click.option("--board", type=_FILE, help="Use this board, and copy it over the project's.")
@click.option("--brief", type=_FILE, help="Use this brief, and copy it over the project's.")
@click.option("--scoring", type=_FILE, help="Use this scoring, and copy it over the project's.")
@click.option("--goal", help="What this epoch is for.")
@workspace_option
@json_option
def new(
    name: str, goal: str | None, workspace: str | None, output: Output, **files: str | None
) -> None:
    """Close the current epoch, and open one from its champion."""
    if goal is None and sys.stdin.isatty() and not output.as_json:
        goal = click.prompt("Goal", default="", show_default=False)
    supplied = {key: os.path.abspath(path) for key, path in files.items() if path}
    continue_in_pytest(_new, workspace, output, name=name, goal=goal or "", supplied=supplied)


def _new(given: InPytest, *, name: str, goal: str, supplied: dict[str, str]) -> None:
    """Open the epoch. `supplied` maps "board", "brief" or "scoring" to a file that replaces it."""
    from zicato.contract.loading import load_contract, read_texts
    from zicato.jobs.evolve import epochs
    from zicato.jobs.evolve.project_checks import check_project

    project = given.project
    # Check the files under their own names first, so that an error names the right one.
    with_supplied = replace(project, settings=project.settings.model_copy(update=supplied))
    texts = read_texts(with_supplied)
    load_contract(with_supplied, texts, given.structures)
    live = check_project(project, texts, given.structures).live
    store = Workspace(project.workspace)
    with store.writing():
        opened = epochs.start_epoch(store, live, _listener(given.output), name=name, goal=goal)
        for key in supplied:
            path: Path = project.root / getattr(project.settings, key)
            if path.exists() and path.resolve() != Path(supplied[key]).resolve():
                # Keep the old file, since it may hold edits that no epoch has frozen.
                (opened.folder / f"replaced.{path.name}").write_bytes(path.read_bytes())
            rewrite_text(path, getattr(texts, key))
    source = opened.config.v0_parent or "the working tree"
    given.output.show(
        _as_json(store)[opened.id], [f"Opened epoch {opened.id}. Its baseline is {source}."]
    )


@epoch.command()
@click.argument("epoch_id", required=False)
@workspace_option
@json_option
def close(epoch_id: str | None, workspace: str | None, output: Output) -> None:
    """Make an epoch read-only, and write its analysis.md. The default is the current epoch."""
    from zicato.jobs.evolve.epochs import close_epoch

    store = open_workspace(workspace)
    with _editing(store, epoch_id) as chosen:
        close_epoch(store, chosen, _listener(output))
    analysis = os.path.relpath(chosen.folder / "analysis.md")
    output.show(_as_json(store)[chosen.id], [f"Epoch {chosen.id} is closed. See {analysis}."])


@epoch.command()
@click.argument("epoch_id")
@workspace_option
@json_option
def switch(epoch_id: str, workspace: str | None, output: Output) -> None:
    """Make another epoch the current one, to inspect it."""
    store = open_workspace(workspace)
    chosen = store.epoch(epoch_id)
    with store.writing():
        store.switch(chosen)
    state = " It is closed, and so read-only." if chosen.config.closed_at else ""
    output.show(_as_json(store)[chosen.id], [f"The current epoch is {chosen.id}.{state}"])


@epoch.command("set-goal")
@click.option("--epoch", "epoch_id", metavar="ID", help="Default: the current epoch.")
@click.option("--goal", required=True, help="What the epoch is for.")
@workspace_option
@json_option
def set_goal(epoch_id: str | None, goal: str, workspace: str | None, output: Output) -> None:
    """Say what an epoch is for. This does not open a new epoch."""
    store = open_workspace(workspace)
    with _editing(store, epoch_id) as chosen:
        chosen.require_open()
        chosen.config.goal = goal
        chosen.save()
        store.update_lineage(chosen)
    output.show(_as_json(store)[chosen.id], [f"The goal of {chosen.id} is set."])


def _listener(output: Output) -> Listener:
    """Return a listener that prints progress, and updates the reports of epochs that close."""
    from zicato.report.html.writer import ReportWriter
    from zicato.report.terminal.progress import progress_lines

    def say(event: Event) -> None:
        for line in progress_lines(event):
            output.say(line)

    return ReportWriter(say)
