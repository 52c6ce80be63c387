"""Turns one row of a table into an entry of the board."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import string
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from zicato._util.hashing import digest
from zicato._util.strict_json import json_problem, parse_json
from zicato._util.tables.columns import EMPTY_CELL, Unquoted, as_json, as_text, is_empty, opened
from zicato._util.tables.reading import Row
from zicato._util.text import one_line
from zicato.contract.kinds.registry import find_kind
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.labelled.chat_logs import ChatLog, is_chat, read_chat
from zicato.labelled.promptfoo import is_promptfoo_column, looks_like_assertion, read_assertions

T = TypeVar("T")

SYSTEM_KEY = "system"
"""The key of an entry's context that holds the system messages of a logged conversation."""
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Says which columns make which parts of an entry."""

    input: str
    more_inputs: Sequence[str] = ()
    """Columns that are appended to the message, such as the choices of a question."""
    expected: str | None = None
    """If this and `expectation` are None, the last reply of a logged conversation is expected."""
    kind: str | None = None
    extract: re.Pattern[str] | None = None
    expectation: Mapping[str, Any] | None = None
    """The one expectation of all rows."""
    tags: Sequence[str] = ()
    tag_columns: Sequence[str] = ()
    context_columns: Sequence[str] = ()

    @property
    def has_assertions(self) -> bool:
        """Return whether the expected column is promptfoo's, and is to be translated."""
        return not (self.kind or self.extract) and is_promptfoo_column(self.expected or "")


class NewEntry(NamedTuple):
    """Holds an entry that has not been validated yet."""

    data: dict[str, Any]
    chat: ChatLog


class NoAnswer(ValueError):
    """Reports that nothing says how a row is to be graded."""


def sampled(rows: Sequence[Row], size: int | None) -> range | set[int]:
    """Return the positions of a random sample, which does not depend on the order of the rows."""
    positions = range(len(rows))
    if size is None:
        return positions
    first_by_content = {digest(str(rows[n].cells)): n for n in reversed(positions)}
    return {first_by_content[key] for key in sorted(first_by_content)[:size]}


def default_kind(rows: Sequence[Row], layout: Layout) -> str:
    """Return `json` if an answer is nested data, `answer` if one is a list, and else `equals`."""
    if layout.more_inputs or (layout.expected or "").endswith("scores"):
        return "answer"
    cells = [row.cells[layout.expected] for row in rows] if layout.expected else []
    nested = [cell for cell in cells if isinstance(cell, dict | list) and not is_chat(cell)]
    if any(
        isinstance(cell, dict) or any(isinstance(i, dict | list) for i in cell) for cell in nested
    ):
        return "json"
    return "answer" if nested else "equals"


def build_entry(row: Row, layout: Layout, kind: str) -> NewEntry:
    """Return the entry for a row, or raise `ValueError` that names the column at fault."""
    chat = convert_cell(row, layout.input, read_task)
    if layout.more_inputs:
        chat, row = _with_more_inputs(chat, row, layout)
    expectations = _expectations(row, layout, kind, chat)
    context = read_context(row, layout.context_columns, chat)
    first_message = next(turn["user"] for turn in chat.turns if "user" in turn)
    is_single = len(chat.turns) == 1
    task = (
        {"input": first_message}
        if is_single
        else {"kind": "multi_turn_scripted", "turns": chat.turns}
    )
    content = [first_message if is_single else chat.turns, *(one["spec"] for one in expectations)]
    data = {
        "id": _stable_id(first_message, [*content, context] if context else content),
        **task,
        **(
            {"expectations": expectations} if expectations[1:] else {"expectation": expectations[0]}
        ),
    }
    tags = [
        tag for column in layout.tag_columns for tag in convert_cell(row, column, _texts) if tag
    ]
    extras = {"tags": list(dict.fromkeys([*layout.tags, *tags])), "context": context}
    return NewEntry(data | {key: value for key, value in extras.items() if value}, chat)


