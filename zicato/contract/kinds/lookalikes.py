"""Compares texts that look the same to a reader, and says where two texts differ."""

from __future__ import annotations

import operator
import re
import unicodedata
from itertools import takewhile

_LONG_SHARED_START = 20
"""From this many equal characters, a reader needs help to find where two texts part."""
_MOST_CHARACTERS_NAMED = 3
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u300c\u300d\u300e\u300f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | {"\u3002": "."}
)
_CHANGES_MEANING = ("<super>", "<sub>", "<fraction>")
"""NFKC would turn 2² into 22, and 1½ into eleven halves."""


def plain(text: str) -> str:
    """Return `text` in one Unicode form, with plain punctuation and no invisible characters."""
    if text.isascii():
        return text
    table = {ord(character): _plain_character(character) for character in set(text)}
    return unicodedata.normalize("NFC", text.translate(table))


def folded(text: str) -> str:
    """Return the plain text without letter case, and with spaces only between words."""
    words = " ".join(plain(plain(text).casefold()).split())
    return re.sub(r"(?<=\W) | (?=\W)", _space_between_marks, words)


def _space_between_marks(space: re.Match[str]) -> str:
    """Keep a space beside a combining mark, which `re` does not count as part of a word."""
    around = space.string[space.start() - 1] + space.string[space.end()]
    return " " if all(unicodedata.category(c)[0] in "LNM" for c in around) else ""


def _plain_character(character: str) -> str:
    if unicodedata.category(character) == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return ""
    if unicodedata.decomposition(character).startswith(_CHANGES_MEANING):
        return character
    return unicodedata.normalize("NFKC", character).translate(_PLAIN_PUNCTUATION)


def hidden_difference(expected: str, actual: str) -> str:
    """Return where two texts first differ, or the empty string if a reader can see that alone."""
    if expected.casefold() == actual.casefold():
        return "it differs only in letter case"
    shared = sum(takewhile(bool, map(operator.eq, expected, actual)))
    wanted, got = expected[shared : shared + 1], actual[shared : shared + 1]
    is_other_alphabet = len(expected) == len(actual) and wanted.isascii() != got.isascii()
    if shared >= _LONG_SHARED_START or is_other_alphabet or folded(expected) == folded(actual):
        return f"character {shared + 1} is {_name(got)}, where {_name(wanted)} is expected"
    return ""


def why_not_found(expected: str, actual: str) -> str:
    """Return why `actual` does not contain `expected`, although its folded text does."""
    if expected.casefold() in actual.casefold():
        return "the reply has it only in another letter case"
    for side, text, other in [("reply", actual, expected), ("expected text", expected, actual)]:
        odd = [c for c in dict.fromkeys(text) if c not in other and _is_easily_missed(c)]
        if odd:
            names = ", ".join(map(_name, odd[:_MOST_CHARACTERS_NAMED]))
            return f"the texts only look the same: the {side} has {names}"
    return "the reply has it only with other spacing"


def _is_easily_missed(character: str) -> bool:
    return plain(character) != character or unicodedata.combining(character) > 0


def _name(character: str) -> str:
    if not character:
        return "the end of the text"
    if character.isascii():
        return repr(character)
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
