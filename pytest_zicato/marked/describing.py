"""Describes a marked test without running it: its fingerprint, its files and its likely texts."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_zicato import _compat
from pytest_zicato.marked.inferred_texts import likely_texts
from pytest_zicato.marked.items import entry_of, is_project_file, line_of, relative
from pytest_zicato.marked.parameters import plain_parameters
from zicato._util.hashing import digest
from zicato._util.redaction import Redactor
from zicato.contract.board import MarkedTest

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class _Definition(NamedTuple):
    """Holds the code of one of the project's functions."""

    file: str
    node: ast.AST
    digest: str


class Describer:
    """Builds the entry of each marked test, and parses each file only once.

    `unmarked` names the other tests in each file. They are left out of fingerprints, so that
    editing one does not open a new epoch.
    """

    def __init__(self, root: Path, unmarked: Mapping[Path, Collection[str]]) -> None:
        self._root = root
        self._unmarked = unmarked
        self._redactor = Redactor({}, root)
        self._parse = functools.cache(lambda file: ast.parse(Path(file).read_bytes()))
        self._module_digest = functools.cache(self._hash_module)
        self._definition = functools.cache(self._find_definition)

    def entry(self, item: pytest.Function, data_files: Collection[str]) -> MarkedTest:
        """Return a test's entry. Its fingerprint covers its module, fixtures and parameters."""
        functions = [item.function]
        for name in item.fixturenames:
            functions += [fixture.function for fixture in _compat.fixtures_named(name, item)]
        definitions = [found for function in functions if (found := self._definition(function))]
        test = self._definition(item.function)
        parameters = plain_parameters(item, self._redactor)
        code = sorted({definition.digest for definition in definitions})
        files = {relative(item.path, self._root), *(definition.file for definition in definitions)}
        return entry_of(
            item,
            self._root,
            fingerprint=digest([self._module_digest(item.path), code, parameters]),
            parameters_hash=digest(parameters),
            line=line_of(item),
            files=sorted(files),
            data_files=sorted(data_files),
            **likely_texts(test.node if test else ast.Pass(), parameters),
        )

    def _hash_module(self, path: Path) -> str:
        return digest(_structure(self._parse(path), self._unmarked.get(path, ())))

    def _find_definition(self, function: Callable[..., Any]) -> _Definition | None:
        """Return a function's code, or None if it is not defined in the project."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code is None:
            return None
        file = relative(code.co_filename, self._root)
        if not is_project_file(file) or not (self._root / file).is_file():
            return None
        for node in ast.walk(self._parse(self._root / file)):
            if isinstance(node, _FUNCTIONS | ast.Lambda):
                # A decorated function's code begins at its first decorator.
                first = next(iter(getattr(node, "decorator_list", ())), node)
                if first.lineno == code.co_firstlineno:
                    return _Definition(file, node, digest(_structure(node, ())))
        return None


def _structure(node: Any, without: Collection[str]) -> Any:
    """Return code as plain data, without layout, comments, or the definitions in `without`.

    `ast.dump` would give different texts under different versions of Python.
    """
    if isinstance(node, list):
        return [_structure(part, without) for part in node if not _defines(part, without)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {
        name: _structure(value, without)
        for name, value in ast.iter_fields(node)
        if value not in (None, [])
    }
    return [type(node).__name__, fields]


def _defines(node: Any, names: Collection[str]) -> bool:
    return isinstance(node, _FUNCTIONS | ast.ClassDef) and node.name in names