def _expectations(row: Row, layout: Layout, kind: str, chat: ChatLog) -> list[dict[str, Any]]:
    if layout.expectation:
        return [dict(layout.expectation)]
    if layout.expected and layout.has_assertions:
        return convert_cell(row, layout.expected, read_assertions)
    if layout.expected:
        answer = row.cells[layout.expected]
        is_for_each_turn = isinstance(answer, list) and len(answer) == len(chat.turns) > 1
        if is_for_each_turn and all("user" in turn for turn in chat.turns) and kind == "answer":
            answer = answer[-1]
    elif chat.last_reply or chat.last_calls:
        answer = list(chat.last_calls) if kind == TOOL_CALLS else chat.last_reply
    else:
        raise NoAnswer(f'"{layout.input}" does not end with a reply that could be expected.')
    column = layout.expected or layout.input
    return [
        {
            "kind": kind,
            "spec": convert_cell(row, column, lambda _: _spec(answer, kind, layout.extract)),
        }
    ]


def _with_more_inputs(chat: ChatLog, row: Row, layout: Layout) -> tuple[ChatLog, Row]:
    """Append the further columns to the last message. Choices get the letters A, B and so on.

    If the answer is the position of a choice, the row that is returned has its letter.
    """
    parts = [convert_cell(row, column, _texts) for column in layout.more_inputs]
    texts = [text for part in parts for text in part if text]
    answer = row.cells[layout.expected] if layout.expected else None
    letters = dict(enumerate(string.ascii_uppercase[: len(texts)]))
    is_list = len(parts) == 1 and len(texts) > 1
    if is_list and layout.expected and isinstance(answer, Unquoted) and answer.isdigit():
        row = row._replace(cells={**row.cells, layout.expected: letters.get(int(answer), answer)})
    if len(texts) == len(letters) > 1 and (is_list or answer in letters.values()):
        texts = ["\n".join(f"{letters[n]}. {text}" for n, text in enumerate(texts))]
    message = "\n\n".join([chat.turns[-1]["user"], *texts])
    return chat._replace(turns=[*chat.turns[:-1], {"user": message}]), row


def convert_cell(row: Row, column: str, convert: Callable[[Any], T]) -> T:
    """Return a converted cell. The message of a `ValueError` gains the name of the column."""
    try:
        return convert(row.cells[column])
    except ValueError as problem:
        raise ValueError(f'"{column}" {problem}') from None


def read_task(cell: Any) -> ChatLog:
    """Read a cell that holds one message, a list of the user's messages, or a conversation."""
    if is_chat(opened(cell)):
        chat = read_chat(opened(cell))
        if not chat.turns:
            raise ValueError("has no message from the user.")
        return chat
    messages = _texts(cell)
    if not messages or not all(messages):
        raise ValueError(EMPTY_CELL)
    return ChatLog([{"user": message} for message in messages])


def read_reply(cell: Any) -> str:
    """Read a cell that holds a text, or a conversation that ends with a reply."""
    return read_chat(cell).last_reply if is_chat(cell) else as_text(cell).strip()


def read_context(row: Row, columns: Sequence[str], chat: ChatLog) -> dict[str, Any]:
    """Return the context of a row's entry: its system messages, and the cells that are filled."""
    filled = (column for column in columns if not is_empty(row.cells[column]))
    context = {column: convert_cell(row, column, as_json) for column in filled}
    return {SYSTEM_KEY: chat.system, **context} if chat.system else context


def _texts(cell: Any) -> list[str]:
    return [as_text(item).strip() for item in (cell if isinstance(cell, list) else [cell])]


