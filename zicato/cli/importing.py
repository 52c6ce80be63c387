"""`zicato board import`: rows of a table as entries."""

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
from zicato.errors import ConfigError
from zicato.report.terminal.text import Line


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--input", "input_column", metavar="COLUMN", required=True, help="The user's message."
)
@click.option(
    "--expected", "expected_column", metavar="COLUMN", required=True, help="The right reply."
)
@click.option("--kind", type=click.Choice(["equals", "expected_text", "regex"]), default="equals")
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
    ids, added, problems, warnings = set(existing.by_id), [], [], []
    answers: dict[str | None, dict[str, None]] = {}  # in order, so that the first is at hand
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
        message, expected = row.cells[input_column].strip(), row.cells[expected_column].strip()
        name, known = _stable_id(message, expected), answers.setdefault(message, {})
        if name in ids or expected in known:  # by id too, so that an edited entry does not return
            continue
        if known and kind == "equals":
            warnings.append(
                f"{where}: the same input also expects {one_line(next(iter(known)), 40)!r}, "
                "so one must fail."
            )
        data: dict[str, Any] = {
            "id": name,
            "input": message,
            "expectation": {"kind": kind, "spec": expected},
        }
        line = json.dumps(data | ({"tags": tags} if tags else {}), ensure_ascii=False)
        try:
            parse_line(line, where)
        except ConfigError as error:
            problems += error.problems
        known[expected] = None
        added.append(name)
        lines.append(line)
    if problems or not rows:
        raise ConfigError(*problems or [f"{file}: has no rows under its header."])
    if added:
        write_board(project, lines)

    skipped = len(rows) - len(added)
    summary = f"Added {count(len(added), 'entry', 'entries')} to {project.settings.board}"
    output.show(
        {"added": added, "skipped": skipped, "warnings": warnings},
        [
            *(Line(warning, "warning") for warning in warnings[:20]),
            summary + (f"; {count(skipped, 'row')} already there." if skipped else "."),
        ],
    )


def _stable_id(message: str, expected: str) -> str:
    """From the row's content, so neither its position nor its file matters."""
    slug = "_".join(re.findall(r"[^\W_]+", message.lower())[:4])[:24].rstrip("_")
    return f"{slug}-{digest([message, expected])[:12]}".lstrip("-")
