"""Makes the entry of a marked test from its pytest item, and copies the item for each run."""

from __future__ import annotations

import os
import sys
import unittest
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import pytest
from pydantic import ValidationError

from pytest_zicato import _compat
from pytest_zicato.board.collection import EntryItem
from pytest_zicato.marked.parameters import fresh_copy
from zicato.contract.board import MarkedTest
from zicato.contract.validation import explain
from zicato.errors import ConfigError, suggest

_ARGUMENTS = ("weight", "min_pass_rate", "tags", "context", "budget_s", "wall_clock_budget_seconds")


def is_marked(item: pytest.Item) -> TypeGuard[pytest.Function]:
    """Return whether an item is a test function with `@pytest.mark.zicato`."""
    is_test = isinstance(item, pytest.Function) and not isinstance(item, EntryItem)
    return is_test and item.get_closest_marker("zicato") is not None


def relative(path: Path | str, root: Path) -> str:
    """Return a path relative to `root`, after following symbolic links in both."""
    return os.path.relpath(os.path.realpath(path), os.path.realpath(root))


def is_project_file(relative_path: str) -> bool:
    """Return whether a path is in the project, and not in a virtual environment there."""
    return not relative_path.startswith("..") and "site-packages" not in relative_path


def imported_files() -> list[str]:
    """Return the file of each module that this process has imported, and load no lazy module."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [str(vars(module).get("__file__")) for module in modules]


def entry_id(item: pytest.Item, root: Path) -> str:
    """Return a marked test's node id, relative to the project.

    `item.nodeid` will not do, since it depends on pytest's rootdir and on xdist's groups.
    """
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    # A parameter may be an absolute path, which pytest escapes and puts in the name.
    name = item.name.replace(f"{root}/".encode("unicode_escape").decode(), "")
    return "::".join([relative(item.path, root), *classes, name])


def location_of(item: pytest.Item, root: Path) -> str:
    """Return `file:line: test_name`, to begin an error message with."""
    return f"{relative(item.path, root)}:{line_of(item)}: {item.name.partition('[')[0]}"


def line_of(item: pytest.Item) -> int:
    return (item.location[1] or 0) + 1


def entry_of(item: pytest.Item, root: Path, **fields: Any) -> MarkedTest:
    """Return the entry that a test's markers and `fields` describe. Raises `ConfigError`.

    If several markers give an argument, the closest one wins. Tags are combined.
    """
    given: dict[str, Any] = {}
    where = f"{location_of(item, root)}: @pytest.mark.zicato"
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
        return MarkedTest.model_validate({"id": entry_id(item, root), **given, **fields})
    except ValidationError as error:
        raise ConfigError(*(f"{where}: {message}" for _, message in explain(error))) from None


def copy_test(template: pytest.Function, suffix: str) -> pytest.Function:
    """Return a new item for one run of a test, whose node id ends in `suffix`.

    It has its own copy of the parameters, and its own instance of the test's class.
    """
    test = template.obj
    if template.cls:
        arguments = [template.name] if issubclass(template.cls, unittest.TestCase) else []
        test = getattr(template.cls(*arguments), template.originalname)
    parameters = fresh_copy(_compat.parameters_of(template))
    item = _compat.copy_function(template, suffix, test, parameters)
    item.own_markers[:] = template.own_markers
    item.user_properties[:] = template.user_properties
    return item
