"""Reads `board.jsonl`, the tasks on which generations are compared."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from zicato._util.strict_json import json_problem, parse_json
from zicato._util.text import one_line
from zicato.contract.expectations import Expectation, Judge
from zicato.contract.kinds.base import ExpectationKind, Needs, texts_in
from zicato.contract.validation import AtLeastOne, Positive, Share, Strict, Text, explain
from zicato.errors import ConfigError

MAX_LINE_CHARACTERS = 4 * 2**20
"""The longest line of a board file. It bounds the time and memory that one entry can take."""
MAX_ID_BYTES = 200
"""An id becomes part of a file name, and most file systems allow 255 bytes for one."""
DEFAULT_EMULATED_TURNS = 8
"""How many messages an emulated user may send if the entry has no `max_turns`."""
HOLDOUT_TAG = "holdout"

_TASK_KEYS = {
    "single_turn": "input",
    "multi_turn_scripted": "turns",
    "multi_turn_emulated": "user_persona",
}
"""For each kind of entry, the key that holds its task."""


class Turn(Strict):
    """Holds one message of a scripted conversation: the user's, or one that is given as history."""

    user: str | None = None
    assistant: str | None = None

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if (self.user is None) == (self.assistant is None):
            raise ValueError('a turn needs either "user" or "assistant", and not both.')
        return self

    @property
    def role(self) -> str:
        return "assistant" if self.user is None else "user"

    @property
    def text(self) -> str:
        return self.user or self.assistant or ""


class Message(NamedTuple):
    """Holds one message of an entry's script. The harness replies to each that is not given."""

    role: str
    text: str
    is_given: bool = False


