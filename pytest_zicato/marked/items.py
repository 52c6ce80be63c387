"""A marked test's item: its entry, and the copies that are its runs."""

from __future__ import annotations

import os
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

import pytest
from pydantic import ValidationError

from pytest_zicato.board.collection import EntryItem
from pytest_zicato.marked.parameters import fresh
from zicato.contract.board import MarkedTest
from zicato.contract.validation import explain
from zicato.errors import ConfigError, suggest

_ARGUMENTS = ("weight", "min_pass_rate", "tags", "context", "budget_s", "wall_clock_budget_seconds")


def is_marked(item: pytest.Item) -> TypeGuard[pytest.Function]:
    is_test = isinstance(item, pytest.Function) and not isinstance(item, EntryItem)
    return is_test and item.get_closest_marker("zicato") is not None


def relative(path: Path | str, root: Path) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(root))


def entry_id(item: pytest.Item, root: Path) -> str:
    """Not `item.nodeid` itself, which depends on pytest's rootdir and on xdist's groups."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = item.name.replace(f"{root}/".encode("unicode_escape").decode(), "")  # a path as a case
    return "::".join([relative(item.path, root), *classes, name])


def place(item: pytest.Item, root: Path) -> str:
    return f"{relative(item.path, root)}:{line_of(item)}: {item.name.partition('[')[0]}"


def line_of(item: pytest.Item) -> int:
    return (item.location[1] or 0) + 1


def entry_of(item: pytest.Item, root: Path, **found: Any) -> MarkedTest:
    """The closest marker that gives an argument wins, but tags add up. Raises `ConfigError`."""
    given: dict[str, Any] = {}
    where = f"{place(item, root)}: @pytest.mark.zicato"
    for mark in item.iter_markers("zicato"):
        if mark.args:
            raise ConfigError(f"{where} takes keyword arguments only, such as weight=2.")
        if unknown := sorted(mark.kwargs.keys() - set(_ARGUMENTS)):
            raise ConfigError(f'{where} has no "{unknown[0]}". {suggest(unknown[0], _ARGUMENTS)}')
        arguments = dict(mark.kwargs)
        if "budget_s" in arguments:
            arguments["wall_clock_budget_seconds"] = arguments.pop("budget_s")
        tags = arguments.get("tags", [])
        tags = list(tags) if isinstance(tags, list | tuple | set) else [tags]
        given = arguments | given | {"tags": [*given.get("tags", []), *tags]}
    try:
        return MarkedTest.model_validate({"id": entry_id(item, root), **given, **found})
    except ValidationError as error:
        raise ConfigError(*(f"{where}: {message}" for _, message in explain(error))) from None


def copy_test(template: pytest.Function, suffix: str) -> pytest.Function:
    """Its node id ends in `suffix`. Its name does not, since fixtures find data files by that."""
    test, name = template.obj, template.name + suffix
    if template.cls:  # each run has an instance of its own
        arguments = [template.name] if issubclass(template.cls, unittest.TestCase) else []
        test = getattr(template.cls(*arguments), template.originalname)
    item = type(template).from_parent(
        template.parent,
        name=name,
        originalname=name,
        callobj=test,
        keywords=dict(template.keywords),
        fixtureinfo=template._fixtureinfo,  # private, but nothing else has the parameters' fixtures
    )
    item.name, item.originalname = template.name, template.originalname
    item.own_markers[:] = template.own_markers
    item.user_properties[:] = template.user_properties
    if hasattr(template, "callspec"):
        item.callspec = replace(template.callspec, params=fresh(template.callspec.params))
    return item
