"""Finds how a change altered the board, the scoring or the graders that it is measured with."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from zicato._util.text import count, name_some
from zicato.contract.board import parse_board
from zicato.contract.identity import canonical_entry, canonical_scoring
from zicato.contract.loading import Contract
from zicato.contract.scoring import parse_scoring
from zicato.contract.settings import PYPROJECT, Project, Settings, parse_settings
from zicato.errors import ConfigError
from zicato.mutation.source_text import normal_line_ends
from zicato.source.revision import Revision
from zicato.source.snapshot import MARKER, mutable_source

_MOST_NAMED = 50
"""A reviewer should see each removed or edited entry, so these lists are longer than others."""


def settings_at(project: Project, revision: Revision) -> Settings:
    """Return a commit's settings, with the same overrides. If it has none, the working tree's."""
    text = text_at(project, revision, PYPROJECT)
    try:
        table = tomllib.loads(text).get("tool", {}).get("zicato")
        return parse_settings(table, text, project.flags) if table else project.settings
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"at {revision.commit[:10]}, {error}") from None


def contract_changes(project: Project, contract: Contract, revision: Revision) -> Iterator[str]:
    """Yield a sentence for each change to the board, marked tests, scoring or `ignore`."""
    was = settings_at(project, revision)
    board = text_at(project, revision, was.board)
    tests = test_files(project, revision)
    if added := [pattern for pattern in project.settings.ignore if pattern not in was.ignore]:
        yield f"Added to ignore: {name_some(added, most=_MOST_NAMED)}"
    if changed := sorted(touched(project, revision, tests)):
        yield f"Marked tests changed: {name_some(changed, most=_MOST_NAMED)}"
    if not board.strip() and not tests:
        yield "The base has no board, so every entry is new"
        return
    try:
        yield from _board_changes(contract, board)
    except ConfigError:
        yield "The base's board cannot be read, so entries may have been removed or edited"
    try:
        before, _ = parse_scoring(text_at(project, revision, was.scoring), was.scoring)
        if keys := _differing(canonical_scoring(before), canonical_scoring(contract.scoring)):
            yield f"Scoring changed: {', '.join(keys)}"
    except ConfigError:
        yield "The base's scoring cannot be read, so it may have changed"
    if was.auxiliary_call_llm != project.settings.auxiliary_call_llm:
        yield "Graders changed: auxiliary_call_llm"


def changed_graders(
    project: Project, contract: Contract, revision: Revision, helpers: set[str]
) -> Iterator[str]:
    """Yield a sentence if a grader's file changed, or one of the `helpers` that graders used."""
    files = (file for group in contract.sources.values() for file in group)
    graders = {os.path.relpath(file, project.root) for file in files}
    already_named = touched(project, revision, test_files(project, revision))
    if changed := sorted(touched(project, revision, graders | helpers) - already_named):
        yield f"Graders changed: {', '.join(changed)}"


def touched(project: Project, revision: Revision, files: set[str]) -> set[str]:
    """Return those of the files that changed, and deleted files of the same folder and type.

    Nothing reads a data file that was deleted, so it can only be recognised by its neighbours.
    """

    def kind(name: str) -> tuple[PurePosixPath, str]:
        return PurePosixPath(name).parent, PurePosixPath(name).suffix

    kinds = {kind(name) for name in files if not name.endswith(".py")}
    return {
        name
        for name in revision.changed
        if name in files or (kind(name) in kinds and not (project.root / name).exists())
    }


def test_files(project: Project, revision: Revision) -> set[str]:
    """Return the files of both sides' marked tests. The base's tests cannot be collected."""
    files = revision.with_ignored.files
    then = {path for path, data in files.items() if path.endswith(".py") and MARKER.search(data)}
    # A test's module may import the harness, which reads its prompts.
    data = {name for test in project.tests for name in test.data_files}
    data -= set(mutable_source(project) if data else ())
    return {*then, *data, *(test.path for test in project.tests)}


def _board_changes(contract: Contract, text: str) -> Iterator[str]:
    """Yield a sentence each for the entries that were removed, edited and added."""
    board = parse_board(text, "")
    before, after = (
        {name: canonical_entry(side.by_id[name]) for name in side.lines}
        for side in (board, contract.board)
    )
    removed = [name for name in before if name not in after]
    edited = [name for name in before if name in after and before[name] != after[name]]
    for verb, names in {"Removed": removed, "Edited": edited}.items():
        if names:
            entries = count(len(names), "entry", "entries")
            yield f"{verb} {entries}: {name_some(names, most=_MOST_NAMED)}"
    if added := [name for name in after if name not in before]:
        yield f"Added {count(len(added), 'entry', 'entries')}: {name_some(added)}"
    if board.meta != contract.board.meta:
        yield "Edited board_meta"


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*before, *after} if before.get(key) != after.get(key))


def text_at(project: Project, revision: Revision, name: str) -> str:
    """Return a file as the commit has it, or the empty string if the commit lacks it."""
    snapshot = revision.with_ignored  # it holds only the files that differ from the working tree
    path = project.root / name
    if name in snapshot.absent or not (name in snapshot.files or path.is_file()):
        return ""
    data = snapshot.files[name] if name in snapshot.files else path.read_bytes()
    return normal_line_ends(data.decode("utf-8-sig", errors="replace"))
