"""What can be known of a marked test without running it: its identity and its files."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_zicato.marked.guessing import likely_text
from pytest_zicato.marked.items import entry_of, line_of, relative
from pytest_zicato.marked.parameters import plain_parameters
from zicato._util.hashing import digest
from zicato._util.redaction import Redactor
from zicato.contract.board import MarkedTest

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class Describer:
    """`unmarked` names the other tests of each file, which may change without rolling an epoch."""

    def __init__(self, root: Path, unmarked: Mapping[Path, Collection[str]]) -> None:
        self._root, self._unmarked = root, unmarked
        self._portable = Redactor({}, root)
        self._tree = functools.cache(lambda file: ast.parse(Path(file).read_bytes()))
        self._module = functools.cache(self._hash_module)
        self._function = functools.cache(self._definition)

    def entry(self, item: pytest.Function, data_files: Collection[str]) -> MarkedTest:
        fixtures = [each for name in item.fixturenames for each in fixtures_named(name, item)]
        functions = [item.function, *(fixture.func for fixture in fixtures)]
        own = [found for function in functions if (found := self._function(function))]
        test = self._function(item.function)
        values = plain_parameters(item, self._portable)
        code = sorted({hashed for _, _, hashed in own})
        return entry_of(
            item,
            self._root,
            fingerprint=digest([self._module(item.path), code, values]),
            parameters_hash=digest(values),
            line=line_of(item),
            files=sorted({relative(item.path, self._root), *(file for file, _, _ in own)}),
            data_files=sorted(data_files),
            **likely_text(test[1] if test else ast.Pass(), values),
        )

    def _hash_module(self, path: Path) -> str:
        return digest(_shape(self._tree(path), self._unmarked.get(path, ())))

    def _definition(self, function: Callable[..., Any]) -> tuple[str, ast.AST, str] | None:
        """Its file, its code and a hash of that, if it is the project's."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        file = relative(code.co_filename, self._root) if code else ".."
        if not code or not is_project_file(file) or not (self._root / file).is_file():
            return None
        for node in ast.walk(self._tree(self._root / file)):
            if isinstance(node, _FUNCTIONS | ast.Lambda):
                first = next(iter(getattr(node, "decorator_list", ())), node)
                if first.lineno == code.co_firstlineno:
                    return file, node, digest(_shape(node, ()))
        return None


def is_project_file(relative_path: str) -> bool:
    return not relative_path.startswith("..") and "site-packages" not in relative_path


def fixtures_named(name: str, item: pytest.Function) -> Sequence[pytest.FixtureDef[Any]]:
    """Each overrides the one before it."""
    manager: Any = item.config.pluginmanager.getplugin("funcmanage")
    return manager.getfixturedefs(name, item) or ()


def _shape(node: Any, without: Collection[str]) -> Any:
    """Code less its layout and comments. `ast.dump` would differ between versions of Python."""
    if isinstance(node, list):
        return [_shape(part, without) for part in node if not _is_left_out(part, without)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {k: _shape(v, without) for k, v in ast.iter_fields(node) if v not in (None, [])}
    return [type(node).__name__, fields]


def _is_left_out(node: Any, names: Collection[str]) -> bool:
    return isinstance(node, _FUNCTIONS | ast.ClassDef) and node.name in names
