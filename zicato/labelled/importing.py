"""Works out which entries a file adds to a board, and what is doubtful about them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zicato._util.hashing import digest
from zicato._util.tables.columns import is_position
from zicato._util.tables.reading import Row, read_rows
from zicato._util.text import count, one_line
from zicato.contract.board import Board, Entry, check_line_length, validate_line
from zicato.contract.expectations import Expectation
from zicato.errors import ConfigError
from zicato.labelled.entries import (
    SYSTEM_KEY,
    Layout,
    NewEntry,
    NoAnswer,
    build_entry,
    default_kind,
    list_in,
    sampled,
)
from zicato.labelled.promptfoo import looks_like_assertion
from zicato.workspace.board_health import label_inside_label, reply_of

_LONG_ANSWER_WORDS = 15
"""An agent is unlikely to write a longer answer word for word."""
_WORKED_SOLUTION = re.compile(r"^\s*#### |\\boxed\{|<<[^<>]+=[^<>]+>>", re.MULTILINE)
_TOTAL_ROW = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_NO_VALUE = re.compile(r"nan|NaN|#N/A|#(DIV/0|REF|VALUE|NUM)!|#NAME\?")


@dataclass
class Import:
    """Holds the outcome of reading a file. Nothing has been written."""

    kind: str
    lines: dict[str, str] = field(default_factory=dict)
    """The board's line for each new entry, by id."""
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)


def plan_import(
    file: str, layout: Layout, board: Board, *, at: str | None, sample: int | None
) -> Import:
    """Return the entries that a file would add, or raise `ConfigError` with every bad row.

    Raises `NoAnswer` if the layout has no way to grade even the first row.
    """
    columns = [layout.input, *layout.more_inputs, *filter(None, [layout.expected])]
    optional = [*layout.tag_columns, *layout.context_columns]
    rows = read_rows(Path(file), file, columns, optional=optional, at=at)
    if not rows:
        raise ConfigError(f"{file}: has no rows.")
    planner = _Planner(file, layout, board, layout.kind or default_kind(rows, layout))
    chosen = sampled(rows, sample)
    problems: list[str] = []
    for position, row in enumerate(rows):
        try:
            planner.read(row, is_chosen=position in chosen)
        except ValueError as problem:
            if isinstance(problem, NoAnswer) and not position:
                raise
            problems.append(f"{file}:{row.line}: {problem}")
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
    result = planner.result
    result.warnings[:0] = planner.doubts()
    if result.kind == "number" and layout.expected:
        result.warnings += _unclear_numbers(file, rows, layout.expected)
    if all(map(is_position, columns)) and re.search(r"\.([ct]sv|txt|xls.)(\.gz)?$", file, re.I):
        result.warnings.append(
            f"{file}:{rows[0].line}: columns are given by position, so this line is read as a row. "
            "If it is a header, give the columns by name."
        )
    return result


def _unclear_numbers(file: str, rows: Sequence[Row], column: str) -> list[str]:
    """Return a warning if a column has decimal commas, and a number that they make ambiguous."""
    cells = [(row.line, str(row.cells[column]).strip()) for row in rows]
    if not any(re.fullmatch(r"-?[\d.]+,\d\d?", text) for _, text in cells):
        return []
    return [
        f"{file}:{line}: other rows have a decimal comma, but {text} is read as in English. To "
        "avoid doubt, write it without a thousands separator, and with a decimal point."
        for line, text in cells
        if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text)
    ]


