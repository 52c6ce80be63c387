"""Writes new content in place of Python strings, as the author of the old ones would have."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise

from zicato.mutation.point import Point
from zicato.mutation.source_text import indent_of, line_before, normal_line_ends
from zicato.mutation.spans.python_strings import (
    Field,
    Quoted,
    from_content,
    parts_of,
    string_token,
    tokens,
)

_WIDTHS = (79, 88, 100, 120)
"""The usual limits for a line. The first that the old lines keep to is taken to be the author's."""
_USUAL_WIDTH = 88
_NARROWEST_TEXT = 30
_INDENT = "    "

Parts = list[str]


def python_source(text: str, point: Point, content: str) -> str:
    """Return the source that replaces a point in the file `text`, or raise `ValueError`."""
    return _Writer(text, point).source(content)


class _Writer:
    """Knows how the old strings were laid out."""

    def __init__(self, text: str, point: Point) -> None:
        start, end = point.extent
        self._form = point.form
        self._old = normal_line_ends(text[start:end])
        self._before = line_before(text, start)
        self._after = re.split(r"[\r\n]|\s*#", text[end : end + _WIDTHS[-1]], maxsplit=1)[0]
        # In brackets, the tokenizer takes any indentation.
        found = [token for token in tokens(f"({self._old})") if token.kind == "string"]
        self._strings = [token.text for token in found]
        self._gaps = [self._old[a.end - 1 : b.start - 1] for a, b in pairwise(found)]
        self._opening = self._old[: found[0].start - 1]
        self._closing = self._old[found[-1].end - 1 :]
        self._like = Quoted.of(self._strings[0])
        longest = max(map(len, f"{self._before}{self._old}{self._after}".split("\n")))
        least = _WIDTHS[0] if self._gaps or "\\\n" in self._like.body else _USUAL_WIDTH
        self._width = next((w for w in _WIDTHS if w >= max(longest, least)), _WIDTHS[-1])
        if longest > _WIDTHS[-1] and not self._gaps:  # This author does not wrap long strings.
            self._width = sys.maxsize
        self._must_format = False

    def source(self, content: str) -> str:
        if self._form.syntax != "python":
            content = self._indented(content)
        parts = from_content(content, self._form.fields)
        # Without any field, only the prefix says that the content's braces are doubled.
        has_fields = any(isinstance(part, Field) for part in parts)
        has_braces = "{" in parts or "}" in parts
        self._must_format = self._form.fields is not None and has_braces and not has_fields
        if self._form.syntax != "python":
            return self._triple_quoted(parts)
        if self._gaps or self._form.separator is not None:
            return self._laid_out(parts)
        has_lines = "\n" in content.strip("\n")
        is_at_top_level = not (indent_of(self._before) or self._form.continues or self._opening)
        if len(self._like.quote) == 3 or (has_lines and is_at_top_level):
            return self._opening + self._triple_quoted(parts) + self._closing
        return self._laid_out(parts)

    def _indented(self, content: str) -> str:
        """Return content with the indentation and the first and last line break of the old text."""
        body = self._like.body
        closing = re.search(r"\n[ \t]*\Z", body)
        if self._form.syntax == "docstring":
            indent = indent_of(self._before)
            is_closed_below = "\n" in content and (closing or "\n" not in body)
            return textwrap.indent(content, indent).lstrip() + f"\n{indent}" * bool(is_closed_below)
        lines = [line for line in body.split("\n")[1:] if line.strip()]
        indent = min(map(indent_of, lines), key=len, default=indent_of(self._before))
        is_escaped = body.startswith("\\") and (closing or "\n" in content)
        return (
            "\n" * (not is_escaped)
            + textwrap.indent(content, indent)
            + (closing[0] if closing else "")
        )

    def _triple_quoted(self, parts: Parts) -> str:
        """Return one string with real line breaks. Backslashes wrap it if they wrapped the old."""
        like = self._like._replace(quote=self._like.quote[0] * 3)
        starts_below = like.body.startswith("\\\n") and not like.is_raw and parts[:1] != ["\n"]
        token = Quoted.of(string_token(parts, like, must_format=self._must_format))
        body = token.body
        if "\\\n" in like.body[1:] and not like.is_raw and self._form.syntax == "python":
            body = _with_backslashes(body, self._width, is_formatted=token.is_formatted)
        return token.prefix + token.quote + "\\\n" * starts_below + body + token.quote

    def _laid_out(self, parts: Parts) -> str:
        """Return the text as strings on consecutive lines. Those that are unchanged are kept."""
        separator = self._form.separator
        comments = [comment for gap in self._gaps for comment in re.findall("#.*", gap)]
        whole = self._token(parts)
        fits = len(self._before + whole + self._after) <= self._width
        if fits and "\n" not in parts[:-1] and not comments and separator is None:
            return whole
        opening, gap, closing = self._layout()
        olds = [[*parts_of(source), *(separator or "")] for source in self._strings]
        head, middle, tail = _unchanged_ends(olds, [*parts, *(separator or "")], separator)
        if self._must_format:  # A kept string might be plain.
            head, middle, tail = 0, [*parts, *(separator or "")], 0
        room = self._width - len(gap.rpartition("\n")[2]) - len('f""') - len(gap.partition("\n")[0])
        lines = list(_wrapped(middle, max(room, _NARROWEST_TEXT), separator))
        new = [self._token(line[: -len(separator or "") or None]) for line in lines]
        kept_from = len(olds) - tail
        strings = [*self._strings[:head], *new, *self._strings[kept_from:]] or [whole]
        if len(strings) == 1:  # Comments between the old strings have nothing left to describe.
            return opening + strings[0] + closing if "\n" in self._opening else strings[0]
        gaps = [*self._gaps[:head], *[gap] * len(new), *self._gaps[kept_from:], gap]
        gaps = [one if "\n" in one else gap for one in gaps[: len(strings) - 1]]
        indent = indent_of(gap.rpartition("\n")[2])
        kept = "".join(gaps)
        if moved := "".join(f"\n{indent}{one}" for one in comments if one not in kept):
            at = min(max(head - 1, 0), len(gaps) - 1)
            gaps[at] = gaps[at].replace("\n", f"{moved}\n", 1)
        return opening + strings[0] + "".join(map(str.__add__, gaps, strings[1:])) + closing

    def _layout(self) -> tuple[str, str, str]:
        """Return what goes before the first string, between two, and after the last."""
        if gap := next((gap for gap in self._gaps if "\n" in gap), None):
            return self._opening, re.sub(r"\s*#.*", "", gap), self._closing
        comma = "," * (self._form.separator is not None)
        if "\n" in self._opening:
            return self._opening, "\n" + self._opening.rpartition("\n")[2], self._closing
        if self._form.continues:
            return "", f"{comma}\n" + re.sub(r"\S", " ", self._before), ""
        indent = indent_of(self._before)
        inner = f"\n{indent}" + ("\t" if "\t" in indent else _INDENT)
        return f"({inner}", inner, f"\n{indent})"

    def _token(self, parts: Parts) -> str:
        has_braces = "{" in parts or "}" in parts
        like = self._like._replace(quote=self._like.quote[0])
        return string_token(parts, like, must_format=self._must_format and has_braces)


