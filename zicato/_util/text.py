"""Reads users' text files and JSON within stated limits, and formats text for messages."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

from zicato.errors import ConfigError

MAX_FILE_BYTES = 64 * 2**20
"""The size of the largest file that is read. Each is held in memory whole."""
MAX_NESTING = 64
"""The deepest JSON that is accepted.

Much deeper data would overflow the stack of recursive code.
"""
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING}"

_JSON_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*:)?|[\[\]{}]'
    r"|(?P<number>NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"
)


def read_text(path: Path, name: str) -> str:
    """Return a UTF-8 file's text with LF line ends. `name` is what errors call the file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{name}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise not_utf8(name, error) from None


def not_utf8(name: str, error: UnicodeDecodeError) -> ConfigError:
    """Return the error for a file that is not UTF-8, with the line of the first bad byte."""
    line = error.object.count(b"\n", 0, error.start) + 1
    return ConfigError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.")


def parse_json(text: str) -> Any:
    """Parse JSON, but refuse repeated keys, numbers that are not finite, and deep nesting.

    Raises `json.JSONDecodeError`, whose `lineno` points at the cause.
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
            if (key := json.loads(token["string"])) in keys[-1]:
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


def shorten(text: str, limit: int) -> str:
    """Cut the middle out of a long text.

    A traceback's cause is last, and an answer's gist first.
    """
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}{gap(len(text) - 2 * half)}{text[-half:]}"


def gap(characters: int) -> str:
    """Return the note that stands in for the part of a text that was cut out."""
    return f" [... {characters:,} characters left out ...] "


def holds_a_gap(text: str) -> bool:
    """Return whether `text` contains the note that `shorten` leaves."""
    return re.search(r"\[\.\.\. [\d,]+ characters left out \.\.\.]", text) is not None


def one_line(text: str, limit: int = 200) -> str:
    """Return users' text as one printable line of at most `limit` characters."""
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def fold(text: str) -> str:
    """Return just the words of `text`, without case, spacing, punctuation or escapes."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\\[nrt]", " ", text).casefold()))


def last_line(text: str) -> str:
    """Return the last line of `text`, which is where a traceback gives its cause."""
    return one_line(text.strip().rpartition("\n")[2], 400)


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def name_some(names: list[str], most: int = 5) -> str:
    """Return the first `most` names, and say how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def figure(value: float | None) -> str:
    """Return a loss with three decimals, or a dash if there is none."""
    return "-" if value is None else f"{value:.3f}"
