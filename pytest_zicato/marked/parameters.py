"""Converts a marked test's parameters into data to hash, and copies them for each run."""

from __future__ import annotations

import copy
import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

import pytest

from pytest_zicato import _compat
from zicato._util.redaction import Redactor

_MAX_DEPTH = 8
"""How many levels of nesting are followed. The limit stops cycles, and is part of the hashes."""


def plain_parameters(item: pytest.Function, redactor: Redactor) -> dict[str, Any]:
    """Return a test's parameters as JSON data that is the same in every process and checkout."""
    return redactor({name: _plain(value) for name, value in _compat.parameters_of(item).items()})


def fresh_copy(value: Any, *, depth: int = _MAX_DEPTH) -> Any:
    """Copy containers and records, so that a run which changes a parameter affects no other run.

    Other objects are shared, since a test may compare them by identity.
    """
    if depth == 0:
        return value
    inner = functools.partial(fresh_copy, depth=depth - 1)
    if type(value) is set:
        return set(value)
    if type(value) in (list, tuple):
        return type(value)(map(inner, value))
    if type(value) is dict:
        return {key: inner(item) for key, item in value.items()}
    if _is_record(value):
        duplicate = copy.copy(value)
        vars(duplicate).update(inner(vars(value)))
        return duplicate
    return value


def _is_record(value: Any) -> bool:
    """Return whether a value is an instance of a dataclass or of a pydantic model."""
    has_fields = dataclasses.is_dataclass(value) or hasattr(value, "model_dump")
    return has_fields and not isinstance(value, type) and hasattr(value, "__dict__")


def _plain(value: Any, *, depth: int = _MAX_DEPTH) -> Any:
    """Return a value as JSON data. An opaque object is represented by its `repr`."""
    if isinstance(value, str | int | None):
        return value
    if depth > 0:
        inner = functools.partial(_plain, depth=depth - 1)
        if isinstance(value, Mapping):
            return {ascii(inner(key)): inner(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(inner, value))
        if isinstance(value, set | frozenset):
            return sorted(map(inner, value), key=ascii)
        has_default_repr = repr(value) == object.__repr__(value) and hasattr(value, "__dict__")
        if _is_record(value) or has_default_repr:
            return inner(vars(value))
    # The `repr` is a key, so that `likely_texts` does not mistake it for a text of the task.
    return {re.sub(r" at 0x[0-9a-f]+", "", repr(value)): None}
