"""Implements `zicato board import`, which adds the rows of a table to the board as entries."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import click

from zicato._util.hashing import digest
from zicato._util.tables import read_rows
from zicato._util.text import count, one_line
from zicato.cli.board import read_board, write_board
from zicato.cli.common import Output, json_option, open_project, workspace_option
from zicato.contract.board import parse_line
from zicato.contract.kinds.registry import BUILT_IN as KINDS
from zicato.errors import ConfigError
from zicato.report.terminal.text import Line

_KIND_CHOICES = [name for name, kind in KINDS.items() if kind.typed_as == "text"]
_WARNINGS_SHOWN = 20
"""A large table could fill the terminal with warnings. The JSON output has all of them."""


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--input", "input_column", metavar="COLUMN", required=True, help="The user's message."
)
@click.option(
    "--expected", "expected_column", metavar="COLUMN", required=True, help="The right reply."
)
@click.option("--kind", type=click.Choice(_KIND_CHOICES), default="equals")
@click.option("--tag", "tags", metavar="NAME", multiple=True, help="For every new entry.")
@workspace_option
@json_option
def import_rows(
    file: str,
    input_column: str,
    expected_column: str,
    kind: str,
    tags: tuple[str, ...],
    workspace: str | None,
    output: Output,
) -> None:
    """Append the rows of a CSV, TSV, JSON or JSONL file. Those already there are skipped."""
    project = open_project(workspace)
    lines, existing = read_board(project)
    added = []
    problems = []
    warnings = []
    # For each input, the specs of this kind that it has. The inner dict is an ordered set.
    answers: dict[str | None, dict[str, None]] = {}
    for entry in existing.entries:
        answers.setdefault(entry.input, {}).update(
            (e.spec, None) for e in entry.expectations if e.kind == kind
        )

    rows = read_rows(Path(file), file, [input_column, expected_column])
    for row in rows:
        where = f"{file}:{row.line}"
        if empty := [column for column, cell in row.cells.items() if not cell.strip()]:
            problems.append(f'{where}: "{empty[0]}" is empty. Fill it, or drop the row.')
            continue
        message = row.cells[input_column].strip()
        expected = row.cells[expected_column].strip()
        name = _stable_id(message, expected)
        known = answers.setdefault(message, {})
        # Ids are compared too, so that an entry that the user has edited is not imported again.
        if name in existing.by_id or expected in known:
            continue
        if known and KINDS[kind].is_exclusive:
            warnings.append(
                f"{where}: the same input also expects {one_line(next(iter(known)), 40)!r}, "
                "so one must fail."
            )
        data: dict[str, Any] = {
            "id": name,
            "input": message,
            "expectation": {"kind": kind, "spec": expected},
        }
        if tags:
            data["tags"] = tags
        line = json.dumps(data, ensure_ascii=False)
        try:
            parse_line(line, where)
        except ConfigError as error:
            problems += error.problems
        known[expected] = None
        added.append(name)
        lines.append(line)
    if problems:
        raise ConfigError(*problems)
    if not rows:
        raise ConfigError(f"{file}: has no rows under its header.")
    if added:
        write_board(project, lines)

    skipped = len(rows) - len(added)
    summary = f"Added {count(len(added), 'entry', 'entries')} to {project.settings.board}"
    output.show(
        {"added": added, "skipped": skipped, "warnings": warnings},
        [
            *(Line(warning, "warning") for warning in warnings[:_WARNINGS_SHOWN]),
            summary + (f"; {count(skipped, 'row')} already there." if skipped else "."),
            "Next: `zicato eval` scores your agent on the board.",
        ],
    )


def _stable_id(message: str, expected: str) -> str:
    """Return an id made from a row's content, so that neither its position nor its file matters."""
    first_words = re.findall(r"[^\W_]+", message.lower())[:4]
    slug = "_".join(first_words)[:24].rstrip("_")
    return f"{slug}-{digest([message, expected])[:12]}".lstrip("-")