class Persona(Strict):
    """Describes the user whom the auxiliary model plays in an emulated conversation."""

    goal: Text
    constraints: list[str] = Field(default_factory=list)
    stop_when: str = ""

    @field_validator("constraints", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Entry(Strict):
    """Holds one task of the board, and says how a run of it is graded."""

    id: str
    kind: Literal["single_turn", "multi_turn_scripted", "multi_turn_emulated"] = "single_turn"
    input: str | None = None
    turns: list[Turn] | None = Field(default=None, min_length=1)
    user_persona: Persona | None = None
    max_turns: AtLeastOne | None = None
    wall_clock_budget_seconds: Positive = 120
    weight: Positive = 1
    min_pass_rate: Share | None = None
    tags: list[Text] = Field(default_factory=list)
    context: dict[str, Any] = Field(default_factory=dict)
    expectations: list[Expectation] = Field(default_factory=list)
    judges: list[Judge] = Field(default_factory=list)

    @classmethod
    def respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Accept `budget_s` and a single `expectation`, and treat a null value as a missing key."""
        data = {k: v for k, v in data.items() if v is not None or k not in cls.known_keys()}
        for short, full in [
            ("budget_s", "wall_clock_budget_seconds"),
            ("expectation", "expectations"),
        ]:
            if short in data:
                if full in data:
                    raise ValueError(f'give "{short}" or "{full}", not both.')
                value = data.pop(short)
                data[full] = [value] if short == "expectation" else value
        return data

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, "budget_s", "expectation"]

    @field_validator("id")
    @classmethod
    def _check_id(cls, name: str) -> str:
        """Refuse an id that cannot be used as the name of a folder."""
        # The categories are letters, numbers and marks. Many scripts need marks to write letters.
        others = re.sub(r"[A-Za-z0-9_.-]+", "", name)
        allowed = all(unicodedata.category(c)[0] in "LNM" for c in others)
        if not allowed or not name.strip("."):
            raise ValueError('may hold only letters, digits, "_", "-" and ".", and is not a path.')
        if len(name.encode()) > MAX_ID_BYTES:
            raise ValueError(f"is longer than the limit of {MAX_ID_BYTES} bytes.")
        return name

    @field_validator("kind", mode="before")
    @classmethod
    def _refuse_unsupported_kind(cls, kind: object) -> object:
        """Explain the kinds that a board written for pedapudi/zicato may have."""
        if str(kind).lower() in ("synthetic_clean", "synthetic_adversarial"):
            raise ValueError(
                f'should be a kind that pytest-zicato has, not "{kind}", which only '
                'pedapudi/zicato has. Write the entry as "single_turn", or remove it.'
            )
        return kind

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        """Refuse keys that do not fit the entry's kind, or each other."""
        for kind, key in _TASK_KEYS.items():
            if kind != self.kind and getattr(self, key) is not None:
                raise ValueError(f'"{key}" needs "kind": "{kind}", and this is {self.kind}.')
        if getattr(self, _TASK_KEYS[self.kind]) is None:
            raise ValueError(f'a {self.kind} entry needs "{_TASK_KEYS[self.kind]}".')
        if self.turns and (self.turns[-1].user is None or self.messages[-1].is_given):
            cause = '"max_turns" cuts it off at' if self.turns[-1].user else "it ends with"
            raise ValueError(
                f"{cause} a given assistant turn, so the harness has nothing to reply to. End the "
                "conversation with a user's turn."
            )
        if self.min_pass_rate is not None and not self.has_verdict:
            raise ValueError('"min_pass_rate" needs an expectation that can pass or fail.')
        if len({judge.name for judge in self.judges}) < len(self.judges):
            raise ValueError("two judges have the same name. Rename one.")
        return self

    @property
    def checkers(self) -> list[ExpectationKind]:
        return [expectation.checker for expectation in self.expectations]

    @property
    def has_verdict(self) -> bool:
        """Return whether a run of this entry passes or fails."""
        return any(checker.has_verdict for checker in self.checkers)

    @property
    def messages(self) -> list[Message]:
        """Return the script. A user's turn that an assistant's turn follows is given with it."""
        if self.input is not None:
            return [Message("user", self.input)]
        turns = self.turns or []
        is_answered = [*(turn.user is None for turn in turns[1:]), False]
        messages = [
            Message(turn.role, turn.text, turn.user is None or is_answered[position])
            for position, turn in enumerate(turns)
        ]
        users = [position for position, turn in enumerate(turns) if turn.user is not None]
        return messages[: users[: self.max_turns][-1] + 1] if users else []

    @property
    def script(self) -> list[str]:
        """Return the user's messages. The list is empty if the user is emulated."""
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def task_texts(self) -> list[str]:
        """Return the text of the task: the user's messages, or an emulated user's goal."""
        return [self.user_persona.goal] if self.user_persona else self.script

    @property
    def answers(self) -> list[str]:
        """Return the right answers that the expectations give literally."""
        return [answer for expectation in self.expectations for answer in expectation.answers]

    @property
    def revealing_texts(self) -> list[str]:
        """Return every text besides the task that could reveal the entry to a proposer."""
        return [
            *(text for checker in self.checkers for text in checker.revealing_texts),
            *(turn.text for turn in self.turns or () if turn.user is None),
            *texts_in(self.context),
        ]

    @property
    def needs_model(self) -> bool:
        """Return whether the auxiliary model plays the user or grades the run."""
        return (
            self.user_persona is not None
            or any(checker.needs is Needs.MODEL for checker in self.checkers)
            or any(judge.needs_model for judge in self.judges)
        )

    @property
    def graders(self) -> list[str]:
        """Return the user's functions that grade this entry, each as `pkg.module:name`."""
        specs = [spec for checker in self.checkers for spec in checker.callables]
        return specs + [judge.body for judge in self.judges if judge.mode == "python"]


class MarkedTest(Entry):
    """Represents a test with `@pytest.mark.zicato` as an entry.

    Its id is its pytest node id, relative to the project's folder. The rules for the ids and keys
    of a board file do not apply to it.
    """

    kind: Literal["marked_test"] = "marked_test"  # type: ignore[assignment]
    fingerprint: str = ""
    """A hash of the test's code, its fixtures' code and its parameters."""
    parameters_hash: str = ""
    line: int = 0
    files: list[str] = Field(default_factory=list)
    """The files that define the test and its fixtures."""
    data_files: list[str] = Field(default_factory=list)
    """The files that were read while pytest collected the test."""
    likely_inputs: list[str] = Field(default_factory=list)
    likely_answers: list[str] = Field(default_factory=list)
    other_texts: list[str] = Field(default_factory=list)

    @field_validator("id")
    @classmethod
    def _check_id(cls, name: str) -> str:
        return name

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        return self

    @property
    def has_verdict(self) -> bool:
        return True

    @property
    def task_texts(self) -> list[str]:
        return self.likely_inputs or [self.id]

    @property
    def answers(self) -> list[str]:
        return self.likely_answers

    @property
    def revealing_texts(self) -> list[str]:
        return [*self.likely_answers, *self.other_texts, *texts_in(self.context)]

    @property
    def path(self) -> str:
        return self.id.partition("::")[0]


class BoardMeta(Strict):
    """Holds the settings for the whole board, which the file's first line may give."""

    board_meta: Literal[True] = True
    disable_drift: list[str] = Field(default_factory=list)
    judge_only: bool = False


@dataclass(frozen=True)
class Board:
    """Holds the entries of the board file, followed by the marked tests."""

    entries: list[Entry]
    meta: BoardMeta = field(default_factory=BoardMeta)
    lines: dict[str, int] = field(default_factory=dict)
    """The line number of each entry that is in the board file."""

    def with_tests(self, tests: Sequence[MarkedTest]) -> Board:
        return replace(self, entries=[*self.entries, *tests])

    @cached_property
    def by_id(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in self.entries}


def is_node_id(entry: str) -> bool:
    """Return whether an entry id names a marked test. No id in a board file has a colon."""
    return "::" in entry


def parse_board(text: str, name: str) -> Board:
    """Parse the text of the board file `name`, or raise `ConfigError` with all its problems."""
    if shape := _as_one_document(text):
        raise ConfigError(
            f"{name}:1: the file is {shape}, but a board has one JSON object on each line. "
            f"To print it in that form, run: jq -c '{'.[]' if 'array' in shape else '.'}' {name}"
        )
    entries: list[Entry] = []
    meta: BoardMeta | None = None
    lines: dict[str, int] = {}
    seen: dict[str, int] = {}
    problems: list[str] = []
    # splitlines() would also split at separators that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            item = _parse_line(line, f"{name}:{number}")
        except ConfigError as error:
            problems += error.problems
            continue
        if isinstance(item, BoardMeta):
            if entries or meta:
                problems.append(f'{name}:{number}: "board_meta" belongs on the first line, once.')
            meta = item
            continue
        # Ids name folders, and many file systems ignore case and Unicode form.
        folded = unicodedata.normalize("NFC", item.id).casefold()
        if (first := seen.setdefault(folded, number)) != number:
            problems.append(
                f'{name}:{number}: entry "{item.id}": line {first} has the same id '
                "(letter case aside). Rename one."
            )
        entries.append(item)
        lines[item.id] = number
    if problems:
        raise ConfigError(*problems)
    return Board(entries, meta or BoardMeta(), lines)


def _as_one_document(text: str) -> str:
    """Return the shape of a board that was saved as ordinary JSON, or the empty string."""
    if re.match(r"\s*+\[\s*+\{", text) and text.rstrip().endswith("]"):
        return "one JSON array"
    return "JSON with indented lines" if re.match(r'\s*+\{[ \t\r]*+\n\s*+"', text) else ""


def _parse_line(line: str, where: str) -> Entry | BoardMeta:
    """Parse one line of a board file, or raise `ConfigError` with `where` before each problem."""
    check_line_length(line, where)
    remedy = "Write one JSON object per line."
    try:
        data = parse_json(line)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{where}: {json_problem(error)} {remedy}") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{where}: not a JSON object. {remedy}")
    if re.search(r"[\ud800-\udfff]", json.dumps(data, ensure_ascii=False)):
        raise ConfigError(f"{where}: a \\u escape is half of a character. Write the whole one.")
    return validate_line(data, where)


def check_line_length(line: str, where: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ConfigError(f"{where}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")


def validate_line(
    data: dict[str, Any], where: str, *, names_entry: bool = True
) -> Entry | BoardMeta:
    """Validate the JSON object of one line, or raise `ConfigError` as `_parse_line` does."""
    try:
        return (BoardMeta if "board_meta" in data else Entry).model_validate(data)
    except ValidationError as error:
        if names_entry and isinstance(data.get("id"), str):
            where += f': entry "{one_line(data["id"], 80)}"'
        aliases = {"expectations.0": "expectation"} if "expectation" in data else {}
        problems = [f"{where}: {message}" for _, message in explain(error, aliases=aliases)]
        raise ConfigError(*problems) from None
