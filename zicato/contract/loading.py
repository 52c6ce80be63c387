"""Loads a project's contract, and checks that its parts fit together."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from zicato._util import importing
from zicato._util.text import one_line
from zicato.contract.board import Board, parse_board
from zicato.contract.models import key_warning
from zicato.contract.scoring import Scoring, parse_scoring
from zicato.contract.settings import Project
from zicato.contract.validation import line_of
from zicato.errors import ConfigError, describe, suggest

T = TypeVar("T")

_HOW_TO_ADD_AN_ENTRY = (
    "Add an entry with `zicato board add`, or mark a test with @pytest.mark.zicato."
)


@dataclass(frozen=True)
class Texts:
    """Holds the text of the three contract files, which is what an epoch freezes."""

    board: str
    brief: str
    scoring: str


@dataclass(frozen=True)
class Contract:
    """Holds a contract that has been parsed and checked."""

    texts: Texts
    board: Board
    scoring: Scoring
    sources: dict[str, list[Path]]
    """The files that define each predicate, judge, scoring plugin and marked test."""
    warnings: list[str]


def read_texts(project: Project) -> Texts:
    """Read the contract files from the working tree. Only a board or a marked test is required."""
    settings = project.settings
    if not project.board.is_file() and not project.tests:
        raise ConfigError(
            f"{settings.board}: no such file. {_HOW_TO_ADD_AN_ENTRY}", *project.tests_left_out
        )
    return Texts(*map(project.read_optional, (settings.board, settings.brief, settings.scoring)))


def load_contract(project: Project, texts: Texts, structures: Collection[str] | None) -> Contract:
    """Parse and check a contract, or raise `ConfigError` with all its problems.

    `structures` names the tournament structures that are installed. It is None if no tournament
    will run.
    """
    settings = project.settings
    problems: list[str] = []

    def attempt(step: Callable[[], T], otherwise: T) -> T:
        try:
            return step()
        except ConfigError as error:
            problems.extend(error.problems)
            return otherwise

    board = attempt(lambda: parse_board(texts.board, settings.board), Board([]))
    board = board.with_tests(project.tests)
    if not board.entries and not problems:
        problems += [
            f"{settings.board}: has no entry. {_HOW_TO_ADD_AN_ENTRY}",
            *project.tests_left_out,
        ]
    scoring, warnings = attempt(
        lambda: parse_scoring(texts.scoring, settings.scoring), (Scoring(), list[str]())
    )

    def in_scoring(*keys: str) -> str:
        return f"{settings.scoring}:{line_of(texts.scoring, keys)}"

    def in_board(entry: str) -> str:
        return f'{settings.board}:{board.lines[entry]}: entry "{entry}"'

    # In reverse, so that an error names the first entry that uses a callable.
    named_at = {spec: in_board(e.id) for e in reversed(board.entries) for spec in e.graders}
    for key in ("drift_reducer", "scalar_fn"):
        if spec := getattr(scoring, key):
            named_at[spec] = f"{in_scoring(key)}: {key}"
    test_files = sorted({name for test in project.tests for name in test.files})
    sources = {name: [project.root / name] for name in test_files}
    for spec, where in named_at.items():
        try:
            sources[spec] = source_files(project, spec, where)
        except ConfigError as error:
            problems += error.problems

    need_model = [entry.id for entry in board.entries if entry.needs_model]
    if need_model and settings.auxiliary_call_llm is None:
        problems.append(
            f"{in_board(need_model[0])}: rubrics, inline judges and emulated users need a model. "
            'Set auxiliary_call_llm in [tool.zicato], such as "openai:MODEL".'
        )
    name = scoring.tournament.structure
    if structures is not None and name not in structures:
        where = in_scoring("tournament", "structure")
        problems.append(f'{where}: unknown structure "{name}". {suggest(name, structures)}')
    if board.entries:
        problems += [f"{in_scoring('board_ids')}: {p}" for p in _unknown_ids(scoring, board)]
    if problems:
        raise ConfigError(*problems)

    warnings += _spec_warnings(board, in_board)
    judges = {judge.name for entry in board.entries for judge in entry.judges}
    warnings += [
        f'{in_scoring("per_judge_weights", name)}: no judge on the board is named "{name}", '
        "so its weight has no effect."
        for name in scoring.per_judge_weights
        if name not in judges
    ]
    warnings += [
        f"{project.where(key)}: {warning}"
        for key in ("harness_call_llm", "auxiliary_call_llm")
        if (warning := key_warning(getattr(settings, key) or "", os.environ))
    ]
    return Contract(texts, board, scoring, sources, [*warnings, *project.tests_left_out])


def _spec_warnings(board: Board, in_board: Callable[[str], str]) -> Iterator[str]:
    """Yield each warning about a spec once, with the first entry that it concerns."""
    entries: dict[str, list[str]] = {}
    for entry in board.entries:
        for warning in {text: None for one in entry.checkers for text in one.spec_warnings()}:
            entries.setdefault(warning, []).append(entry.id)
    for warning, (first, *others) in entries.items():
        yield f"{in_board(first)}{f' and {len(others):,} more' if others else ''}: {warning}"


def _unknown_ids(scoring: Scoring, board: Board) -> Iterator[str]:
    """Yield a problem for each of a race's `board_ids` that is not on the board."""
    if scoring.tournament.structure == "racing":
        for name in scoring.tournament.params.get("board_ids", []):
            if name not in board.by_id:
                yield f'board_ids: no entry "{name}". {suggest(name, board.by_id)}'


def make_importable(project: Project) -> None:
    """Put the project's folder and its `src` folder at the front of `sys.path`."""
    for folder in (project.root / "src", project.root):
        if folder.is_dir() and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))


def source_files(project: Project, spec: str, where: str) -> list[Path]:
    """Import a callable from the working tree, and return the files that export and define it."""
    make_importable(project)
    try:
        found = importing.load(spec)
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f'{where}: cannot import "{spec}": {one_line(describe(error))}. '
            "Check the name; the folder of pyproject.toml is importable."
        ) from None
    names = {importing.split_spec(spec)[0], getattr(found, "__module__", "")}
    files = (getattr(sys.modules.get(name), "__file__", None) for name in sorted(names, key=str))
    return [Path(file) for file in files if file and file.endswith(".py")]