def _with_backslashes(body: str, width: int, *, is_formatted: bool) -> str:
    """Return the body of a string with a backslash and a line break wherever a line is full."""
    pattern = r"\{\{|\{[^}]*}|." if is_formatted else "."
    parts = [Field(p) if len(p) > 1 else p for p in re.findall(pattern, body, re.DOTALL)]
    lines = ["".join(line) for line in _wrapped(parts, width - 1, None)]
    return "".join(a + "\\\n" * (not a.endswith("\n")) for a in lines[:-1]) + "".join(lines[-1:])


def _unchanged_ends(
    olds: Sequence[Parts], new: Parts, separator: str | None
) -> tuple[int, Parts, int]:
    """Return how many old strings the new text starts with, the rest, and how many it ends with.

    The last string is not kept at the start, since a person would go on writing in it.
    """
    head = tail = 0
    while head < len(olds) - 1 and olds[head] == new[: len(olds[head])]:
        new = new[len(olds[head]) :]
        head += 1
    while head + tail < len(olds) and (old := olds[-1 - tail]) and old == new[-len(old) :]:
        rest = new[: -len(old)]
        if rest and not "".join(rest).endswith(separator or (" ", "\n")):
            break
        new = rest
        tail += 1
    return head, new, tail


def _wrapped(parts: Parts, room: int, separator: str | None) -> Iterator[Parts]:
    """Yield the text in lines that end after a space or a line break, or after the separator."""
    marks = "".join("\0" * len(p) if isinstance(p, Field) else p for p in parts)
    ends = rf"(?:{re.escape(separator)})" if separator else r"(?:\n+| +|[\u3001\u3002\uff0c])"
    line: Parts = []
    width = 0
    remaining = iter(parts)
    for word in re.findall(rf".*?{ends}|.+", marks, re.DOTALL):
        if line and width + len(word) > room:
            yield line
            line, width = [], 0
        target = width + len(word)
        while width < target:
            line.append(next(remaining))
            width += len(line[-1])
        if word.endswith("\n"):
            yield line
            line, width = [], 0
    if line:
        yield line
