"""`zicato board`: reading and editing `board.jsonl`. An edit leaves all other lines as they are."""

from __future__ import annotations

import json
from typing import Any

import click

from zicato._util.text import count, json_problem, one_line, parse_json
from zicato.cli.common import (
    Output,
    hand_over,
    inside_pytest,
    json_option,
    open_project,
    workspace_option,
)
from zicato.contract.board import Board, Entry, is_node_id, parse_board
from zicato.contract.settings import Project
from zicato.errors import ConfigError, suggest
from zicato.report.terminal import text
from zicato.source.snapshot import files_with_marker
from zicato.workspace.files import rewrite_text


@click.group()
def board() -> None:
    """The tasks on which generations are compared."""


def read_board(project: Project) -> tuple[list[str], Board]:
    source = project.read_optional(name := project.settings.board)
    return source.removesuffix("\n").split("\n") if source else [], parse_board(source, name)


def write_board(project: Project, lines: list[str]) -> Board:
    """Only if the result is a valid board."""
    source = "".join(f"{line}\n" for line in lines)
    result = parse_board(source, project.settings.board)
    rewrite_text(project.board, source)
    return result


@board.command("list")
@workspace_option
@json_option
def list_entries(workspace: str | None, output: Output) -> None:
    """The entries, marked tests too. With --json, as they are written."""
    if files_with_marker(project := open_project(workspace)):
        hand_over("board list", workspace, output)
    _list(project, None, output)


@inside_pytest("board list")
def _list(project: Project, structures: object, output: Output) -> None:
    lines, parsed = read_board(project)
    rows = [
        (
            entry.id,
            entry.kind,
            ",".join(entry.tags),
            ",".join(expectation.kind for expectation in entry.expectations),
            one_line(entry.said[0], 60),
        )
        for entry in parsed.entries
    ]
    table = text.table(["id", "kind", "tags", "expects", "input"], rows, output.width)
    tests = [(test.id, ",".join(test.tags)) for test in project.tests]
    if tests:  # node ids are long, and are left whole so that they can be copied
        table += [text.Line()] if table else []
        table += [text.Line(f"{name}  {tags}".rstrip()) for name, tags in tests]
    table += [text.Line(f"warning: {note}", "warning") for note in project.tests_left_out]
    data = [json.loads(lines[number - 1]) for number in parsed.lines.values()]
    data += [
        {"id": test.id, "kind": test.kind}
        | test.model_dump(include=set(Entry.model_fields), exclude_defaults=True)
        for test in project.tests
    ]
    output.show(
        data, table or [text.Line("The board is empty. Add to it with `zicato board add`.")]
    )


@board.command()
@click.argument("entry")
@click.option("--input", "message", metavar="TEXT", help="The user's message.")
@click.option("--expected", metavar="TEXT", help="What the reply must equal.")
@click.option("--contains", metavar="TEXT", multiple=True, help="What the reply must contain.")
@click.option("--tag", "tags", metavar="NAME", multiple=True)
@workspace_option
@json_option
def add(
    entry: str,
    message: str | None,
    expected: str | None,
    contains: tuple[str, ...],
    tags: tuple[str, ...],
    workspace: str | None,
    output: Output,
) -> None:
    """Add an entry. ENTRY is its id, or the whole entry as a JSON object."""
    try:
        data: dict[str, Any] = (
            parse_json(entry) if entry.lstrip().startswith("{") else {"id": entry}
        )
    except json.JSONDecodeError as error:
        raise ConfigError(f"the entry is {json_problem(error)}") from None
    wanted = [{"kind": "equals", "spec": expected}] if expected is not None else []
    wanted += [{"kind": "expected_text", "spec": part} for part in contains]
    extras = {"input": message, "tags": list(tags) or None}
    given: dict[str, Any] = {key: value for key, value in extras.items() if value is not None}
    if wanted:
        given |= {"expectation": wanted[0]} if len(wanted) == 1 else {"expectations": wanted}
    project = open_project(workspace)
    line = json.dumps(data | given, ensure_ascii=False)
    result = write_board(project, [*read_board(project)[0], line])
    size = count(len(result.entries), "entry", "entries")
    output.show(data | given, [f"Added. The board has {size}."])


@board.command()
@click.argument("ids", nargs=-1, required=True)
@workspace_option
@json_option
def remove(ids: tuple[str, ...], workspace: str | None, output: Output) -> None:
    """Remove entries by id."""
    project = open_project(workspace)
    lines, parsed = read_board(project)
    if unknown := [name for name in ids if name not in parsed.lines]:
        if is_node_id(unknown[0]):
            raise ConfigError(f'"{unknown[0]}" is a test. Remove its marker in its own file.')
        raise ConfigError(
            f'{project.settings.board}: no entry "{unknown[0]}". '
            f"{suggest(unknown[0], parsed.lines)}"
        )
    gone = {parsed.lines[name] for name in ids}
    result = write_board(
        project, [line for number, line in enumerate(lines, 1) if number not in gone]
    )
    size = count(len(result.entries), "entry", "entries")
    output.show({"removed": list(ids)}, [f"Removed {', '.join(ids)}. The board has {size}."])
