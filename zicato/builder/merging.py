"""Merges a draft's edits with the project's files, entry by entry and key by key."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from zicato._util.strict_json import parse_json
from zicato.builder.draft import Draft
from zicato.mutation.merge import merge_lines

Choice = Literal["draft", "files"]
_ABSENT: Any = object()
_HEADER = ""
"""Stands for the board's header among its entries. No id is empty."""


class Conflict(NamedTuple):
    """Holds one thing that both the draft and the files have changed, in different ways."""

    name: str
    """Such as `entry refund`, `scoring tournament.structure` or `brief`."""
    part: str
    draft: str | None
    files: str | None
    """The two versions as text. None is a version in which the thing is removed."""


class Merged(NamedTuple):
    """Holds the project's files with the draft's edits. In a conflict, the draft's is shown."""

    draft: Draft
    base: Draft
    """The files, except that what is in conflict has its old value. So a conflict lasts."""
    conflicts: list[Conflict]


def merge(base: Draft, draft: Draft, live: Draft, choices: Mapping[str, Choice]) -> Merged:
    """Apply to `live` the edits that lead from `base` to `draft`. `choices` settle conflicts."""
    merger = _Merger(choices)
    sides = [asdict(side) for side in (base, draft, live)]
    parts = {part: merger.part(part, *(side[part] for side in sides)) for part in sides[0]}
    merged, new_base = ({part: pair[n] for part, pair in parts.items()} for n in (0, 1))
    return Merged(Draft(**merged), Draft(**new_base), merger.conflicts)


class _Merger:
    """Collects conflicts. Each method returns a merged value, and its new base."""

    def __init__(self, choices: Mapping[str, Choice]) -> None:
        self._choices = choices
        self._part = ""
        self.conflicts: list[Conflict] = []

    def part(self, part: str, base: str, draft: str, live: str) -> tuple[str, str]:
        self._part = part
        # A side that is unchanged leaves the other's text exactly as it was typed.
        if draft not in (base, live) and base != live:
            try:
                if part == "board":
                    return self._board(base, draft, live)
                if part == "scoring":
                    return self._scoring(base, draft, live)
            except ValueError:  # A file cannot be parsed, so it is compared as a whole.
                pass
            sides = (text.encode() for text in (live, base, draft))
            if part == "brief" and (lines := merge_lines(*sides)) is not None:
                return lines.decode(), live
        return self._value(part, base, draft, live, key=str)

    def _board(self, *texts: str) -> tuple[str, str]:
        base, draft, live = map(_lines_by_id, texts)
        pairs = {
            name: self._value(
                f"entry {name}" if name else "the board's header",
                *(side.get(name, _ABSENT) for side in (base, draft, live)),
                key=lambda line: line if line is _ABSENT else _canonical(parse_json(line)),
            )
            for name in dict.fromkeys([_HEADER, *live, *draft, *base])
        }
        merged, new_base = (
            "".join(f"{pair[n]}\n" for pair in pairs.values() if pair[n] is not _ABSENT)
            for n in (0, 1)
        )
        is_live = _lines_by_id(merged) == live
        return texts[2] if is_live else merged, new_base

    def _scoring(self, *texts: str) -> tuple[str, str]:
        sides: list[Any] = [parse_json(text) if text.strip() else {} for text in texts]
        if not all(isinstance(side, dict) for side in sides):
            raise ValueError("not an object")

        def as_text(data: Any) -> str:
            data = {} if data is _ABSENT else data
            is_live = _canonical(data) == _canonical(sides[2])
            return texts[2] if is_live else json.dumps(data, indent=2, ensure_ascii=False) + "\n"

        merged, new_base = self._keys("scoring ", *sides)
        return as_text(merged), as_text(new_base)

    def _keys(self, path: str, base: Any, draft: Any, live: Any) -> tuple[Any, Any]:
        sides: list[Any] = [{} if side is _ABSENT else side for side in (base, draft, live)]
        if not all(isinstance(side, dict) for side in sides):
            return self._value(path.rstrip("."), base, draft, live, key=_canonical)
        pairs = {
            key: self._keys(f"{path}{key}.", *(side.get(key, _ABSENT) for side in sides))
            for key in dict.fromkeys([*sides[2], *sides[1], *sides[0]])
        }
        merged, new_base = (
            {key: pair[n] for key, pair in pairs.items() if pair[n] is not _ABSENT} for n in (0, 1)
        )
        empty = {} if live == {} else _ABSENT
        return merged or empty, new_base or empty

    def _value(
        self, name: str, base: Any, draft: Any, live: Any, *, key: Callable[[Any], Any]
    ) -> tuple[Any, Any]:
        """Merge one value. Two values mean the same if their `key` is equal."""

        def same(a: Any, b: Any) -> bool:
            return a is b or (isinstance(a, str) and a == b) or key(a) == key(b)

        if same(draft, base) or same(draft, live) or self._choices.get(name) == "files":
            return live, live
        if same(live, base) or self._choices.get(name) == "draft":
            return draft, live
        shown = (
            None if side is _ABSENT else _canonical(side) if key is _canonical else side
            for side in (draft, live)
        )
        self.conflicts.append(Conflict(name, self._part, *shown))
        return draft, base


def _lines_by_id(board: str) -> dict[str, str]:
    """Return each line of a board by its entry's id, or raise `ValueError`."""
    lines: dict[str, str] = {}
    for line in filter(str.strip, board.split("\n")):
        data = parse_json(line)
        if not isinstance(data, dict):
            raise ValueError("not an entry")
        name = str(next((v for k, v in data.items() if k.strip().lower() == "id"), _HEADER))
        if name in lines:
            raise ValueError("an id is used twice")
        lines[name] = line
    return lines


def _canonical(value: Any) -> Any:
    return value if value is _ABSENT else json.dumps(value, sort_keys=True, ensure_ascii=False)
