"""Splits Python source into tokens, and converts between string tokens and their text.

The text of an f-string is a list of parts: each is one character, or one `Field`.
"""

from __future__ import annotations

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from zicato._util.text import one_line
from zicato.mutation.source_text import BOM, PARSER_LOCK, line_starts, normal_line_ends

_STRING = re.compile(r"""(\w*)("{3}|'{3}|["'])(.*)\2""", re.DOTALL)
_FIELD_START = re.compile(r"\{\{|\{")
_FIELD_START_OR_ESCAPE = re.compile(r"\\N\{[^}]*}|\\\\|\{\{|\{")
_INSIDE_FIELD = re.compile(r"""[{}]|"[^"{}]*"|'[^'{}]*'|"[{}]"|'[{}]'""")
_SKIPPED = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


class Field(str):
    """Holds one `{expression}` of an f-string, as it was typed."""

    __slots__ = ()


class Token(NamedTuple):
    """Holds a token and its place in the text, in characters. An f-string is one token."""

    kind: Literal["string", "comment", "end of statement", "other"]
    text: str
    start: int
    end: int
    line: int
    depth: int
    """How many brackets are open around it. A bracket is outside itself."""


class Quoted(NamedTuple):
    """Holds the three parts of a string token."""

    prefix: str
    quote: str
    body: str

    @classmethod
    def of(cls, source: str) -> Quoted:
        found = _STRING.fullmatch(source)
        assert found is not None, "the tokenizer has accepted it"
        return cls(*found.groups())

    @property
    def is_formatted(self) -> bool:
        return "f" in self.prefix.lower()

    @property
    def is_raw(self) -> bool:
        return "r" in self.prefix.lower()


def tokens(text: str) -> Iterator[Token]:
    """Yield the tokens of Python source, or raise one of the errors of `tokenize`."""
    source = text.removeprefix(BOM)
    starts = line_starts(text)
    starts.append(starts[-1])
    depth = 0
    opened: list[tuple[int, int]] = []  # From Python 3.12, an f-string comes as many tokens.
    for token in tokenize.generate_tokens(io.StringIO(normal_line_ends(source)).readline):
        name = tokenize.tok_name[token.type]
        line, column = token.start
        if name.endswith("STRING_START"):
            opened.append(token.start)
        elif name.endswith("STRING_END"):
            line, column = opened.pop()
        if opened or token.type in _SKIPPED:
            continue
        start, end = starts[line - 1] + column, starts[token.end[0] - 1] + token.end[1]
        if "STRING" in name:
            yield Token("string", normal_line_ends(text[start:end]), start, end, line, depth)
        elif token.type == tokenize.COMMENT:
            yield Token("comment", token.string, start, end, line, depth)
        elif token.type == tokenize.NEWLINE:
            yield Token("end of statement", "", start, end, line, depth)
        else:
            depth -= token.string in (")", "]", "}")
            yield Token("other", token.string, start, end, line, depth)
            depth += token.string in ("(", "[", "{")
    # Python 3.11 gives no such token if the last line of a final string starts with "#".
    yield Token("end of statement", "", len(text), len(text), len(starts), 0)


def parts_of(source: str) -> list[str]:
    """Return the text of a string token."""
    string = Quoted.of(source)
    if not string.is_formatted:
        return list(_evaluate(source))

    def plain(text: str) -> str:
        # The space keeps a last quote or backslash from joining the closing quote.
        return _evaluate(f"{'r' * string.is_raw}{string.quote}{text} {string.quote}")[:-1]

    parts: list[str] = []
    position = searched = 0
    pattern = _FIELD_START if string.is_raw else _FIELD_START_OR_ESCAPE
    while found := pattern.search(string.body, searched):
        searched = found.end()
        if found[0] == "{":
            parts += plain(_undoubled(string.body[position : found.start()]))
            position = searched = _end_of_field(string.body, found.start())
            parts.append(Field(string.body[found.start() : position]))
    return [*parts, *plain(_undoubled(string.body[position:]))]


def as_content(parts: Iterable[str], *, is_formatted: bool) -> str:
    """Return parts as the content of a point. In an f-string, a brace that is text is doubled."""
    return "".join(2 * part if is_formatted and part in ("{", "}") else part for part in parts)


def from_content(content: str, fields: Sequence[str] | None) -> list[str]:
    """Return the parts of a point's content, or raise `ValueError` for a field that is new.

    A new field would be new code.
    """
    if fields is None:
        return list(content)
    known = "".join(f"|{re.escape(field)}" for field in sorted(fields, key=len, reverse=True))
    parts: list[str] = []
    for found in re.finditer(rf"\{{\{{|}}}}{known}|\{{[^{{}}]*}}|.", content, re.DOTALL):
        if found[0] in fields:
            parts.append(Field(found[0]))
        elif found[0][0] in "{}" and found[0] not in ("{{", "}}"):
            raise ValueError(
                f"is a template, and nothing fills {one_line(found[0], 40)}. Write a brace that "
                "is text twice, as {{ and }}."
            )
        else:
            parts.append(found[0][0])
    return parts


def string_token(parts: Sequence[str], like: Quoted, *, must_format: bool = False) -> str:
    """Return a string token with this text, with the quotes and prefix of `like` if they fit."""
    fields = "".join(part for part in parts if isinstance(part, Field))
    is_formatted = bool(fields) or must_format
    text = as_content(parts, is_formatted=is_formatted)
    quote = like.quote
    other = "'" if quote[0] == '"' else '"'
    if quote in fields or (len(quote) == 1 and quote in text and other not in text):
        quote = other * len(quote)
    is_long = len(quote) == 3
    is_plain = text.replace("\n", "" if is_long else "\n").isprintable()
    if like.is_raw and is_plain and quote not in text and not text.endswith(("\\", quote[0])):
        return f"r{'f' * is_formatted}{quote}{text}{quote}"

    def escaped(part: str, following: str) -> str:
        if isinstance(part, Field) or (is_long and part == "\n"):
            return part
        if part == quote[0]:  # In triple quotes, only one that could close them needs an escape.
            return part if is_long and following != part else f"\\{part}"
        is_safe = part.isprintable() and part != "\\"
        return part if is_safe else part.encode("unicode_escape").decode()

    body = as_content(map(escaped, parts, [*parts[1:], quote[0]]), is_formatted=is_formatted)
    return f"{'f' * is_formatted}{quote}{body}{quote}"


def _undoubled(text: str) -> str:
    return re.sub(r"([{}])\1", r"\1", text)


def _end_of_field(body: str, start: int) -> int:
    depth = 0
    for token in _INSIDE_FIELD.finditer(body, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.end()
    raise ValueError("this f-string is too complex for a span. Use a zicato:mutable:code region.")


def _evaluate(source: str) -> str:
    # An invalid escape concerns only its author.
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(source))
