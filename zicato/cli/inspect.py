"""The commands that only look: `status`, `show`, `mutations` and `validate`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from zicato._util.hashing import digest
from zicato._util.text import count, one_line
from zicato.cli.common import (
    NO_EPOCH_YET,
    Output,
    hand_over,
    inside_pytest,
    json_option,
    open_project,
    open_workspace,
    workspace_option,
)
from zicato.contract.board import Board, is_node_id
from zicato.contract.brief import forbidden_ids
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.mutation.point import Point
from zicato.mutation.surface import Surface
from zicato.report.runs import side_by_side
from zicato.report.terminal import text
from zicato.report.terminal.rounds import challenger_table, improvement_lines
from zicato.report.terminal.text import Line
from zicato.report.view import NO_EPOCH, EpochView
from zicato.source.snapshot import take_snapshot

if TYPE_CHECKING:
    from zicato.jobs.evolve.plan import Structures


@click.command()
@workspace_option
@json_option
def status(workspace: str | None, output: Output) -> None:
    """Where things stand: the epoch, its champion and its latest rounds."""
    if (epoch := (store := open_workspace(workspace)).current()) is None:
        return output.show(NO_EPOCH, [NO_EPOCH_YET])
    view = EpochView(store, epoch)
    config, scores = view.config, view.scores(view.config.champion)
    closed = " (closed)" if config.closed_at else ""
    lines = [Line(f"Epoch {config.id}{closed}: {config.goal or 'no goal set'}")]
    champion = f"Champion: {config.champion} after {count(config.rounds, 'round')}"
    if scores:
        train = scores.train
        champion += f", train pass rate {train.mean_score:.0%}, loss {train.scalar:.3f}"
    lines.append(Line(champion))
    if view.improvement:
        lines += improvement_lines(view.improvement)
    if config.holdout:
        entries = count(len(config.holdout), "entry", "entries")
        lines.append(Line(f"Holdout: {entries}, asked {count(config.holdout_queries, 'time')}"))
    if view.open_round is not None:
        lines.append(Line(f"Round {config.rounds} is open. The next evolve resumes it.", "warning"))
    if rows := challenger_table(view.latest_rounds, output.width):
        lines += [Line(), *rows]
    return output.show(view.status_json(), lines)


@click.command()
@click.argument("entry")
@click.option("--generation", metavar="GEN", help="Only this generation's runs, as v3 or e0:v3.")
@workspace_option
@json_option
def show(entry: str, generation: str | None, workspace: str | None, output: Output) -> None:
    """An entry's stored runs: a tally by generation, and a passing run beside a failing one.

    For a marked test, any part of its node id will do if no other has it.
    """
    store = open_workspace(workspace)
    epoch, only = store.generation(generation)
    view, name = EpochView(store, epoch), _entry_named(entry, epoch.board)
    records = view.runs(name, [only] if generation else [])
    lines = side_by_side(epoch.board.by_id[name], records, output.width)
    output.show(view.runs_json(name, records), lines)


def _entry_named(typed: str, board: Board) -> str:
    if (name := re.sub(r"^[^:]*\.jsonl::", "", typed)) in board.by_id:
        return name
    tests = [entry for entry in board.by_id if is_node_id(entry) and name in entry]
    if len(tests) > 1:
        raise ConfigError(
            f'"{typed}" is in {len(tests)} ids, such as {tests[0]}. Give more of one.'
        )
    return tests[0] if tests else name


@click.command()
@workspace_option
@json_option
def mutations(workspace: str | None, output: Output) -> None:
    """The working tree's mutation points."""
    project = open_project(workspace)
    settings = project.settings
    forbidden = forbidden_ids(project.read_optional(settings.brief))
    points = Surface(settings.mutable_files).points(take_snapshot(project)).values()
    data = [
        {
            "id": point.id,
            "kind": point.kind,
            "path": point.path,
            "line": point.line,
            "attributes": point.attributes,
            "forbidden": point.id in forbidden,
            "content": point.content,
        }
        for point in points
    ]
    rows = [
        (
            point.id,
            point.kind,
            f"{point.path}:{point.line}",
            "forbidden" if point.id in forbidden else _limits(point),
            one_line(point.content, 28),
        )
        for point in points
    ]
    none = 'No mutation points. Put # zicato:mutable id="prompt" above a string or a number.'
    output.show(
        data,
        text.table(["id", "kind", "where", "limits", "now"], rows, output.width) or [Line(none)],
    )


def _limits(point: Point) -> str:
    shown = {key: value for key, value in point.attributes.items() if key != "format"}
    return " ".join(key if key == "examples" else f"{key}={value}" for key, value in shown.items())


@click.command()
@workspace_option
@json_option
def validate(workspace: str | None, output: Output) -> None:
    """Check the settings, the contract and the markers, as evolve would. Makes no run."""
    hand_over("validate", workspace, output)


@inside_pytest("validate")
def _validate(project: Project, structures: Structures, output: Output) -> None:
    from zicato.jobs.evolve.options import EvolveOptions
    from zicato.jobs.evolve.plan import Plan
    from zicato.jobs.evolve.project_checks import check_pools, require_points

    try:
        plan = Plan(project, EvolveOptions(), structures)
        live, warnings = plan.checked.live, list(plan.checked.warnings)
        points = plan.checked.surface.open_points(live.tree)
        warnings += check_pools(plan.checked, live.tree)[1]
    except ConfigError as error:
        output.show({"valid": False, "errors": list(error.problems)}, [])
        raise
    try:
        require_points(plan.checked, live.tree)
    except ConfigError as error:  # the gate and ordinary tests need none
        warnings.append(f"evolve cannot run: {error}")
    current, going_on = plan.workspace.current(), plan.find_epoch()
    changed = live.changed_since(current) if current and not going_on else []
    entries = count(len(plan.contract.board.entries), "entry", "entries")
    fate = f"goes on in epoch {going_on.id}" if going_on else "opens a new epoch"
    if changed:
        fate += f" (changed: {', '.join(changed)})"
    output.show(
        {
            "valid": True,
            "errors": [],
            "warnings": warnings,
            "contract_hash": digest(live.components),
            "epoch": going_on and going_on.id,
            "changed": changed,
        },
        [
            *(Line(f"warning: {warning}", "warning") for warning in warnings),
            Line(f"Valid: {entries}, {count(len(points), 'mutation point')}.", "good"),
            f"The next evolve {fate}.",
        ],
    )
