"""Defines a mutation point, and reads the limits that its attributes set."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["span", "code", "file"]


class Form(NamedTuple):
    """Says how the value of a span is written in its file."""

    syntax: Literal["python", "docstring", "indented", "yaml", "toml"] = "python"
    """A `docstring` starts on the line of its quotes, and an `indented` string below it. The
    indentation of neither is part of its content."""
    fields: tuple[str, ...] | None = None
    """The `{expressions}` of an f-string, or None if the value is no f-string."""
    separator: str | None = None
    """What `str.join` puts between the strings, if they are the items of a list."""
    continues: bool = False
    """Whether a Python string may go on in the next line without brackets of its own."""


class Span(NamedTuple):
    """Holds the value that a span marker has found."""

    content: str
    extent: tuple[int, int]
    form: Form
    is_number: bool = False
    doubt: str = ""
    """Why the marker may have been meant for another value."""


@dataclass(frozen=True)
class Point:
    """Describes a part of the harness that a proposer may replace."""

    id: str
    kind: Kind
    content: str
    """A literal's value as text, or the lines covered. Line ends are always LF."""
    attributes: Mapping[str, str]
    path: str
    line: int
    is_number: bool = False
    """Whether a span covers a number literal, not a string."""
    extent: tuple[int, int] = field(default=(0, 0), repr=False)
    """Where the point starts and ends in the file's text, in characters."""
    form: Form = field(default=Form(), repr=False)

    @property
    def where(self) -> str:
        return f'{self.path}:{self.line}: point "{self.id}"'


def list_attribute(point: Point, attribute: str) -> list[str]:
    """Return the items of an attribute that is a comma-separated list."""
    return [item.strip() for item in point.attributes.get(attribute, "").split(",") if item.strip()]


def is_python_code(point: Point) -> bool:
    """Return whether the point covers lines of a Python file, and not one value."""
    return point.kind != "span" and point.path.endswith(".py")


def bounds(point: Point) -> tuple[float, float]:
    """Return the point's `min` and `max`. One that is not given is infinite."""
    return float(point.attributes.get("min", "-inf")), float(point.attributes.get("max", "inf"))


def as_number(text: str) -> int | float | None:
    """Return the finite number that `text` spells, as an int if it is written as one, or None."""
    try:
        value = float(text)
    except ValueError:
        return None
    if not math.isfinite(value):
        return None
    return int(text) if re.fullmatch(r"\s*[-+]?\d{1,400}\s*", text) else value
