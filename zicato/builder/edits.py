"""The operations that turn one draft into the next. They read no file."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from zicato.builder import setters
from zicato.builder.draft import Draft, Json, Rejected
from zicato.contract.board import HOLDOUT_TAG, BoardMeta, Entry, parse_board
from zicato.contract.expectations import Judge
from zicato.contract.tournament import set_tournament
from zicato.contract.validation import Strict, lower_keys
from zicato.errors import ConfigError, suggest
from zicato.tournament.holdout import tagged


def set_structure(draft: Draft, structure: str, known: Collection[str]) -> Draft:
    folded = structure.strip().lower()
    name = folded if folded in known else structure
    if name not in known:
        raise Rejected.at("structure", f'unknown structure "{name}". {suggest(name, known)}')
    return draft.with_scoring(lambda data: set_tournament(data, name, {}), lambda _: ("structure",))


def set_param(draft: Draft, key: str, value: Any) -> Draft:
    return draft.with_scoring(
        lambda data: set_tournament(data, None, {key: value}), lambda _: ("value",)
    )


def set_holdout(draft: Draft, **arguments: Any) -> Draft:
    if "ids" in arguments:
        wanted = set(arguments.pop("ids") or ())
        for name in sorted(wanted.symmetric_difference(tagged(draft.parsed_board))):
            entry = lower_keys(draft.entry(name, "ids"))
            tags = [tag for tag in entry.pop("tags", None) or () if tag.lower() != HOLDOUT_TAG]
            if name in wanted:
                tags.append(HOLDOUT_TAG)
            draft = draft.with_entry(name, entry | ({"tags": tags} if tags else {}), "ids")
    return setters.turn(draft, setters.KNOBS["set_holdout"], arguments)


def edit_board_entry(draft: Draft, entry: Json, replaces: str | None = None) -> Draft:
    name = _checked(Entry, entry, "entry").id
    if replaces is None and name in draft.parsed_board.by_id:
        replaces = name
    return draft.with_entry(replaces or None, entry, "entry")


def remove_board_entry(draft: Draft, entry_id: str) -> Draft:
    return draft.with_entry(entry_id, None, "entry_id")


def add_judge(draft: Draft, entry_id: str, judge: Json) -> Draft:
    _checked(Judge, judge, "judge")
    entry = lower_keys(draft.entry(entry_id, "entry_id"))
    entry["judges"] = [*(entry.get("judges") or ()), judge]
    return draft.with_entry(entry_id, entry, "judge")


def remove_judge(draft: Draft, entry_id: str, name: str) -> Draft:
    entry = lower_keys(draft.entry(entry_id, "entry_id"))
    judges = {lower_keys(judge)["name"]: judge for judge in entry.pop("judges", None) or ()}
    if judges.pop(name, None) is None:
        raise Rejected.at("name", f'"{entry_id}" has no judge "{name}". {suggest(name, judges)}')
    return draft.with_entry(
        entry_id, entry | ({"judges": [*judges.values()]} if judges else {}), "name"
    )


def set_board_meta(draft: Draft, **changes: Any) -> Draft:
    board = draft.parsed_board
    given = {k: v for k, v in (board.meta.model_dump() | changes).items() if v is not None}
    data = _checked(BoardMeta, given).model_dump(exclude_defaults=True)
    header = [json.dumps({"board_meta": True, **data}, ensure_ascii=False)] if data else []
    return draft.with_lines([*header, *_entry_lines(draft.board, board.lines)], "disable_drift")


def import_board(draft: Draft, jsonl: str, replace_all: bool = False) -> Draft:
    text = _as_read(jsonl)
    try:
        pasted = parse_board(text, "pasted")
    except ConfigError as error:
        raise Rejected.at("jsonl", *error.problems) from None
    if not pasted.entries:
        raise Rejected.at("jsonl", "there is no entry in it. Paste one JSON object per line.")
    if replace_all:
        return draft.with_lines([line for line in text.split("\n") if line.strip()], "jsonl")
    lines, known = draft.lines, draft.parsed_board.lines
    for name, line in zip(pasted.lines, _entry_lines(text, pasted.lines), strict=True):
        index = known.get(name, len(lines) + 1) - 1
        lines[index : index + 1] = [line]
    draft = draft.with_lines(lines, "jsonl")
    meta = pasted.meta.model_dump(exclude_defaults=True)
    return set_board_meta(draft, **meta) if meta else draft


def set_brief(draft: Draft, text: str) -> Draft:
    return replace(draft, brief=_as_read(text))


def _as_read(pasted: str) -> str:
    """As `read_text` would give it from a file."""
    return pasted.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _entry_lines(text: str, numbers: dict[str, int]) -> list[str]:
    lines = text.split("\n")
    return [lines[number - 1] for number in numbers.values()]


def _checked(model: type[Strict], data: Json, *under: str) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Rejected.invalid(error, *under) from None
