"""Defines the commands that change nothing: `status`, `show`, `mutations` and `validate`."""

from __future__ import annotations

import re

import click

from zicato._util.hashing import digest
from zicato._util.text import count, one_line
from zicato.cli.common import (
    NO_EPOCH_YET,
    Output,
    json_option,
    open_project,
    open_workspace,
    workspace_option,
)
from zicato.cli.handover import InPytest, continue_in_pytest
from zicato.contract.board import Board, is_node_id
from zicato.contract.brief import forbidden_ids
from zicato.errors import ConfigError, suggest
from zicato.mutation.point import Point
from zicato.mutation.surface import Surface
from zicato.report.terminal import text
from zicato.report.terminal.rounds import challenger_table, improvement_lines
from zicato.report.terminal.runs import side_by_side
from zicato.report.terminal.text import Line
from zicato.report.view import NO_EPOCH, EpochView, runs_json
from zicato.source.snapshot import take_snapshot
from zicato.workspace.results import Results


@click.command()
@workspace_option
@json_option
def status(workspace: str | None, output: Output) -> None:
    """Show the current epoch, its champion and its latest rounds."""
    store = open_workspace(workspace)
    epoch = store.current()
    if epoch is None:
        output.show(NO_EPOCH, [NO_EPOCH_YET])
        return
    view = EpochView(store, epoch)
    config = view.config
    closed = " (closed)" if config.closed_at else ""
    lines = [Line(f"Epoch {config.id}{closed}: {config.goal or 'no goal set'}")]
    champion = f"Champion: {config.champion} after {count(config.rounds, 'round')}"
    if scores := view.scores(config.champion):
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
    output.show(view.status_json(), lines)


@click.command()
@click.argument("entry")
@click.option("--generation", metavar="GEN", help="Show only its runs, such as v3 or e0:v3.")
@click.option("--result", metavar="ID", help="Show the runs of this result of eval or compare.")
@workspace_option
@json_option
def show(
    entry: str, generation: str | None, result: str | None, workspace: str | None, output: Output
) -> None:
    """Show an entry's stored runs, with their traces.

    You see how often each version passed, and a passing run beside a failing one. The runs are
    those of the current epoch or, if there is none, of the latest eval.
    For a marked test, ENTRY can be any part of its node id that no other test has.
    """
    if generation and result:
        raise click.UsageError("Give --generation or --result, not both.")
    store = open_workspace(workspace)
    results = Results(store.folder)
    stored = results.get(result) if result else None
    if not (stored or generation or store.current()):
        stored = results.latest(with_entry=_without_board_file(entry))
    if stored:
        board = stored.board()
        name = _entry_named(entry, board)
        if name not in board.by_id:
            raise ConfigError(f'{stored.id} has no entry "{name}". {suggest(name, board.by_id)}')
        order = stored.header.variants
        latest = {
            (order.index(r.generation), r.replicate): r for r in stored.runs() if r.entry == name
        }
        records = [latest[key] for key in sorted(latest)]
        source = {"epoch": None, "result": stored.id}
    else:
        epoch, only = store.generation(generation)
        board = epoch.board
        name = _entry_named(entry, board)
        records = EpochView(store, epoch).runs(name, [only] if generation else [])
        source = {"epoch": epoch.id, "result": None}
    lines = side_by_side(board.by_id[name], records, output.width)
    output.show({**source, **runs_json(name, records)}, lines)


def _without_board_file(typed: str) -> str:
    return re.sub(r"^[^:]*\.jsonl::", "", typed)


def _entry_named(typed: str, board: Board) -> str:
    """Return the id of the entry that the user means by an id, a node id or a part of one."""
    name = _without_board_file(typed)
    if name in board.by_id:
        return name
    tests = [entry for entry in board.by_id if is_node_id(entry) and name in entry]
    if len(tests) > 1:
        raise ConfigError(
            f'"{typed}" is in {len(tests)} ids, such as {tests[0]}. Type more of the id that '
            "you mean."
        )
    return tests[0] if tests else name


@click.command()
@workspace_option
@json_option
def mutations(workspace: str | None, output: Output) -> None:
    """List the working tree's mutation points."""
    project = open_project(workspace)
    settings = project.settings
    forbidden = forbidden_ids(project.read_optional(settings.brief))
    surface, tree = Surface.of_settings(settings), take_snapshot(project)
    for warning in surface.check(project, tree):
        output.say(Line(f"warning: {warning}", "warning"))
    points = surface.points(tree).values()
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
    """Return the attributes of a point's marker, in short."""
    shown = {key: value for key, value in point.attributes.items() if key != "format"}
    return " ".join(key if key == "examples" else f"{key}={value}" for key, value in shown.items())


@click.command()
@workspace_option
@json_option
def validate(workspace: str | None, output: Output) -> None:
    """Check the project as evolve would, without making a run.

    This covers the settings, the contract and the markers.
    """
    continue_in_pytest(_validate, workspace, output)


def _validate(given: InPytest) -> None:
    """Run evolve's checks, and say which epoch the next evolve would use."""
    from zicato.jobs.evolve.options import EvolveOptions
    from zicato.jobs.evolve.plan import Plan
    from zicato.jobs.evolve.project_checks import check_pools, require_points
    from zicato.workspace.board_health import board_findings

    output = given.output
    try:
        plan = Plan(given.project, EvolveOptions(), given.structures)
        live = plan.checked.live
        warnings = list(plan.checked.warnings)
        points = plan.checked.surface.patchable_points(live.tree)
        warnings += check_pools(plan.checked, live.tree)[1]
    except ConfigError as error:
        output.show({"valid": False, "errors": list(error.problems)}, [])
        raise
    try:
        require_points(plan.checked, live.tree)
    except ConfigError as error:  # The gate and ordinary tests need no mutation points.
        warnings.append(f"evolve cannot run: {error}")
    current = plan.workspace.current()
    continued = plan.find_epoch()
    holdout = continued.config.holdout if continued else plan.new_holdout()
    warnings += [
        f"{found.summary} {found.remedy}" for found in board_findings(plan.contract.board, holdout)
    ]
    changed = live.changed_since(current) if current and not continued else []
    entries = count(len(plan.contract.board.entries), "entry", "entries")
    next_step = f"goes on in epoch {continued.id}" if continued else "opens a new epoch"
    if changed:
        next_step += f" (changed: {', '.join(changed)})"
    output.show(
        {
            "valid": True,
            "errors": [],
            "warnings": warnings,
            "contract_hash": digest(live.components),
            "epoch": continued and continued.id,
            "changed": changed,
        },
        [
            *(Line(f"warning: {warning}", "warning") for warning in warnings),
            Line(f"Valid: {entries}, {count(len(points), 'mutation point')}.", "good"),
            f"The next evolve {next_step}.",
        ],
    )
