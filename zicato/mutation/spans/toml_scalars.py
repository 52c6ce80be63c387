"""Finds the value that a span marker in a TOML file covers, and writes a new one."""

from __future__ import annotations

import json
import re
import textwrap
import tomllib
from collections.abc import Iterator

from zicato.mutation.point import Form, Point, Span, as_number
from zicato.mutation.source_text import BOM, normal_line_ends

_WIDTH = 88
_STRING = (
    r'"{3}(?:[^"\\]|\\[\s\S]|"{1,2}(?!"))*+"{3,5}'
    r"|'{3}(?:[^']|'{1,2}(?!'))*+'{3,5}"
    r"""|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
)
_COMMENT_OR_STRING = re.compile(rf"#.*|{_STRING}")
_NEXT_VALUE = re.compile(
    rf"(?:\s|#.*)*+(?:(?:[\w.\- \t]|{_STRING})++=[ \t]*)?+({_STRING}|[\w.+:-]+)"
)
"""Matches comments, then a key unless the value is an item of a list, and then the value."""


class TomlScalars:
    """Locates the values of one file."""

    def __init__(self, text: str) -> None:
        """Raise `ValueError` if the text is not TOML."""
        try:
            tomllib.loads(text.removeprefix(BOM))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"the file is not valid TOML: {error}.") from None
        self._text = text
        self._long_strings = [
            range(*found.span()) for found in _COMMENT_OR_STRING.finditer(text) if "\n" in found[0]
        ]

    def is_in_text(self, position: int) -> bool:
        """Return whether a position lies inside a string."""
        return any(position in string for string in self._long_strings)

    def span_at(self, position: int) -> Span:
        """Return the value of the first key or item from `position`, or raise `ValueError`."""
        found = _NEXT_VALUE.match(self._text, position)
        value = _value(found[1]) if found else None
        if found and isinstance(value, str):
            return Span(value, found.span(1), Form("toml"))
        if found and isinstance(value, int | float) and as_number(str(value)) is not None:
            return Span(str(value), found.span(1), Form("toml"), is_number=True)
        raise ValueError(
            "no single text or number follows this marker. Put it right above the key of one."
        )


def toml_source(text: str, point: Point, content: str) -> str:
    """Return the source that replaces a point in the file `text`, in the old style if it fits."""
    if point.is_number:
        return content
    candidates = _candidates(normal_line_ends(text[slice(*point.extent)]), content)
    fitting = (source for source in candidates if re.fullmatch(_STRING, source))
    return next((one for one in fitting if _value(one) == content), f'"{_escaped(content)}"')


def _candidates(old: str, content: str) -> Iterator[str]:
    """Yield ways to write `content`, the best first. Some may not read back as the same text."""
    is_long = old.startswith(('"' * 3, "'" * 3))
    if not is_long and "\n" not in content.strip("\n"):
        yield f"{old[0]}{content}{old[0]}"
        return
    opening = "\n" * (not is_long or old[3:].startswith(("\n", "\\\n")) or content[:1] == "\n")
    if old[0] == "'":
        yield f"{old[0] * 3}{opening}{content}{old[0] * 3}"
    lines = [
        re.sub(r'\\"(?!\\"|$)|(\\.)', lambda m: m[1] or '"', _escaped(line))
        for line in content.split("\n")
    ]
    if wrapped := re.search(r"\\\n([ \t]*)", old):
        fill = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
        gap = f" \\\n{wrapped[1]}"
        lines = [gap.join(fill.wrap(one)) if " ".join(one.split()) == one else one for one in lines]
        opening = (
            old[3 : wrapped.end()] if wrapped.start() == 3 and content[:1].strip() else opening
        )
    yield '"' * 3 + opening + "\n".join(lines) + '"' * 3


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")


def _value(source: str) -> object:
    """Return the value that the source spells, or None if it spells none."""
    try:
        return tomllib.loads(f"value = {source}")["value"]
    except ValueError:
        return None