def _spec(cell: Any, kind: str, extract: re.Pattern[str] | None) -> Any:
    """Return the spec that a cell gives for a kind of expectation."""
    typed_as = find_kind(kind).typed_as
    if kind == TOOL_CALLS:
        return _tool_calls(_json_in(cell))
    cell = read_reply(cell) if is_chat(cell) else cell
    if is_empty(cell) and not (kind == "json" and cell == []):
        raise ValueError(EMPTY_CELL)
    if typed_as == "text or list" and isinstance(cell, str):
        cell = list_in(cell)
    if (
        kind == "answer"
        and isinstance(cell, dict)
        and all(isinstance(s, Unquoted) for s in cell.values())
    ):
        scores = as_json(cell)  # BIG-bench gives a score to each choice.
        cell = [choice for choice in scores if scores[choice] == max(scores.values())] or ""
    if extract:
        if any(looks_like_assertion(text) and text.startswith("not-") for text in _texts(cell)):
            raise ValueError("says what a reply must not have. Leave out --extract and --kind.")
        found = [_first_group(extract, text) for text in _texts(cell)]
        cell = found if isinstance(cell, list) else found[0]
    if typed_as == "json" and (kind != "number" or isinstance(cell, dict)):
        return _json_in(cell)
    texts = list(dict.fromkeys(_texts(cell)))
    if len(texts) > 1 and typed_as != "text or list":
        raise ValueError(f'lists {len(texts)} answers, and "{kind}" takes one. Use --kind answer.')
    return texts if len(texts) > 1 else texts[0]


def _first_group(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    if not found or not (found[1] or "").strip():
        raise ValueError(f"has nothing that --extract matches: {one_line(text, 60)!r}")
    return str(found[1]).strip()


def _json_in(cell: Any) -> Any:
    """Return a cell as JSON data. Text is parsed, unless it is plainly not meant as JSON."""
    data = as_json(cell)
    if not isinstance(data, str):
        return data
    try:
        return parse_json(data)
    except json.JSONDecodeError as error:
        if data.lstrip().startswith(("{", "[")):
            raise ValueError(f"is {json_problem(error)}") from None
        return data.strip()


def list_in(text: str) -> str | list[str]:
    """Return the list of texts that JSON or pandas wrote into a cell, or else the cell's text."""
    if re.match(r"""\s*\[\s*["']""", text):
        with contextlib.suppress(ValueError):
            return [as_text(item) for item in parse_json(text)]
        # Python would join the texts of a numpy array, which has no commas between them.
        with_commas = re.sub(r"""(?<=["'])\s+(?=["'])""", ", ", text.strip())
        with (
            contextlib.suppress(ValueError, SyntaxError, TypeError),
            warnings.catch_warnings(action="ignore"),
        ):
            return [as_text(item) for item in ast.literal_eval(with_commas)]
    return text


def _tool_calls(data: Any) -> Any:
    """Return the spec for a tool's name, a call, or a list of them in OpenAI's or our form."""
    if isinstance(data, dict) and not {"name", "function"} & data.keys():
        return data
    if data is None or data == "":
        raise ValueError(EMPTY_CELL)
    calls = []
    for item in data if isinstance(data, list) else [data]:
        call = item.get("function", item) if isinstance(item, dict) else {"name": item}
        if not isinstance(call, dict):
            raise ValueError('has a call whose "function" is not an object.')
        arguments = next((call[k] for k in ("arguments", "args", "input") if k in call), None)
        if arguments is None and call.keys() - {"name", "id", "type", "arguments"}:
            raise ValueError(
                'must give each call as {"name": "refund", "arguments": {"order": 7}}.'
            )
        calls.append({"name": call.get("name"), "arguments": _json_in(arguments or {})})
    return {"calls": calls} if calls else {"order": "exact"}


def _stable_id(message: str, content: list[Any]) -> str:
    """Return an id made from a row's content, so that neither its position nor its file matters."""
    first_words = [word[0] for word in islice(_WORD.finditer(message.lower()), 4)]
    slug = "_".join(first_words)[:24].rstrip("_")
    return f"{slug}-{digest(content)[:12]}".lstrip("-")
