"""Defines `zicato diff` and `zicato apply`, which bring a generation's change to the project."""

from __future__ import annotations

import contextlib
import sys

import click

from zicato.cli.common import Output, json_option, open_project, open_workspace, workspace_option
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.mutation.merge import merge_champion
from zicato.mutation.surface import Surface
from zicato.report.terminal import text
from zicato.report.terminal.text import Line
from zicato.source.diff import changed_paths, unified_diff
from zicato.source.snapshot import Snapshot, take_snapshot
from zicato.workspace.files import replace_files
from zicato.workspace.store import Workspace

CONFLICT = 1
"""The exit status of `zicato apply` if it changed nothing because of a conflict."""


def _merge_with_working_tree(
    project: Project, ancestry: list[Snapshot]
) -> tuple[Snapshot, Snapshot, list[str]]:
    """Return the working tree, that tree with a generation's change, and the conflicts.

    `ancestry` holds the snapshots from the baseline to the generation. Nothing is written.
    """
    tree = take_snapshot(project)
    result, conflicts = merge_champion(ancestry, tree, Surface.of_settings(project.settings))
    # A snapshot leaves out what git ignores, and that must not be overwritten.
    name_clashes = [
        f"{path}: you have another file of that name"
        for path in sorted(result.files.keys() - tree.files.keys())
        if (project.root / path).exists()
    ]
    return tree, result, conflicts + name_clashes


@click.command()
@click.argument("generation", required=False)
@workspace_option
@json_option
def diff(generation: str | None, workspace: str | None, output: Output) -> None:
    """Print the champion's change, as a patch for `git apply`.

    GENERATION names another generation.
    """
    store = open_workspace(workspace)
    epoch, name = store.generation(generation)
    ancestry = store.ancestry(epoch, name)
    before = ancestry[0]
    after = ancestry[-1]
    with contextlib.suppress(ConfigError):  # A workspace can be read without its project.
        tree, result, conflicts = _merge_with_working_tree(open_project(workspace), ancestry)
        if result != tree and not conflicts:  # Make the patch fit the files as they are now.
            before = tree
            after = result
    patch = unified_diff(before, after)
    shown = patch.decode(errors="replace")
    if not patch and not output.as_json:
        click.echo(f"{name} is the same as the working tree that it began from.", err=True)
    elif output.as_json or sys.stdout.isatty():
        data = {
            "epoch": epoch.id,
            "generation": name,
            "files": changed_paths(before, after),
            "diff": shown,
        }
        output.show(data, text.diff_lines(shown))
    else:
        click.echo(patch, nl=False)


@click.command()
@click.argument("generation", required=False)
@workspace_option
@json_option
def apply(generation: str | None, workspace: str | None, output: Output) -> None:
    """Write the champion's change into the working tree.

    GENERATION names another generation. If any part conflicts with your edits, nothing is written.
    """
    project = open_project(workspace)
    store = Workspace(project.workspace)
    epoch, name = store.generation(generation)
    tree, result, conflicts = _merge_with_working_tree(project, store.ancestry(epoch, name))
    paths = [] if conflicts else changed_paths(tree, result)
    replace_files({project.root / path: result.files.get(path) for path in paths})
    if conflicts:
        lines = [Line(f"Conflict: {conflict}", "bad") for conflict in conflicts]
        lines.append(
            Line(f"Nothing was changed. Undo that edit, or merge `zicato diff {name}` by hand.")
        )
    elif paths:
        lines = [Line(f"Applied {name} to {', '.join(paths)}.", "good")]
    else:
        lines = [Line(f"The working tree already has all that {name} changed.")]
    output.show(
        {"epoch": epoch.id, "generation": name, "files": paths, "conflicts": conflicts}, lines
    )
    if conflicts:
        sys.exit(CONFLICT)
