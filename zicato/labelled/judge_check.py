"""Runs a model grader on replies that the user has labelled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from zicato._util.tables.columns import as_text
from zicato._util.tables.reading import Row, read_rows
from zicato._util.text import last_line, one_line
from zicato.contract.board import Entry
from zicato.contract.kinds.base import Needs
from zicato.contract.loading import make_importable
from zicato.contract.models import provider_of
from zicato.contract.settings import Project
from zicato.errors import ConfigError, InfrastructureError, describe
from zicato.labelled.entries import convert_cell, read_context, read_reply, read_task, sampled
from zicato.llm.model import Model, load_backend
from zicato.llm.prices import PriceList
from zicato.running.billing import Bill, BillMeter
from zicato.running.graders.model import ModelTools, ask_inline_judge
from zicato.running.graders.user_code import BadVerdict
from zicato.running.result import RunResult

PROVIDER_CONCURRENCY = 8
"""How many calls are made at once, unless `concurrency` is set. A user's function gets one."""
_LABELS = {
    **dict.fromkeys(["pass", "passed", "true", "yes", "y", "1", "1.0", "good", "correct"], True),
    **dict.fromkeys(["fail", "failed", "false", "no", "n", "0", "0.0", "bad", "incorrect"], False),
    "right": True,
    "wrong": False,
}


class Columns(NamedTuple):
    """Names the columns of a file of labelled replies."""

    input: str
    output: str
    label: str
    context: Sequence[str] = ()


class Labelled(NamedTuple):
    """Holds one reply, and whether the user says that it passes."""

    line: int
    run: RunResult
    label: bool


class Grade(NamedTuple):
    """Holds what the grader said of one reply. `passed` is None if it gave no verdict."""

    passed: bool | None
    reason: str


def read_labelled(
    file: str, columns: Columns, entry: Entry, *, at: str | None, sample: int | None
) -> list[Labelled]:
    """Return the rows of a file, or raise `ConfigError` with every bad one."""
    required = [columns.input, columns.output, columns.label]
    rows = read_rows(Path(file), file, required, optional=columns.context, at=at)
    labelled = []
    problems = [] if rows else [f"{file}: has no rows."]
    for row in rows:
        try:
            label = convert_cell(row, columns.label, _read_label)
            labelled.append(Labelled(row.line, _as_run(row, columns, entry), label))
        except ValueError as problem:
            problems.append(f"{file}:{row.line}: {problem}")
    if problems:
        raise ConfigError(*problems)
    return [labelled[position] for position in sorted(sampled(rows, sample))]


def _read_label(cell: Any) -> bool:
    text = as_text(cell).strip()
    if text.lower() not in _LABELS:
        shown = repr(one_line(text, 40)) if text else "empty"
        raise ValueError(f"is {shown}. Write pass or fail, true or false, yes or no, or 1 or 0.")
    return _LABELS[text.lower()]


def _as_run(row: Row, columns: Columns, entry: Entry) -> RunResult:
    """Return a row as the run that a grader would be given."""
    chat = convert_cell(row, columns.input, read_task)
    reply = convert_cell(row, columns.output, read_reply)
    messages = [{"role": role, "content": text} for t in chat.turns for role, text in t.items()]
    return RunResult(
        entry_id=entry.id,
        input=messages[-1]["content"],
        final_output=reply,
        context=entry.context | read_context(row, columns.context, chat),
        transcript=[*messages, {"role": "assistant", "content": reply}],
        given=list(range(len(messages) - 1)),
    )


class ModelGraders:
    """Holds the rubrics and inline judges of an entry. A reply passes if it satisfies them all."""

    def __init__(self, project: Project, entry: Entry) -> None:
        """Raise `ConfigError` if the entry has no such grader, or the project has no model."""
        self._rubrics = [
            one
            for one in entry.expectations
            if one.checker.needs is Needs.MODEL and one.checker.has_verdict
        ]
        self._judges = [judge for judge in entry.judges if judge.needs_model]
        if not (self._rubrics or self._judges):
            raise ConfigError(
                f'entry "{entry.id}" has neither a rubric with a threshold nor an inline judge.'
            )
        settings = project.settings
        where = project.where("auxiliary_call_llm")
        if not (spec := settings.auxiliary_call_llm):
            raise ConfigError(f'{where}: missing. Name the model that grades, as "openai:MODEL".')
        make_importable(project)
        try:
            backend = load_backend(spec)
        except Exception as error:
            raise ConfigError(f"{where}: cannot be loaded: {one_line(describe(error))}") from None
        self.bill = Bill(PriceList(settings.prices))
        self._model = Model(backend, settings.outage_patience_seconds, BillMeter(self.bill))
        default = PROVIDER_CONCURRENCY if provider_of(spec) else 1
        self._concurrency = settings.concurrency or default

    def grade_all(self, runs: Sequence[RunResult]) -> Iterator[Grade]:
        """Yield a grade for each run, or raise `InfrastructureError` if an outage does not pass."""
        threads = ThreadPoolExecutor(self._concurrency)
        try:
            yield from threads.map(self._grade, runs)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _grade(self, run: RunResult) -> Grade:
        try:
            outcomes = [rubric.check(run, ModelTools(self._model)) for rubric in self._rubrics]
            found = [ask_inline_judge(self._model, judge, run) for judge in self._judges]
        except InfrastructureError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, BadVerdict) else describe(error)
            return Grade(None, last_line(cause))
        faults = [outcome.detail for outcome in outcomes if not outcome.score]
        faults += [violation.detail for violation in found if violation]
        reasons = faults or [outcome.detail for outcome in outcomes] or ["no violation was found"]
        return Grade(not faults, " ".join(reasons))
