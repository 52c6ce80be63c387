"""Defines `zicato board`, which reads and edits `board.jsonl`. An edit changes no other line."""

from __future__ import annotations

import json
from typing import Any

import click

from zicato._util.strict_json import json_problem, parse_json
from zicato._util.text import count, one_line
from zicato.cli.common import (
    Output,
    json_option,
    open_project,
    workspace_option,
)
from zicato.cli.handover import InPytest, continue_in_pytest
from zicato.contract.board import Board, Entry, is_node_id, parse_board
from zicato.contract.settings import Project
from zicato.errors import ConfigError, suggest
from zicato.report.terminal import text
from zicato.source.snapshot import files_with_marker
from zicato.workspace.files import rewrite_text


@click.group()
def board() -> None:
    """List, edit and check the tasks that generations are tested on."""


def read_board(project: Project) -> tuple[list[str], Board]:
    """Return the lines of the board file, and the board that they hold."""
    name = project.settings.board
    source = project.read_optional(name)
    lines = source.removesuffix("\n").split("\n") if source else []
    return lines, parse_board(source, name)


def _write_board(project: Project, lines: list[str]) -> Board:
    """Write the board file and return its board. If that is not valid, raise and write nothing."""
    source = "".join(f"{line}\n" for line in lines)
    result = parse_board(source, project.settings.board)
    rewrite_text(project.board, source)
    return result


@board.command("list")
@workspace_option
@json_option
def list_entries(workspace: str | None, output: Output) -> None:
    """List the entries, including marked tests. With --json, print them in full."""
    project = open_project(workspace)
    if files_with_marker(project):  # Only pytest can find marked tests.
        continue_in_pytest(_list_in_pytest, workspace, output)
    _list(project, output)


def _list_in_pytest(given: InPytest) -> None:
    _list(given.project, given.output)


def _list(project: Project, output: Output) -> None:
    """Print a table of the board file's entries, and then the marked tests."""
    lines, parsed = read_board(project)
    rows = [
        (
            entry.id,
            entry.kind,
            ",".join(entry.tags),
            ",".join("not " * one.is_negated + one.kind for one in entry.expectations),
            one_line(entry.task_texts[0], 60),
        )
        for entry in parsed.entries
    ]
    table = text.table(["id", "kind", "tags", "expects", "input"], rows, output.width)
    tests = [(test.id, ",".join(test.tags)) for test in project.tests]
    if tests:  # Node ids are too long for the table, and must stay whole to be copied.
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
@click.option("--tag", "tags", metavar="NAME", multiple=True, help="A tag. May be repeated.")
@workspace_option
@json_option
def add(
    *,
    entry: str,
    message: str | None,
    expected: str | None,
    contains: tuple[str, ...],
    tags: tuple[str, ...],
    workspace: str | None,
    output: Output,
) -> None:
    """Add an entry. ENTRY is its id, or the whole entry as a JSON object."""
    data = _parse_entry(entry)
    if message is not None:
        data["input"] = message
    if tags:
        data["tags"] = list(tags)
    expectations = [{"kind": "equals", "spec": expected}] if expected is not None else []
    expectations += [{"kind": "expected_text", "spec": part} for part in contains]
    if len(expectations) == 1:
        data["expectation"] = expectations[0]
    elif expectations:
        data["expectations"] = expectations
    project = open_project(workspace)
    lines, _ = read_board(project)
    result = _write_board(project, [*lines, json.dumps(data, ensure_ascii=False)])
    size = count(len(result.entries), "entry", "entries")
    output.show(data, [f"Added. The board has {size}."])


def _parse_entry(argument: str) -> dict[str, Any]:
    """Return the fields that the argument of `board add` gives: a JSON object, or only an id."""
    if not argument.lstrip().startswith("{"):
        return {"id": argument}
    try:
        return dict(parse_json(argument))
    except json.JSONDecodeError as error:
        raise ConfigError(f"the entry is {json_problem(error)}") from None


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
    removed = {parsed.lines[name] for name in ids}
    kept = [line for number, line in enumerate(lines, 1) if number not in removed]
    result = _write_board(project, kept)
    size = count(len(result.entries), "entry", "entries")
    output.show({"removed": list(ids)}, [f"Removed {', '.join(ids)}. The board has {size}."])