class _Planner:
    """Takes rows one at a time, and keeps no more of each than its line of the board."""

    def __init__(self, file: str, layout: Layout, board: Board, kind: str) -> None:
        self._file = file
        self._layout = layout
        self._board = board
        self.result = Import(layout.expectation["kind"] if layout.expectation else kind)
        self._specs: dict[str, dict[str, Any]] = {}
        """For each task, its specs of this kind, by their JSON."""
        for entry in board.entries:
            for one in entry.expectations:
                if one.kind == self.result.kind and not one.is_negated:
                    self._specs.setdefault(_task_key(entry), {})[json.dumps(one.spec)] = one.spec
        self._lines_by_doubt: dict[str, list[int]] = {}

    def read(self, row: Row, *, is_chosen: bool) -> None:
        """Validate a row, and add its entry if it is chosen and new."""
        where = f"{self._file}:{row.line}"
        new = build_entry(row, self._layout, self.result.kind)
        entry = validate_line(new.data, where, names_entry=False)
        assert isinstance(entry, Entry)
        expectation = entry.expectations[0]
        if expectation.kind == "number":
            new.data["expectation"]["spec"] = expectation.spec
        line = json.dumps(new.data, ensure_ascii=False)
        check_line_length(line, where)
        if not is_chosen:
            return
        known = self._specs.setdefault(_task_key(entry), {})
        spec_key = ", ".join(json.dumps(one.spec) for one in entry.expectations)
        # Ids are compared too, so that an entry that the user has edited is not imported again.
        if entry.id in self._board.by_id or spec_key in known:
            self.result.skipped += 1
            earlier = self._board.by_id.get(entry.id, entry).expectations
            if all(one.kind != expectation.kind for one in earlier):
                self._doubt(row, _OTHER_KIND)
            return
        if known and expectation.answers and not self._layout.has_assertions:
            self.result.warnings += _conflict(where, expectation, next(iter(known.values())))
        known[spec_key] = expectation.spec
        self.result.lines[entry.id] = line
        for doubt in _doubts(new, expectation, has_extract=bool(self._layout.extract)):
            self._doubt(row, doubt)

    def doubts(self) -> Iterator[str]:
        """Yield each warning about several rows once."""
        for doubt, (first, *others) in self._lines_by_doubt.items():
            more = f" and {count(len(others), 'more row')}" if others else ""
            yield f"{self._file}:{first}{more}: {doubt}"
        if self._layout.has_assertions:
            yield f"{self._file}: the assertions of promptfoo were translated. Check the entries."
        elif (self._layout.expected or "").startswith("assert."):
            yield f"{self._file}: this ignores the type of each assertion. Use --expected assert."
        if self.result.kind == "expected_text":
            labels = [spec for specs in self._specs.values() for spec in specs.values()]
            for finding in label_inside_label(labels):
                yield f"{self._file}: {finding.summary} {finding.remedy}"

    def _doubt(self, row: Row, doubt: str) -> None:
        self._lines_by_doubt.setdefault(doubt, []).append(row.line)


_OTHER_KIND = (
    "the board already has this row with another kind of expectation, which stays as it is. To "
    "change the kind, remove those entries and import again."
)


def _task_key(entry: Entry) -> str:
    """Return a text that is equal for entries which give the harness the same."""
    if entry.input is not None and not entry.context:
        return entry.input
    return digest([entry.messages, entry.context])


def _conflict(where: str, new: Expectation, earlier_spec: Any) -> list[str]:
    """Return a warning if no answer satisfies both expectations of one input."""
    earlier = new.model_copy(update={"spec": earlier_spec})
    replies = map(reply_of, [*new.answers, *earlier.answers])
    if any(new.check(reply).score and earlier.check(reply).score for reply in replies):
        return []
    effect = "one must fail" if new.checker.is_exclusive else "one reply must satisfy both"
    shown = one_line(" or ".join(earlier.answers), 40)
    return [f"{where}: the same input also expects {shown!r}, so {effect}."]


def _doubts(new: NewEntry, expectation: Expectation, *, has_extract: bool) -> Iterator[str]:
    """Yield the reasons for which an entry may not test what its row meant."""
    if new.chat.system:
        yield f'the system message is not sent. It is in ctx.context["{SYSTEM_KEY}"].'
    if new.chat.has_tool_steps:
        yield "the conversation's tool calls and their results are left out of its history."
    if _TOTAL_ROW.fullmatch(new.data.get("input", "")):
        yield "this looks like the total of a spreadsheet, and not like a task."
    if any(map(_NO_VALUE.fullmatch, expectation.answers)):
        yield "the answer looks like a missing value, or like the error of a formula."
    yield from expectation.checker.spec_warnings()
    answers = [expectation.spec] if expectation.kind == "regex" else expectation.answers
    is_text = expectation.checker.typed_as != "json"
    for answer in answers[:1]:
        if looks_like_assertion(answer):
            yield (
                "the answer looks like an assertion of promptfoo, which no right reply repeats. To "
                "have it translated, name the column __expected, and leave out --kind."
            )
        elif is_text and (found := _WORKED_SOLUTION.search(answer)):
            pattern = r"\\boxed\{(.+)}" if "boxed" in found[0] else "#### (.+)"
            yield (
                "the answer looks like a worked solution, which no right reply repeats. Take its "
                f"result with an option such as --extract '{pattern}' --kind number."
            )
        elif expectation.kind == "equals" and isinstance(list_in(answer), list):
            yield "the reply must be this whole list. To accept any item, use --kind answer."
        elif is_text and not has_extract and len(answer.split()) > _LONG_ANSWER_WORDS:
            yield (
                "the answer is so long that a right reply is unlikely to repeat it. Take a part "
                "with --extract, or let a model compare them with --rubric and --context."
            )
