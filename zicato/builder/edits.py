"""Implements the edits to a draft. Each returns a new draft or raises, and touches no file."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from zicato._util.hashing import digest
from zicato.builder import setters
from zicato.builder.draft import Draft, Json, Rejected, Stale
from zicato.contract.board import HOLDOUT_TAG, BoardMeta, Entry, parse_board
from zicato.contract.expectations import Judge
from zicato.contract.tournament import set_tournament
from zicato.contract.validation import Strict, lower_keys
from zicato.errors import ConfigError, suggest
from zicato.tournament.holdout import tagged

_REMOVED = "removed"


def set_structure(draft: Draft, structure: str, known: Collection[str]) -> Draft:
    """Choose one of the `known` tournament structures."""
    folded = structure.strip().lower()
    name = folded if folded in known else structure
    if name not in known:
        raise Rejected.at("structure", f'unknown structure "{name}". {suggest(name, known)}')

    def edit(data: Json) -> None:
        block = lower_keys(data).get("tournament")
        params = lower_keys(block).get("params") if isinstance(block, dict) else None
        shared = lower_keys(params) if isinstance(params, dict) else {}
        keys = ["replicates"] if name == "gauntlet" else ["replicates", "field_size"]
        set_tournament(data, name, {key: shared[key] for key in keys if key in shared})

    return draft.with_scoring(edit, lambda _: ("structure",))


def set_param(draft: Draft, key: str, value: Any) -> Draft:
    """Set one param of the tournament. None removes it."""
    if key.lower() == "eta" and isinstance(value, int) and value < 2:  # A file's is read as 2.
        raise Rejected.at("value", "eta must be at least 2.")
    return draft.with_scoring(
        lambda data: set_tournament(data, None, {key: value}), lambda _: ("value",)
    )


def set_holdout(draft: Draft, **arguments: Any) -> Draft:
    """Change the holdout's settings. With `ids`, tag exactly those entries as the holdout."""
    if "ids" in arguments:
        wanted = set(arguments.pop("ids") or ())
        for name in sorted(wanted.symmetric_difference(tagged(draft.parsed_board))):
            entry = lower_keys(draft.entry(name, "ids"))
            tags = [tag for tag in entry.pop("tags", None) or () if tag.lower() != HOLDOUT_TAG]
            if name in wanted:
                tags.append(HOLDOUT_TAG)
            if tags:
                entry["tags"] = tags
            draft = draft.with_entry(name, entry, "ids")
    return setters.apply(draft, setters.SETTERS["set_holdout"], arguments)


def edit_board_entry(
    draft: Draft, entry: Json, *, replaces: str | None = None, based_on: str | None = None
) -> Draft:
    """Add an entry, or replace the one that has its id.

    `replaces` names another entry to replace. If it is "", the entry must be new.
    """
    name = _validated(Entry, entry, "entry").id
    known = draft.parsed_board.by_id
    if replaces is None and name in known:
        replaces = name
    if replaces and based_on:
        _require_unchanged(
            based_on, version_of(draft.entry(replaces, "entry")) if replaces in known else _REMOVED
        )
        replaces = replaces if replaces in known else ""
        if replaces and (judges := lower_keys(draft.entry(replaces, "entry")).get("judges")):
            entry = entry | {"judges": judges}  # The form of an entry does not edit its judges.
    if name in known and name != replaces:
        message = f'another entry has the same id, "{name}". Choose another.'
        raise Rejected((("entry", "id"), message))
    return draft.with_entry(replaces or None, entry, "entry")


def version_of(value: Any) -> str:
    """Return the `based_on` for an edit of an entry or of the brief, as it is now."""
    if isinstance(value, dict):  # A form adds and removes judges while its entry is open.
        value = {key: item for key, item in value.items() if key != "judges"}
    return digest(value)[:16]


def _require_unchanged(based_on: str, now: str) -> None:
    if based_on != now:
        raise Stale(now)


def remove_board_entry(draft: Draft, entry_id: str) -> Draft:
    return draft.with_entry(entry_id, None, "entry_id")


def add_judge(draft: Draft, entry_id: str, judge: Json) -> Draft:
    """Add a judge to an entry."""
    _validated(Judge, judge, "judge")
    entry = lower_keys(draft.entry(entry_id, "entry_id"))
    entry["judges"] = [*(entry.get("judges") or ()), judge]
    return draft.with_entry(entry_id, entry, "judge")


def remove_judge(draft: Draft, entry_id: str, name: str) -> Draft:
    """Remove the named judge from an entry."""
    entry = lower_keys(draft.entry(entry_id, "entry_id"))
    judges = {lower_keys(judge)["name"]: judge for judge in entry.pop("judges", None) or ()}
    if judges.pop(name, None) is None:
        raise Rejected.at("name", f'"{entry_id}" has no judge "{name}". {suggest(name, judges)}')
    if judges:
        entry["judges"] = list(judges.values())
    return draft.with_entry(entry_id, entry, "name")


def set_board_meta(draft: Draft, **changes: Any) -> Draft:
    """Rewrite the board's header line. It is left out if it would hold only defaults."""
    board = draft.parsed_board
    given = {k: v for k, v in (board.meta.model_dump() | changes).items() if v is not None}
    data = _validated(BoardMeta, given).model_dump(exclude_defaults=True)
    header = [json.dumps({"board_meta": True, **data}, ensure_ascii=False)] if data else []
    return draft.with_lines([*header, *_entry_lines(draft.board, board.lines)], "disable_drift")


def import_board(draft: Draft, jsonl: str, *, replace_all: bool = False) -> Draft:
    """Add the entries in pasted JSONL. An entry whose id is on the board replaces that entry."""
    text = _normalized(jsonl)
    try:
        pasted = parse_board(text, "pasted")
    except ConfigError as error:
        raise Rejected.at("jsonl", *error.problems) from None
    if not pasted.entries:
        raise Rejected.at("jsonl", "the text contains no entry. Paste one JSON object per line.")
    if replace_all:
        return draft.with_lines([line for line in text.split("\n") if line.strip()], "jsonl")
    lines = draft.lines
    line_numbers = draft.parsed_board.lines
    for name, line in zip(pasted.lines, _entry_lines(text, pasted.lines), strict=True):
        index = line_numbers.get(name, len(lines) + 1) - 1
        lines[index : index + 1] = [line]
    draft = draft.with_lines(lines, "jsonl")
    meta = pasted.meta.model_dump(exclude_defaults=True)
    return set_board_meta(draft, **meta) if meta else draft


def set_brief(draft: Draft, text: str, *, based_on: str | None = None) -> Draft:
    if based_on:
        _require_unchanged(based_on, version_of(draft.brief))
    return replace(draft, brief=_normalized(text))


def _normalized(pasted: str) -> str:
    """Remove a byte-order mark and convert line endings, as reading a file would."""
    return pasted.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _entry_lines(text: str, numbers: dict[str, int]) -> list[str]:
    """Return the lines with these numbers, which count from 1."""
    lines = text.split("\n")
    return [lines[number - 1] for number in numbers.values()]


def _validated(model: type[Strict], data: Json, *under: str) -> Any:
    """Return the data as a model. Errors are reported at the argument path `under`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Rejected.invalid(error, *under) from None
