"""Reads the `zicato:` markers of one file, and finds the points that they mark."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from zicato._util.text import one_line
from zicato._util.text_files import not_utf8
from zicato.errors import ConfigError, suggest
from zicato.mutation.literals import BOM, Literals, split_lines
from zicato.mutation.point import (
    Kind,
    Point,
    as_number,
    bounds,
    list_attribute,
    missing_placeholders,
)

_KINDS: dict[str, Kind] = {"mutable": "span", "mutable:code": "code", "mutable:file": "file"}
"""The kind of point that each marker word starts."""
_WORDS = [*_KINDS, "mutable:end", "grading"]
_ATTRIBUTES = ["id", "min", "max", "enum", "required_placeholders", "role", "examples", "format"]
_CLOSERS = {"#": "", "<!--": "-->", "{#": "#}"}
"""How each style of comment ends."""
_OPENING = re.compile(r"(#|<!--|\{#)-?\s*zicato\s*:(?=\S|\s*(?:mutable|grading))\s*", re.IGNORECASE)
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


def is_marker_line(line: str) -> bool:
    return _OPENING.match(line.lstrip(BOM).strip()) is not None


def normal_line_ends(text: str) -> str:
    """Return `text` with LF line ends."""
    return re.sub(r"\r\n?", "\n", text)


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
    return MarkedFile(scanner.markers, sorted(scanner.points, key=lambda point: point.line))


def _parse_marker(comment: str, line: int) -> Marker:
    """Parse the line that holds a marker, or raise `ValueError`."""
    opening = _OPENING.match(comment)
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
        self.open_region: Marker | None = None
        self.literals: Literals | None = None
        self.encoding = "utf-8"

    def comments(self) -> Iterator[tuple[int, str]]:
        """Yield the number and text of each line with a marker. A Python file is also parsed."""
        if not self.path.endswith(".py"):
            for number, line in enumerate(self.lines, 1):
                if is_marker_line(line) or re.search(r"\s#\s*zicato:mutable\s+id=\S+\s*$", line):
                    yield number, line.lstrip(BOM).strip()
            return
        try:
            self.literals = Literals(self.text)
            source = normal_line_ends(self.text)
            self.encoding, _ = tokenize.detect_encoding(io.BytesIO(source.encode()).readline)
            tokens = list(tokenize.generate_tokens(io.StringIO(source.removeprefix(BOM)).readline))
        except (SyntaxError, ValueError, tokenize.TokenError) as error:
            where = f"{self.path}:{getattr(error, 'lineno', None) or 1}"
            raise ConfigError(
                f"{where}: not valid Python: {getattr(error, 'msg', error)}."
            ) from None
        for token in tokens:
            if token.type == tokenize.COMMENT and is_marker_line(token.string):
                yield token.start[0], self.lines[token.start[0] - 1].lstrip(BOM).strip()

    def add(self, marker: Marker) -> None:
        """Record a marker and the point that it completes, or raise `ValueError`."""
        self.markers.append(marker)
        if marker.word == "mutable":
            if self.literals is None:
                raise ValueError(
                    "a span marker works in Python only. Use zicato:mutable:code with "
                    "zicato:mutable:end, or zicato:mutable:file."
                )
            value, extent = self.literals.after(marker.line)
            self._add_point(marker, extent, value=str(value), is_number=not isinstance(value, str))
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

    @property
    def _whole_file(self) -> tuple[int, int]:
        return int(self.text.startswith(BOM)), len(self.text)

    def _add_point(
        self,
        marker: Marker,
        extent: tuple[int, int],
        *,
        value: str | None = None,
        is_number: bool = False,
    ) -> None:
        """Record a point and its problems. `value` is a literal's value, if it covers one."""
        attributes = dict(marker.attributes)
        name = attributes.pop("id").strip()
        kind = _KINDS[marker.word]
        if duplicate := self.covered.get((kind, extent)):
            where = f'{self.path}:{marker.line}: point "{name}"'
            self.problems.append(f'{where}: "{duplicate}" covers the same text. Remove one.')
            return
        self.covered[kind, extent] = name
        content = normal_line_ends(self.text[slice(*extent)]) if value is None else value
        point = Point(name, kind, content, attributes, self.path, marker.line, is_number, extent)
        self.problems += [f"{point.where}: {problem}" for problem in _attribute_problems(point)]
        self.points.append(point)


def _attribute_problems(point: Point) -> Iterator[str]:
    """Yield each way in which a point's attributes contradict each other or its content."""
    attributes = point.attributes
    limits = [name for name in ("min", "max") if name in attributes]
    if bad := [name for name in limits if as_number(attributes[name]) is None]:
        yield f'{bad[0]}="{attributes[bad[0]]}" is not a number. Write it like 0.5.'
    elif bounds(point)[0] > bounds(point)[1]:
        yield "min is above max. Swap them."
    elif limits and "examples" not in attributes and as_number(point.content) is None:
        yield f"min and max need a number or examples, and this is {one_line(point.content, 40)!r}."
    choices = list_attribute(point, "enum")
    if "enum" in attributes and not choices:
        yield 'enum lists no value. Write enum="a,b".'
    if point.is_number and any(as_number(choice) is None for choice in choices):
        yield "the literal is a number, so every value of enum must be one."
    if ("examples" in attributes) != ("format" in attributes):
        yield 'examples and format go together: examples="pool.csv" format="{text} => {category}".'
    if point.is_number and "examples" in attributes:
        yield "examples need a string or a region, and this is a number."
    if missing := missing_placeholders(point, point.content):
        yield f"the required placeholder {missing[0]} is not in the text."
