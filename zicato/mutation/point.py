"""Defines a mutation point, and reads the limits that its attributes set."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["span", "code", "file"]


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

    @property
    def where(self) -> str:
        return f'{self.path}:{self.line}: point "{self.id}"'


def list_attribute(point: Point, attribute: str) -> list[str]:
    """Return the items of an attribute that is a comma-separated list."""
    return [item.strip() for item in point.attributes.get(attribute, "").split(",") if item.strip()]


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


def placeholders(point: Point) -> list[str]:
    """Return the required placeholders, with braces added to those that are listed without."""
    names = list_attribute(point, "required_placeholders")
    return [name if "{" in name else "{" + name + "}" for name in names]


def missing_placeholders(point: Point, content: str) -> list[str]:
    """Return the point's required placeholders that `content` lacks."""
    # Doubled braces are literal text to str.format, unless the placeholder is written that way.
    plain = re.sub(r"\{\{|\}\}(?!\})", "", content)
    return [n for n in placeholders(point) if n not in (content if "{{" in n else plain)]
