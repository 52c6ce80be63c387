"""Reads the `zicato:` markers of one file, and finds the points that they mark."""

from __future__ import annotations

import codecs
import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING

from zicato._util.text import one_line
from zicato._util.text_files import not_utf8
from zicato.errors import ConfigError, suggest
from zicato.mutation.attributes import attribute_problems
from zicato.mutation.point import Form, Kind, Point, Span, as_number
from zicato.mutation.source_text import (
    BOM,
    MARKER_OPENING,
    is_marker_line,
    normal_line_ends,
    split_lines,
)
from zicato.mutation.spans.python_reading import PythonLiterals

if TYPE_CHECKING:
    from zicato.mutation.spans.toml_scalars import TomlScalars
    from zicato.mutation.spans.yaml_scalars import YamlScalars

_KINDS: dict[str, Kind] = {"mutable": "span", "mutable:code": "code", "mutable:file": "file"}
"""The kind of point that each marker word starts."""
_WORDS = [*_KINDS, "mutable:end", "grading"]
_ATTRIBUTES = ["id", "min", "max", "enum", "required_placeholders", "role", "examples", "format"]
_CLOSERS = {"#": "", "<!--": "-->", "{#": "#}"}
"""How each style of comment ends."""
_PROMPT_FILES = (".md", ".markdown", ".txt", ".rst", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl")
_DECLARE_IT = "To keep it out, declare the point under [tool.zicato.points] in pyproject.toml."
_ATTRIBUTE = re.compile(r"""[\s,]*(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([\w.+-]+)(?!\S))[\s,]*""")


@dataclass(frozen=True)
class Marker:
    """Holds one marker comment. Two are equal if they say the same, on whatever line."""

    word: str
    """What follows `zicato:`, such as `mutable:code`."""
    attributes: dict[str, str]
    line: int = field(compare=False)


@dataclass(frozen=True)
class MarkedFile:
    """Holds the markers and the points of one file."""

    markers: list[Marker]
    points: list[Point]
    warnings: list[str] = field(default_factory=list)

    @property
    def is_grading(self) -> bool:
        return any(marker.word == "grading" for marker in self.markers)

    @property
    def outermost(self) -> list[Point]:
        """Return the points that are not inside another point, in the file's order."""
        points: list[Point] = []
        for point in sorted(self.points, key=lambda p: (p.extent[0], -p.extent[1])):
            if not points or point.extent[0] >= points[-1].extent[1]:
                points.append(point)
        return points


@lru_cache(maxsize=4096)  # A child shares most files with its parent.
def read_markers(path: str, data: bytes, *, whole: bool = False) -> MarkedFile:
    """Return a file's markers and points, or raise `ConfigError` with all its problems.

    If `whole` is true, the whole file is also a point, whose id is its path.
    """
    # Without its null bytes, a UTF-16 file's markers are found too, so that it gets an error.
    if not whole and not re.search(rb"zicato\s*:", data.replace(b"\0", b""), re.IGNORECASE):
        return MarkedFile([], [])
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None
    scanner = _Scanner(path, text)
    for line, comment in scanner.comments():
        try:
            scanner.add(_parse_marker(comment, line))
        except ValueError as error:
            scanner.problems.append(f"{path}:{line}: {error}")
    scanner.finish(whole=whole)
    if scanner.problems:
        raise ConfigError(*scanner.problems)
    points = sorted(scanner.points, key=lambda point: point.line)
    return MarkedFile(scanner.markers, points, scanner.warnings)


def _parse_marker(comment: str, line: int) -> Marker:
    """Parse the line that holds a marker, or raise `ValueError`."""
    opening = MARKER_OPENING.match(comment)
    if opening is None:
        raise ValueError("a marker must be alone on its line. Move it to the line above.")
    body = comment[opening.end() :]
    closer = _CLOSERS[opening[1]]
    if not body.endswith(closer):
        raise ValueError(f'this marker must end in "{closer}", on the same line.')
    if closer:
        body = body.removesuffix(closer).removesuffix("-")
    word, *others = body.split(maxsplit=1) or [""]
    word = word.lower()
    rest = "".join(others).strip()
    if word not in _WORDS:
        raise ValueError(f'unknown marker "zicato:{one_line(word)}". {suggest(word, _WORDS)}')
    attributes: dict[str, str] = {}
    while rest:
        if (found := _ATTRIBUTE.match(rest)) is None:
            raise ValueError(f'cannot read {one_line(rest)}. Write name="value", in plain quotes.')
        name = found[1].lower()
        if name not in _ATTRIBUTES:
            raise ValueError(f'unknown attribute "{name}". {suggest(name, _ATTRIBUTES)}')
        if name in attributes:
            raise ValueError(f'the attribute "{name}" is given twice.')
        attributes[name] = found[2] or found[3] or found[4] or ""
        rest = rest[found.end() :]
    if word in _KINDS and not attributes.get("id", "").strip():
        raise ValueError(f'this marker needs an id: zicato:{word} id="some.name".')
    return Marker(word, attributes, line)


def _doubt(marker: Marker, span: Span) -> str:
    """Return why a marker may mean another value. Limits that fit the value settle any doubt."""
    low, high = (as_number(marker.attributes.get(name, "")) for name in ("min", "max"))
    value = as_number(span.content) if span.is_number else None
    if value is not None and (
        (low is not None and value < low) or (high is not None and value > high)
    ):
        return f"it covers {span.content}, which is outside its min and max"
    return "" if {"min", "max", "enum"} & marker.attributes.keys() else span.doubt


class _Scanner:
    """Turns a file's markers, in order, into points."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.lines = split_lines(text)
        self.line_starts = list(accumulate(map(len, self.lines), initial=0))
        self.markers: list[Marker] = []
        self.points: list[Point] = []
        self.covered: dict[tuple[Kind, tuple[int, int]], str] = {}
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.open_region: Marker | None = None
        self.literals: PythonLiterals | None = None
        self.encoding = "utf-8"

    def comments(self) -> Iterator[tuple[int, str]]:
        """Yield the number and text of each line with a marker. A Python file is also parsed."""
        if not self.path.endswith(".py"):
            for number, line in enumerate(self.lines, 1):
                if is_marker_line(line) or re.search(r"\s#\s*zicato:mutable\s+id=\S+\s*$", line):
                    yield number, line.lstrip(BOM).strip()
            return
        try:
            self.literals = PythonLiterals(self.text)
            source = normal_line_ends(self.text)
            self.encoding, _ = tokenize.detect_encoding(io.BytesIO(source.encode()).readline)
        except (SyntaxError, ValueError, tokenize.TokenError) as error:
            where = f"{self.path}:{getattr(error, 'lineno', None) or 1}"
            raise ConfigError(
                f"{where}: not valid Python: {getattr(error, 'msg', error)}."
            ) from None
        for token in self.literals.tokens:
            if token.kind == "comment" and is_marker_line(token.text):
                yield token.line, self.lines[token.line - 1].lstrip(BOM).strip()
            elif token.kind == "string" and any(map(is_marker_line, token.text.split("\n"))):
                self.warnings.append(
                    f"{self.path}:{token.line}: a marker inside this string marks nothing. Put a "
                    "marker above the string, or declare a part of it under [tool.zicato.points]."
                )

    def add(self, marker: Marker) -> None:
        """Record a marker and the point that it completes, or raise `ValueError`."""
        self.markers.append(marker)
        if marker.word in ("mutable:code", "mutable:file") and self._is_in_prompt(marker):
            self.warnings.append(
                f"{self.path}:{marker.line}: this marker is part of the text, so a model that is "
                f"sent the text reads the marker too. {_DECLARE_IT}"
            )
        if marker.word == "mutable":
            span = self._span_after(marker)
            self._add_point(marker, span.extent, span)
            if doubt := _doubt(marker, span):
                self.warnings.append(
                    f'{self.path}:{marker.line}: point "{marker.attributes["id"]}": {doubt}. '
                    "If you meant another value, put the marker on the line right above it."
                )
        elif marker.word == "mutable:file":
            self._add_point(marker, self._whole_file)
        elif marker.word == "mutable:code":
            outer = self.open_region
            self.open_region = marker
            if outer:
                raise ValueError(
                    f"the region of line {outer.line} is still open. "
                    "End it with zicato:mutable:end."
                )
        elif marker.word == "mutable:end":
            start = self.open_region
            self.open_region = None
            if start is None:
                raise ValueError("no zicato:mutable:code region is open here.")
            self._add_point(
                start, (self.line_starts[start.line], self.line_starts[marker.line - 1])
            )

    def finish(self, *, whole: bool) -> None:
        """Add the whole file as a point if asked, and check the rules for the file as a whole."""
        if self.open_region and not self.problems:
            self.problems.append(
                f"{self.path}:{self.open_region.line}: this region is never closed. "
                "Add a zicato:mutable:end line below it."
            )
        if whole and not any(marker.word in ("mutable:file", "grading") for marker in self.markers):
            self._add_point(Marker("mutable:file", {"id": self.path}, 1), self._whole_file)
        if self.points and any(marker.word == "grading" for marker in self.markers):
            self.problems.append(
                f"{self.points[0].where}: the file is marked zicato:grading, "
                "so nothing in it may change. Remove one of the two markers."
            )
        if self.points and not codecs.lookup(self.encoding).name.startswith("utf-8"):
            self.problems.append(
                f"{self.path}:1: the file declares the encoding {self.encoding}, "
                "and patches are written as UTF-8. Remove the declaration."
            )

    def _span_after(self, marker: Marker) -> Span:
        """Return the value below a span marker, or raise `ValueError`."""
        if self.literals:
            return self.literals.span_after(marker.line)
        if self._scalars is None:
            raise ValueError(
                "a span marker works in Python, YAML and TOML only. Use zicato:mutable:code with "
                "zicato:mutable:end, or declare the point under [tool.zicato.points]."
            )
        if self._scalars.is_in_text(self.line_starts[marker.line - 1] + 1):
            raise ValueError("this marker is inside a text. Put it above the key of that text.")
        return self._scalars.span_at(self.line_starts[marker.line])

    def _is_in_prompt(self, marker: Marker) -> bool:
        """Return whether a marker's line stays in the text that a program reads from the file."""
        if self.path.lower().endswith(_PROMPT_FILES):
            return not self.lines[marker.line - 1].lstrip(BOM).lstrip().startswith("{#")
        with contextlib.suppress(ValueError):  # A region needs no file that parses.
            position = self.line_starts[marker.line - 1] + 1
            return self._scalars is not None and self._scalars.is_in_text(position)
        return False

    @cached_property
    def _scalars(self) -> YamlScalars | TomlScalars | None:
        """Return the values of a YAML or TOML file. Their parsers are imported only for those."""
        if self.path.lower().endswith((".yaml", ".yml")):
            from zicato.mutation.spans.yaml_scalars import YamlScalars

            return YamlScalars(self.text)
        if self.path.lower().endswith(".toml"):
            from zicato.mutation.spans.toml_scalars import TomlScalars

            return TomlScalars(self.text)
        return None

    @property
    def _whole_file(self) -> tuple[int, int]:
        return int(self.text.startswith(BOM)), len(self.text)

    def _add_point(self, marker: Marker, extent: tuple[int, int], span: Span | None = None) -> None:
        """Record a point and its problems. Without a `span`, its content is the text as it is."""
        attributes = dict(marker.attributes)
        name = attributes.pop("id").strip()
        kind = _KINDS[marker.word]
        if duplicate := self.covered.get((kind, extent)):
            where = f'{self.path}:{marker.line}: point "{name}"'
            self.problems.append(f'{where}: "{duplicate}" covers the same text. Remove one.')
            return
        self.covered[kind, extent] = name
        content, _, form, is_number, _ = span or Span(
            normal_line_ends(self.text[slice(*extent)]), extent, Form()
        )
        point = Point(
            name, kind, content, attributes, self.path, marker.line, is_number, extent, form
        )
        self.problems += [f"{point.where}: {problem}" for problem in attribute_problems(point)]
        self.points.append(point)
