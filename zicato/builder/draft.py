"""Holds a draft of the contract as text, so that an edit leaves the rest as the user wrote it."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from zicato._util.strict_json import parse_json
from zicato.contract.board import Board, parse_board
from zicato.contract.kinds.base import texts_in
from zicato.contract.kinds.lookalikes import plain
from zicato.contract.loading import Texts
from zicato.contract.scoring import Scoring, scoring_data
from zicato.contract.settings import Project, load_project
from zicato.contract.validation import Location, explain
from zicato.errors import ConfigError, suggest

Json = dict[str, Any]


class Rejected(ConfigError):
    """An operation was refused. Each problem has the location of the argument that caused it."""

    def __init__(self, *found: tuple[Location, str]) -> None:
        super().__init__(*(message for _, message in found))
        self.places = [location for location, _ in found]

    @classmethod
    def at(cls, field: str, *messages: str) -> Rejected:
        """Return the error for problems with one argument."""
        return cls(*(((field,), message) for message in messages))

    @classmethod
    def invalid(cls, error: ValidationError, *under: str) -> Rejected:
        """Return the error for a failed validation of the argument at the path `under`."""
        return cls(*(((*under, *location), message) for location, message in explain(error)))


class Stale(Rejected):
    """An edit would overwrite a change that its author has not seen."""

    def __init__(self, version: str) -> None:
        message = (
            "This was changed or removed elsewhere since you began to edit it. Save again to keep "
            "your version, or discard it to see the other."
        )
        super().__init__((("based_on",), message))
        self.version = version


@dataclass(frozen=True)
class Draft:
    """Holds the text of the board, the brief and the scoring file, and the `proposer` setting.

    Edits return a new draft, or raise `Rejected`. Their `field` parameter names the argument of
    the operation at which an error is reported.
    """

    board: str
    brief: str
    scoring: str
    proposer: str

    @classmethod
    def live(cls, project: Project) -> Draft:
        """Return a draft of the project's files as they are now. A missing file counts as empty."""
        settings = load_project(project.root).settings
        read = project.read_optional
        return cls(
            read(settings.board), read(settings.brief), read(settings.scoring), settings.proposer
        )

    @property
    def texts(self) -> Texts:
        return Texts(self.board, self.brief, self.scoring)

    @property
    def parsed_board(self) -> Board:
        return _parsed(self.board)

    @property
    def lines(self) -> list[str]:
        """Return the lines of the board, as a new list."""
        return self.board.removesuffix("\n").split("\n") if self.board else []

    def entries_holding(self, text: str) -> dict[str, str]:
        """Return the line of each entry that has the text, by id. Case and accents are ignored."""
        lines = self.lines
        written = {name: lines[number - 1] for name, number in self.parsed_board.lines.items()}
        if not (wanted := _searchable(text)):
            return written
        return {
            name: line
            for name, line in written.items()
            if any(wanted in _searchable(part) for part in (line, *texts_in(json.loads(line))))
        }

    def entry(self, name: str, field: str) -> Json:
        """Return an entry as the user wrote it, without defaults."""
        return dict(parse_json(self.lines[self._line_index(name, field)]))

    def with_entry(self, name: str | None, entry: Json | None, field: str) -> Draft:
        """Replace the named entry. If `name` is None, add one. If `entry` is None, remove it."""
        lines = self.lines
        index = len(lines) if name is None else self._line_index(name, field)
        lines[index : index + 1] = [] if entry is None else [json.dumps(entry, ensure_ascii=False)]
        return self.with_lines(lines, field)

    def with_lines(self, lines: Sequence[str], field: str) -> Draft:
        """Replace the lines of the board, if the result is a valid board."""
        text = "".join(f"{line}\n" for line in lines)
        try:
            _parsed(text)
        except ConfigError as error:
            raise Rejected.at(field, *error.problems) from None
        return replace(self, board=text)

    def with_scoring(
        self, edit: Callable[[Json], None], field: Callable[[Location], Location]
    ) -> Draft:
        """Let `edit` change the scoring data in place. Only new errors reject the edit.

        `field` maps the location of an error in the file to a location in the arguments.
        """
        before = scoring_data(self.scoring, "the scoring")
        data = scoring_data(self.scoring, "the scoring")
        edit(data)
        old_errors = set(_scoring_errors(before))
        if new_errors := [error for error in _scoring_errors(data) if error not in old_errors]:
            raise Rejected(*((field(location), message) for location, message in new_errors))
        if data == before:
            return self
        return replace(self, scoring=json.dumps(data, indent=2, ensure_ascii=False) + "\n")

    def _line_index(self, name: str, field: str) -> int:
        """Return the index in `lines` of the entry with this id."""
        if name not in (lines := self.parsed_board.lines):
            raise Rejected.at(field, f'there is no entry "{name}". {suggest(name, lines)}')
        return lines[name] - 1


@lru_cache(maxsize=4)
def _parsed(board: str) -> Board:
    """Parse a board. Each request needs the same few, and a large one takes a second."""
    return parse_board(board, "the board")


def _searchable(text: str) -> str:
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", plain(text))).casefold()


def _scoring_errors(data: Json) -> Iterator[tuple[Location, str]]:
    """Yield the location and the message of each validation error."""
    try:
        Scoring.model_validate(data)
    except ValidationError as error:
        yield from explain(error)
