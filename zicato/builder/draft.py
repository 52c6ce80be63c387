"""A draft of the contract, and the edits to its text. What an edit does not name stays as it is."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from zicato._util.text import parse_json
from zicato.contract.board import Board, parse_board
from zicato.contract.loading import Texts
from zicato.contract.scoring import Scoring, scoring_data
from zicato.contract.settings import Project, load_project
from zicato.contract.validation import Location, explain
from zicato.errors import ConfigError, suggest

Json = dict[str, Any]


class Rejected(ConfigError):
    """An operation that was not made. Each problem lies at a place in its arguments."""

    def __init__(self, *found: tuple[Location, str]) -> None:
        super().__init__(*(message for _, message in found))
        self.places = [place for place, _ in found]

    @classmethod
    def at(cls, field: str, *messages: str) -> Rejected:
        return cls(*(((field,), message) for message in messages))

    @classmethod
    def invalid(cls, error: ValidationError, *under: str) -> Rejected:
        return cls(*(((*under, *place), message) for place, message in explain(error)))


@dataclass(frozen=True)
class Draft:
    board: str
    brief: str
    scoring: str
    proposer: str

    @classmethod
    def live(cls, project: Project) -> Draft:
        """From the files as they are now. One that is absent is empty."""
        settings, read = load_project(project.root).settings, project.read_optional
        return cls(
            read(settings.board), read(settings.brief), read(settings.scoring), settings.proposer
        )

    @property
    def texts(self) -> Texts:
        return Texts(self.board, self.brief, self.scoring)

    @cached_property
    def parsed_board(self) -> Board:
        return parse_board(self.board, "the board")

    @property
    def lines(self) -> list[str]:
        return self.board.removesuffix("\n").split("\n") if self.board else []

    def entries_holding(self, text: str) -> dict[str, str]:
        """Their lines by id, whatever the letter case."""
        lines, wanted = self.lines, text.casefold()
        written = {name: lines[number - 1] for name, number in self.parsed_board.lines.items()}
        return {name: line for name, line in written.items() if wanted in line.casefold()}

    def entry(self, name: str, field: str) -> Json:
        """As it is written. `field` is the argument that named it."""
        return dict(parse_json(self.lines[self._line_of(name, field)]))

    def with_entry(self, name: str | None, entry: Json | None, field: str) -> Draft:
        """Replace the named entry. With no name this adds, and with no entry it removes."""
        lines = self.lines
        index = len(lines) if name is None else self._line_of(name, field)
        lines[index : index + 1] = [] if entry is None else [json.dumps(entry, ensure_ascii=False)]
        return self.with_lines(lines, field)

    def with_lines(self, lines: Sequence[str], field: str) -> Draft:
        text = "".join(f"{line}\n" for line in lines)
        try:
            parse_board(text, "the board")
        except ConfigError as error:
            raise Rejected.at(field, *error.problems) from None
        return replace(self, board=text)

    def with_scoring(
        self, edit: Callable[[Json], None], field: Callable[[Location], Location]
    ) -> Draft:
        """`field` maps a place in the file to one in the arguments. Old faults block no edit."""
        before, data = (scoring_data(self.scoring, "the scoring") for _ in range(2))
        edit(data)
        known = set(_faults(before))
        if new := [
            (field(place), text) for place, text in _faults(data) if (place, text) not in known
        ]:
            raise Rejected(*new)
        if data == before:
            return self
        return replace(self, scoring=json.dumps(data, indent=2, ensure_ascii=False) + "\n")

    def _line_of(self, name: str, field: str) -> int:
        if name not in (lines := self.parsed_board.lines):
            raise Rejected.at(field, f'there is no entry "{name}". {suggest(name, lines)}')
        return lines[name] - 1


def _faults(data: Json) -> Iterator[tuple[Location, str]]:
    try:
        Scoring.model_validate(data)
    except ValidationError as error:
        yield from explain(error)
