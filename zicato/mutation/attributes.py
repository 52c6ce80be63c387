"""Checks the attributes of a point against each other, and against its content."""

from __future__ import annotations

from collections.abc import Iterator

from zicato._util.text import one_line
from zicato.mutation.placeholders import missing_required
from zicato.mutation.point import Point, as_number, bounds, list_attribute


def attribute_problems(point: Point) -> Iterator[str]:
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
    if missing := missing_required(point, point.content):
        yield f"the required placeholder {missing[0]} is not in the text."
