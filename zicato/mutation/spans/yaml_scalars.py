"""Finds the scalar that a span marker in a YAML file covers, and writes a new one."""

from __future__ import annotations

import re
import textwrap
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from zicato.mutation.point import Form, Point, Span, as_number
from zicato.mutation.source_text import indent_of, line_before, normal_line_ends

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WIDTH = 88
_NO_LIMIT = 2**30
_BEFORE_KEY = (
    yaml.BlockEndToken,
    yaml.BlockMappingStartToken,
    yaml.BlockSequenceStartToken,
    yaml.BlockEntryToken,
    yaml.DocumentStartToken,
)


class YamlScalars:
    """Locates the scalars of one file."""

    def __init__(self, text: str) -> None:
        """Raise `ValueError` if the text is not YAML."""
        self._text = text
        try:
            self._tokens: list[Any] = list(yaml.scan(text, yaml.SafeLoader))
        except yaml.YAMLError as error:
            raise ValueError(
                f"the file is not valid YAML: {getattr(error, 'problem', error)}."
            ) from None

    def is_in_text(self, position: int) -> bool:
        """Return whether a position lies inside a scalar."""
        index = self._index(position)
        return index > 0 and position < self._tokens[index - 1].end_mark.index

    def span_at(self, position: int) -> Span:
        """Return the value of the first key or item from `position`, or raise `ValueError`."""
        tokens = islice(self._tokens, self._index(position), None)
        tokens_left = (t for t in tokens if not isinstance(t, yaml.AnchorToken | yaml.TagToken))
        token = next((t for t in tokens_left if not isinstance(t, _BEFORE_KEY)), None)
        key = ""
        if isinstance(token, yaml.KeyToken):
            key = getattr(next(tokens_left, None), "value", "")
            token = next(islice(tokens_left, 1, None), None)  # The colon comes first.
        if not isinstance(token, yaml.ScalarToken):
            raise ValueError(
                "no single text or number follows this marker. Put it right above the key of one."
            )
        start = token.start_mark.index
        extent = start, start + len(self._text[start : token.end_mark.index].rstrip("\r\n"))
        if token.plain and _NUMBER.fullmatch(token.value) and as_number(token.value) is not None:
            return Span(str(as_number(token.value)), extent, Form("yaml"), is_number=True)
        if token.plain and not _is_text(token.value):
            raise ValueError(
                "only a text or a number can be a span. Use a zicato:mutable:code region."
            )
        doubt = f"it covers only the {key} {token.value!r}" * (
            key in ("role", "name", "type", "id")
        )
        return Span(token.value, extent, Form("yaml"), doubt=doubt)

    def _index(self, position: int) -> int:
        return bisect_left(self._tokens, position, key=lambda token: token.start_mark.index)


def yaml_source(text: str, point: Point, content: str) -> str:
    """Return the source that replaces a point in the file `text`, in the old style if it fits."""
    if point.is_number:
        return re.sub(r"^(-?\d+)e", r"\1.0e", content)  # YAML 1.1 takes 1e-05 for a text.
    start, end = point.extent
    before, after = normal_line_ends(text[:start]), normal_line_ends(text[end:])
    for source in _candidates(normal_line_ends(text[start:end]), line_before(text, start), content):
        try:
            found = YamlScalars(before + source + after).span_at(len(before))
        except ValueError:
            continue
        if found[:2] == (content, (len(before), len(before + source))) and not found.is_number:
            return source
    return _quoted(content, '"')


def _candidates(old: str, line: str, content: str) -> Iterator[str]:
    """Yield ways to write `content`, the best first. Some may not read back as the same text."""
    style = old[0]
    header, _, body = old.partition("\n")
    is_block = style in "|>"
    key_indent = re.match(r"[ -]*(?=\S.*:)| *", line)
    indent = " " * (len(key_indent[0] if key_indent else "") + 2)
    if is_block and body.strip() and not re.match(r"\S*\d", header):
        indent = indent_of(body.lstrip("\n"))
    one_line = _quoted(content, style) if style in "'\"" else content
    if (
        not is_block
        and "\n" not in content
        and len(line + one_line) <= max(_WIDTH, len(line + header))
    ):
        yield from (one_line, _quoted(content, '"'))
    comment = re.sub(r"^\S+", "", header) if is_block else ""
    chomping = "" if content.endswith("\n") else "-"
    lines = content.rstrip("\n").split("\n")
    if style == ">" or (not is_block and len(lines) == 1):
        width = max(_WIDTH, *map(len, old.split("\n")))
        wrapper = textwrap.TextWrapper(
            width, indent, indent, break_long_words=False, break_on_hyphens=False
        )
        yield f">{chomping}{comment}\n" + "\n".join(
            f"{wrapper.fill(one)}\n" * bool(one) for one in lines
        ).rstrip("\n")
    for indicators in (chomping, "+", f"2{chomping}"):
        yield f"|{indicators}{comment}\n" + "\n".join(one and indent + one for one in lines)


def _quoted(content: str, quote: str) -> str:
    options: Any = {"default_style": quote, "width": _NO_LIMIT, "allow_unicode": True}
    return str(yaml.safe_dump(content, **options)).strip()


def _is_text(plain: str) -> bool:
    """Return whether a scalar without quotes is a text, and not a date, a truth value or null."""
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, plain, (True, False))  # type: ignore[no-untyped-call]
    return bool(tag == yaml.resolver.Resolver.DEFAULT_SCALAR_TAG)
