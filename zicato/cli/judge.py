"""Implements `zicato judge check`, which compares a model grader with the user's own labels."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from zicato._util.redaction import Redactor
from zicato._util.text import count
from zicato.cli.board import read_board
from zicato.cli.common import NO_VERDICT, Output, json_option, open_project
from zicato.cli.importing import ask_for_columns, rubric_expectation, table_options
from zicato.contract.board import Entry
from zicato.contract.models import key_warning
from zicato.contract.settings import Project
from zicato.errors import ConfigError, InfrastructureError, suggest
from zicato.report.money import cost_sentences
from zicato.report.terminal.judge_check import agreement_lines, disagreement_lines
from zicato.report.terminal.text import Line
from zicato.running.billing import Bill, Costs
from zicato.stats.agreement import measure_agreement

if TYPE_CHECKING:
    from zicato.labelled.judge_check import Grade, Labelled, ModelGraders

_MEASURES = ("agreement", "kappa", "false_pass", "false_fail")


@click.group()
def judge() -> None:
    """Check a model that grades your agent."""


@judge.command()
@table_options
@click.option("--input", "input_column", metavar="COLUMN", help="What the agent replied to.")
@click.option("--output", "output_column", metavar="COLUMN", help="The agent's reply.")
@click.option("--label", "label_column", metavar="COLUMN", help="Your verdict: pass or fail.")
@click.option("--rubric", metavar="TEXT", help="The rubric to check.")
@click.option("--entry", metavar="ID", help="Check the rubrics and inline judges of this entry.")
@json_option
def check(
    *,
    file: str,
    input_column: str | None,
    context_columns: tuple[str, ...],
    rows: str | None,
    sample: int | None,
    output_column: str | None,
    label_column: str | None,
    rubric: str | None,
    entry: str | None,
    output: Output,
) -> None:
    """Measure how often a model grader agrees with your labels, and show where it does not.

    FILE is read as by `zicato board import`. Each row costs one model call for each grader.
    """
    from zicato.labelled.judge_check import Columns, ModelGraders, read_labelled

    if input_column is None or output_column is None or label_column is None:
        raise ask_for_columns(file, rows, "name its columns with --input, --output and --label.")
    project = open_project(None)
    graded_by = _entry_to_check(project, rubric, entry)
    columns = Columns(input_column, output_column, label_column, context_columns)
    labelled = read_labelled(file, columns, graded_by, at=rows, sample=sample)
    graders = ModelGraders(project, graded_by)
    if warning := key_warning(project.settings.auxiliary_call_llm or "", os.environ):
        output.say(Line(f"warning: {warning}", "warning"))
    grades, stop = _grade(graders, labelled)
    redact = Redactor(os.environ, project.root)
    pairs = list(zip(labelled, grades, strict=False))
    if not _show(output, file, pairs, graders.bill, redact, stop=redact(stop)):
        sys.exit(NO_VERDICT)


def _entry_to_check(project: Project, rubric: str | None, name: str | None) -> Entry:
    if rubric is not None and name is None:
        return Entry.model_validate(
            {"id": "_", "input": "", "expectation": rubric_expectation(rubric)}
        )
    if rubric is not None or name is None:
        raise ConfigError("give either --rubric TEXT or --entry ID, to say which grader to check.")
    _, board = read_board(project)
    if name not in board.by_id:
        raise ConfigError(
            f'{project.settings.board}: no entry "{name}". {suggest(name, board.by_id)}'
        )
    return board.by_id[name]


def _grade(graders: ModelGraders, labelled: list[Labelled]) -> tuple[list[Grade], str]:
    """Return the grades, and why there are fewer than rows, if so."""
    grades: list[Grade] = []
    graded = graders.grade_all([row.run for row in labelled])
    is_hidden = not sys.stderr.isatty()
    try:
        with click.progressbar(graded, len(labelled), "Grading", is_hidden, file=sys.stderr) as bar:
            grades.extend(bar)
    except InfrastructureError as error:
        return grades, f"the model could not be called: {error}"
    except KeyboardInterrupt:
        return grades, "interrupted."
    return grades, ""


def _show(
    output: Output,
    file: str,
    pairs: list[tuple[Labelled, Grade]],
    bill: Bill,
    redact: Redactor,
    *,
    stop: str,
) -> bool:
    """Print the result, and return whether it has measures.

    A check that stopped has none, because the first rows of a file are no random sample.
    """
    verdicts = [(row.label, grade.passed) for row, grade in pairs if grade.passed is not None]
    ungraded = [
        {"line": row.line, "error": redact(grade.reason)}
        for row, grade in pairs
        if grade.passed is None
    ]
    disagreements = [
        {
            "line": row.line,
            "input": redact(row.run.input),
            "output": redact(row.run.final_output),
            "label": row.label,
            "grade": grade.passed,
            "reason": redact(grade.reason),
        }
        for row, grade in pairs
        if grade.passed not in (None, row.label)
    ]
    lines = list(disagreement_lines(file, disagreements, output.width))
    found = measure_agreement(verdicts) if verdicts and not stop else None
    if found:
        lines += agreement_lines(found, [label for label, _ in verdicts])
    if ungraded:
        text = f"the figures leave out {count(len(ungraded), 'row')} that the grader did not grade."
        first = f"{file}:{ungraded[0]['line']}: {ungraded[0]['error']}"
        lines += [Line(f"warning: {text}", "warning"), Line(f"  {first}")]
    if stop:
        lines.append(Line(f"No verdict. Stopped after {count(len(pairs), 'row')}: {stop}", "bad"))
    usage = bill.total()
    lines.append(
        Line(f"Used {count(usage.calls, 'model call')} and {count(usage.tokens, 'token')}.")
    )
    lines += map(Line, cost_sentences(Costs(by_role={"grader": usage})))
    output.show(
        {
            "graded": len(verdicts),
            **(asdict(found) if found else dict.fromkeys(_MEASURES)),
            "disagreements": disagreements,
            "ungraded": ungraded,
            "usage": usage.model_dump(),
            "stopped": stop or None,
        },
        lines,
    )
    return found is not None
