"""Finds a kind of expectation by its name, among the built-in ones and those of packages."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from zicato._util.text import one_line
from zicato.contract.kinds.answer import AnswerKind
from zicato.contract.kinds.base import ExpectationKind
from zicato.contract.kinds.json_schema import JsonSchemaKind
from zicato.contract.kinds.json_value import JsonKind
from zicato.contract.kinds.number import NumberKind
from zicato.contract.kinds.predicate import PredicateKind
from zicato.contract.kinds.rubric import RubricKind
from zicato.contract.kinds.text import EqualsKind, ExpectedTextKind, RegexKind
from zicato.contract.kinds.tool_calls import TOOL_CALLS, ToolCallsKind
from zicato.errors import describe

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "zicato.expectations"
BUILT_IN: dict[str, type[ExpectationKind]] = {
    "answer": AnswerKind,
    "number": NumberKind,
    "json": JsonKind,
    "equals": EqualsKind,
    "expected_text": ExpectedTextKind,
    "regex": RegexKind,
    "json_schema": JsonSchemaKind,
    "predicate": PredicateKind,
    "rubric": RubricKind,
    TOOL_CALLS: ToolCallsKind,
}
_RESERVED = sorted(
    {"tools", "reads_conversation", *(n for n in vars(ExpectationKind) if not n.startswith("_"))}
    - {"check", "validate", "describe", "answers"}
)
"""The members that a package's kind must leave alone."""


def kind_names() -> list[str]:
    """Return the name of every kind. This searches the installed packages, and imports none."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(map(str.lower, _entry_points().names))]))


@functools.cache
def find_kind(name: str) -> type[ExpectationKind]:
    """Return the kind with this lower-case name.

    Raises `KeyError` if there is none, and `ValueError` if its package cannot provide it.
    """
    if name in BUILT_IN:
        return BUILT_IN[name]
    points = {point.value: point for point in _entry_points() if point.name.lower() == name}
    if not points:
        raise KeyError(name)
    if len(points) > 1:
        raise ValueError(f'"{name}" is defined by {" and ".join(sorted(points))}. Uninstall one.')
    ((spec, point),) = points.items()
    try:
        kind = point.load()
    except Exception as error:
        raise ValueError(f'cannot import "{spec}": {one_line(describe(error))}.') from None
    if not (isinstance(kind, type) and issubclass(kind, ExpectationKind)):
        raise ValueError(f'"{spec}" must be a subclass of zicato.ExpectationKind.')
    if kind.__abstractmethods__:
        raise ValueError(f'"{spec}" must have a method "check".')
    if taken := [name for name in _RESERVED if _redefines(kind, name)]:
        raise ValueError(f'"{spec}" must rename its member "{taken[0]}", which zicato uses itself.')
    return kind


def _redefines(kind: type, name: str) -> bool:
    own = kind.__mro__[: kind.__mro__.index(ExpectationKind)]
    return any(name in vars(base) for base in own)


@functools.cache
def _entry_points() -> EntryPoints:
    from importlib.metadata import entry_points  # Imported late: most boards need no package.

    return entry_points(group=ENTRY_POINT_GROUP)
