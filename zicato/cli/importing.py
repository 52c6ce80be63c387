"""Implements `zicato board import`, which adds the rows of a file to the board as entries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zicato._util.importing import is_spec
from zicato._util.text import count, one_line
from zicato._util.text_files import MAX_FILE_BYTES
from zicato.cli.board import read_board
from zicato.cli.common import Output, combined, json_option, open_project, workspace_option
from zicato.contract.board import Entry
from zicato.contract.kinds.registry import find_kind, kind_names
from zicato.contract.kinds.rubric import rubric_spec
from zicato.contract.settings import Project
from zicato.errors import ConfigError, suggest
from zicato.report.terminal.text import Line
from zicato.workspace.files import rewrite_text

if TYPE_CHECKING:
    from zicato.labelled.entries import Layout
    from zicato.labelled.importing import Import

_WARNINGS_SHOWN = 20
"""A large table could fill the terminal with warnings. The JSON output has all of them."""
_ENTRIES_SHOWN = 3

table_options = combined(
    click.argument("file", type=click.Path(exists=True, dir_okay=False)),
    click.option(
        "--context",
        "context_columns",
        metavar="COLUMN",
        multiple=True,
        help="Put this column into the context. May be repeated.",
    ),
    click.option("--rows", metavar="PATH", help="The list or the sheet that holds the rows."),
    click.option(
        "--sample", type=click.IntRange(1), metavar="N", help="Use only N rows, chosen at random."
    ),
)
"""The argument and the options of each command that reads rows from a file."""


def ask_for_columns(file: str, rows: str | None, request: str) -> ConfigError:
    """Return the error for columns that were not given, which lists those of the file."""
    from zicato._util.tables.reading import list_columns

    return ConfigError(f"{file}: {request}", *list_columns(Path(file), file, at=rows))


def rubric_expectation(text: str) -> dict[str, Any]:
    if not text.strip():
        raise ConfigError("--rubric is empty. Say what a good reply does.")
    return {"kind": "rubric", "spec": rubric_spec(text)}


@click.command("import")
@table_options
@click.option(
    "--input",
    "inputs",
    metavar="COLUMN",
    multiple=True,
    help="The user's message, or a conversation. Repeat it to join several columns.",
)
@click.option("--expected", metavar="COLUMN", help="The right reply, or a list of right replies.")
@click.option(
    "--kind",
    metavar="KIND",
    help="How to compare a reply with it: answer, number, json, tool_calls, expected_text, regex "
    "or equals, which is the default for text.",
)
@click.option("--extract", metavar="REGEX", help="Expect only the first group of this pattern.")
@click.option("--rubric", metavar="TEXT", help="Let a model grade each reply by this text.")
@click.option("--predicate", metavar="SPEC", help="Grade each reply with this pkg.module:name.")
@click.option("--tag", "tags", metavar="NAME", multiple=True, help="A tag for every new entry.")
@click.option(
    "--tag-from", "tag_columns", metavar="COLUMN", multiple=True, help="Take tags from a column."
)
@click.option("--dry-run", is_flag=True, help="Show the result, and write nothing.")
@workspace_option
@json_option
def import_rows(
    *,
    file: str,
    inputs: tuple[str, ...],
    context_columns: tuple[str, ...],
    rows: str | None,
    sample: int | None,
    expected: str | None,
    kind: str | None,
    extract: str | None,
    rubric: str | None,
    predicate: str | None,
    tags: tuple[str, ...],
    tag_columns: tuple[str, ...],
    dry_run: bool,
    workspace: str | None,
    output: Output,
) -> None:
    """Add an entry for each row of a CSV, TSV, JSON, JSONL, YAML or Excel file.

    A COLUMN is a name, a dotted path such as inputs.question, or a position from 0. To list the
    columns, give only the FILE. Rows that the board already has are skipped.
    """
    from zicato.labelled.entries import Layout, NoAnswer
    from zicato.labelled.importing import plan_import

    if not inputs:
        raise ask_for_columns(file, rows, "name the column of the user's message with --input.")
    layout = Layout(
        input=inputs[0],
        more_inputs=inputs[1:],
        expected=expected,
        kind=kind and _known_kind(kind),
        extract=None if extract is None else _pattern(extract),
        expectation=_shared_expectation(rubric, predicate, others=[expected, kind, extract]),
        tags=tags,
        tag_columns=tag_columns,
        context_columns=context_columns,
    )
    project = open_project(workspace)
    lines, board = read_board(project)
    try:
        planned = plan_import(file, layout, board, at=rows, sample=sample)
    except NoAnswer:
        request = "say how to grade a reply, with --expected COLUMN, --rubric or --predicate."
        raise ask_for_columns(file, rows, request) from None
    planned.warnings += _setup_warnings(project, planned.kind, predicate)
    planned.warnings += _unused_columns(file, rows, layout)
    text = "\n".join([*lines, *planned.lines.values(), ""])
    if len(text.encode()) > MAX_FILE_BYTES:
        raise ConfigError(
            f"{file}: the board would be larger than the limit of {MAX_FILE_BYTES // 2**20} MB. "
            "Import a part of it with --sample."
        )
    if planned.lines and not dry_run:
        rewrite_text(project.board, text)
    preview = [json.loads(line) for line in islice(planned.lines.values(), _ENTRIES_SHOWN)]
    output.show(
        {
            "added": list(planned.lines),
            "skipped": planned.skipped,
            "warnings": planned.warnings,
            "preview": preview,
        },
        [
            *(line for entry in preview for line in _entry_lines(entry, output.width)),
            *_summary(
                planned,
                project.settings.board,
                is_default_kind=not (kind or layout.has_assertions),
                dry_run=dry_run,
            ),
        ],
    )


def _known_kind(kind: str) -> str:
    name = kind.strip().lower()
    if name in ("rubric", "predicate"):
        raise ConfigError(f"--kind: use --{name} instead. Give it a right answer with --context.")
    try:
        find_kind(name)
    except KeyError:
        raise ConfigError(f'--kind: no kind "{kind}". {suggest(name, kind_names())}') from None
    except ValueError as error:
        raise ConfigError(f"--kind: {error}") from None
    return name


def _pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ConfigError(f"--extract: not a valid regular expression: {error}.") from None
    if not pattern.groups:
        raise ConfigError("--extract: put parentheses around the answer, as in '#### (.+)'.")
    return pattern


def _shared_expectation(
    rubric: str | None, predicate: str | None, *, others: list[str | None]
) -> dict[str, Any] | None:
    """Return the expectation that an option gives to every row, if one does."""
    if rubric is None and predicate is None:
        return None
    if sum(option is not None for option in [rubric, predicate, *others]) > 1:
        raise ConfigError(
            "--rubric and --predicate each replace --expected, --kind and --extract, so give only "
            "one way to grade. To show the grader a right answer, use --context COLUMN."
        )
    if predicate is not None and not is_spec(predicate):
        raise ConfigError(f'--predicate: "{predicate}" is no callable. Write "pkg.module:name".')
    return (
        {"kind": "predicate", "spec": predicate} if rubric is None else rubric_expectation(rubric)
    )


def _setup_warnings(project: Project, kind: str, predicate: str | None) -> Iterator[str]:
    """Yield what the project still lacks to grade the new entries."""
    from zicato.running.callables import spec_problem

    if kind == "rubric" and not project.settings.auxiliary_call_llm:
        yield 'a rubric needs a model. Set auxiliary_call_llm = "openai:MODEL" in [tool.zicato].'
    if problem := spec_problem(project, "predicate", predicate):
        yield f"--predicate: {problem}"


def _unused_columns(file: str, rows: str | None, layout: Layout) -> Iterator[str]:
    """Yield a warning for each column that the user has probably meant to use."""
    from zicato._util.tables.reading import first_row_columns

    columns = {
        name.partition(".")[0]
        for name in first_row_columns(Path(file), file, layout.input, at=rows)
    }
    for tag in columns.intersection(layout.tags):
        yield f'every entry gets the word "{tag}" as its tag. For that column, use --tag-from.'
    used = {
        name.partition(".")[0]
        for name in (layout.input, *layout.more_inputs, *layout.context_columns)
    }
    for name in columns.intersection(["choices", "options"]) - used:
        yield f'your agent is not shown the column "{name}". To show it, add --input {name}.'


def _entry_lines(data: dict[str, Any], width: int) -> Iterator[Line]:
    """Yield a few lines that show a new entry."""
    entry = Entry.model_validate(data)
    earlier = count(len(entry.messages) - 1, "earlier message")
    facts = {
        "input": (f"(after {earlier}) " if entry.turns else "") + entry.script[-1],
        "expects": "; ".join(one.describe() for one in entry.expectations),
        "tags": ", ".join(entry.tags),
        "context": json.dumps(entry.context, ensure_ascii=False) if entry.context else "",
    }
    yield Line(entry.id)
    for label, text in facts.items():
        if text:
            yield Line(f"  {label + ':':<9}{one_line(text, max(width - 12, 40))}")


def _summary(
    planned: Import, board: str, *, is_default_kind: bool, dry_run: bool
) -> Iterator[Line]:
    """Yield the warnings, what was added, and what to do next."""
    if planned.lines:
        yield Line()
    yield from (Line(f"warning: {text}", "warning") for text in planned.warnings[:_WARNINGS_SHOWN])
    if (more := len(planned.warnings) - _WARNINGS_SHOWN) > 0:
        yield Line(f"... and {count(more, 'more warning')}, which --json lists.", "warning")
    added = f"{'Would add' if dry_run else 'Added'} {count(len(planned.lines), 'entry', 'entries')}"
    skipped = f"; {count(planned.skipped, 'row')} already there" if planned.skipped else ""
    yield Line(f"{added} to {board}{skipped}.")
    if planned.lines and is_default_kind and planned.kind == "equals":
        yield Line(
            "A reply must equal its answer exactly. With --kind answer or --kind number, its "
            "formatting does not matter."
        )
    if not dry_run:
        yield Line("Next: `zicato eval` scores your agent on the board.")
