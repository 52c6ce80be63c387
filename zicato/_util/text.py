"""Shortens and formats text for messages and reports."""

from __future__ import annotations

import json
import re

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Matches control characters, marks that override the direction of text, and half characters."""

json_text = json.JSONEncoder(ensure_ascii=False).encode
"""Returns a value as one line of JSON, without escaping what is not ASCII."""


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


def was_shortened(text: str) -> bool:
    """Return whether `text` contains the note that `shorten` leaves."""
    return re.search(r"\[\.\.\. [\d,]+ characters left out \.\.\.]", text) is not None


def printable(text: str) -> str:
    """Return the text with "?" for each character that could move the cursor or hide other text."""
    if text.replace("\n", "").isprintable():  # This is the usual case, and far quicker.
        return text
    return _UNSAFE.sub("?", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    """Return users' text as one printable line of at most `limit` characters."""
    line = printable(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def start_of(text: str, limit: int) -> str:
    """Return the start of a long text as one line.

    It never ends inside a word, because half of a secret key would not be redacted.
    """
    if len(text) > limit:
        text = re.sub(r"[^\s\"'(]*$", "", text[:limit]) + "..."
    return one_line(text, 2 * limit)


def words_only(text: str) -> str:
    """Return just the words of `text`, without case, spacing, punctuation or escapes."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\\[nrt]", " ", text).casefold()))


def last_line(text: str) -> str:
    """Return the last line of `text`, which is where a traceback gives its cause."""
    return one_line(text.strip().rpartition("\n")[2], 400)


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def name_some(names: list[str], *, most: int = 5) -> str:
    """Return the first `most` names, and say how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def format_loss(value: float | None) -> str:
    """Return a loss with three decimals, or a dash if there is none."""
    return "-" if value is None else f"{value:.3f}"
