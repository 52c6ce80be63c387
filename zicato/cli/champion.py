"""Taking the winner out: `zicato diff` and `zicato apply`."""

from __future__ import annotations

import contextlib
import sys

import click

from zicato.cli.common import Output, json_option, open_project, open_workspace, workspace_option
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.mutation.merge import transplant
from zicato.mutation.surface import Surface
from zicato.report.terminal import text
from zicato.report.terminal.text import Line
from zicato.source.diff import changed_paths, unified_diff
from zicato.source.snapshot import Snapshot, take_snapshot
from zicato.workspace.files import replace_files
from zicato.workspace.store import Workspace

CONFLICT = 1


def _into_working_tree(
    project: Project, line: list[Snapshot]
) -> tuple[Snapshot, Snapshot, list[str]]:
    tree = take_snapshot(project)
    result, conflicts = transplant(line, tree, Surface(project.settings.mutable_files))
    # A snapshot leaves out what git ignores, and that must not be overwritten.
    limit_exceeded_by = [
        f"{path}: you have another file of that name"
        for path in sorted(result.files.keys() - tree.files.keys())
        if (project.root / path).exists()
    ]
    return tree, result, conflicts + limit_exceeded_by


@click.command()
@click.argument("generation", required=False)
@workspace_option
@json_option
def diff(generation: str | None, workspace: str | None, output: Output) -> None:
    """The champion's change, or GENERATION's, as a patch for `git apply` in this project."""
    store = open_workspace(workspace)
    epoch, name = store.generation(generation)
    line = store.line(epoch, name)
    before, after = line[0], line[-1]
    with contextlib.suppress(ConfigError):  # a workspace can be read without its project
        tree, result, conflicts = _into_working_tree(open_project(workspace), line)
        if result != tree and not conflicts:  # so that the patch fits the files as they are now
            before, after = tree, result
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
    """Write the champion's change, or GENERATION's, into the working tree. All or nothing."""
    project = open_project(workspace)
    store = Workspace(project.workspace)
    epoch, name = store.generation(generation)
    tree, result, conflicts = _into_working_tree(project, store.line(epoch, name))
    paths = [] if conflicts else changed_paths(tree, result)
    replace_files({project.root / path: result.files.get(path) for path in paths})
    lines = [Line(f"Applied {name} to {', '.join(paths)}.", "good")]
    if conflicts:
        lines = [Line(f"Conflict: {conflict}", "bad") for conflict in conflicts]
        lines.append(
            Line(f"Nothing was changed. Undo that edit, or merge `zicato diff {name}` by hand.")
        )
    elif not paths:
        lines = [Line(f"The working tree already has all that {name} changed.")]
    output.show(
        {"epoch": epoch.id, "generation": name, "files": paths, "conflicts": conflicts}, lines
    )
    if conflicts:
        sys.exit(CONFLICT)
