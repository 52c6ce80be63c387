"""A marked test's parameters: as data to hash, and as fresh objects for each run."""

from __future__ import annotations

import copy
import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

import pytest

from zicato._util.redaction import Redactor

_DEPTH = 8


def plain_parameters(item: pytest.Function, portable: Redactor) -> dict[str, Any]:
    """As JSON data that is the same in every process."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return portable({name: _plain(value) for name, value in params.items()})


def fresh(value: Any, depth: int = _DEPTH) -> Any:
    """So that what one run does to a case cannot reach the next. Other objects may be sentinels."""
    inner = functools.partial(fresh, depth=depth - 1)
    if depth and type(value) in (list, tuple, set):
        return type(value)(value if isinstance(value, set) else map(inner, value))
    if depth and type(value) is dict:
        return {key: inner(item) for key, item in value.items()}
    if depth and _is_record(value):
        vars(twin := copy.copy(value)).update(inner(vars(value)))
        return twin
    return value


def _is_record(value: Any) -> bool:
    has_fields = dataclasses.is_dataclass(value) or hasattr(value, "model_dump")
    return has_fields and not isinstance(value, type) and hasattr(value, "__dict__")


def _plain(value: Any, depth: int = _DEPTH) -> Any:
    inner = functools.partial(_plain, depth=depth - 1)
    if isinstance(value, str | int | None):
        return value
    if depth and isinstance(value, Mapping):
        return {ascii(inner(key)): inner(item) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return list(map(inner, value))
    if depth and isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=ascii)
    shows_nothing = repr(value) == object.__repr__(value) and hasattr(value, "__dict__")
    if depth and (_is_record(value) or shows_nothing):
        return inner(vars(value))
    return {re.sub(r" at 0x[0-9a-f]+", "", repr(value)): None}  # as a key, it is no text of a task
