"""Parses users' JSON strictly, and words its errors."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from zicato._util.text import one_line

MAX_NESTING = 64
"""The deepest JSON that is accepted.

Much deeper data would overflow the stack of recursive code.
"""
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING}"
_JSON_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*:)?|[\[\]{}]'
    r"|(?P<number>NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"
)


def parse_json(text: str, *, allow_line_breaks: bool = False) -> Any:
    """Parse JSON, but refuse repeated keys, numbers that are not finite, and deep nesting.

    Raises `json.JSONDecodeError`, whose `lineno` points at the cause. `allow_line_breaks` accepts
    them inside strings, where models often put them.
    """

    def number(token: str) -> float:
        if not math.isfinite(value := float(token)):
            raise _locate_error(text)
        return value

    def integer(token: str) -> int:
        number(token)
        return int(token)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            raise _locate_error(text)
        return result

    try:
        value = json.loads(
            text,
            parse_float=number,
            parse_int=integer,
            parse_constant=number,
            object_pairs_hook=unique,
            strict=not allow_line_breaks,
        )
    except RecursionError:
        raise _locate_error(text) from None
    if is_too_deep(value):
        raise _locate_error(text)
    return value


def _locate_error(text: str) -> json.JSONDecodeError:
    """Return the error for the first place where `text` breaks a rule of `parse_json`.

    The parser's hooks learn that a rule is broken, but not where.
    """
    keys: list[set[str]] = []  # The keys seen so far inside each open bracket.
    for token in _JSON_TOKEN.finditer(text):
        cause = ""
        if token["colon"]:
            if (key := json.loads(token["string"], strict=False)) in keys[-1]:
                cause = f'the key "{one_line(key)}" is given twice'
            keys[-1].add(key)
        elif token["number"] and not math.isfinite(float(token[0])):
            cause = f"{token[0][:20]} is not a finite number"
        elif token[0] in ("[", "{"):
            keys.append(set())
            cause = TOO_DEEP if len(keys) > MAX_NESTING else ""
        elif token[0] in ("]", "}"):
            keys.pop()
        if cause:
            return json.JSONDecodeError(cause, text, token.start())
    return json.JSONDecodeError(TOO_DEEP, text, 0)


def is_too_deep(value: Any) -> bool:
    """Return whether JSON data is nested deeper than `MAX_NESTING`."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (level := [child for item in level for child in _children(item)]):
            return False
    return True


def json_problem(error: json.JSONDecodeError) -> str:
    """Return a message that names the mistake, where the parser only says what it expected."""
    before = error.doc[: error.pos].rstrip()
    rest = error.doc[error.pos :]
    cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    if before.endswith(",") and rest[:1] in ("}", "]"):
        cause = "a comma stands before a closing bracket"
    elif rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments"
    elif rest.startswith("```"):
        cause = "a Markdown fence is no part of it"
    elif rest.startswith(("'", "\u201c")):
        cause = 'text goes in plain "double quotes"'
    return f"not valid JSON: {cause}."


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
