"""What can be known of a marked test without running it: its identity, and its likely text."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_zicato.marked.items import entry_of, line_of, relative
from zicato.contract.board import MarkedTest
from zicato.hashing import digest
from zicato.redaction import Redactor

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_DEPTH = 8
_MOST_TEXTS = 50


class Describer:
    """`unmarked` names the other tests of each file, which may change without rolling an epoch."""

    def __init__(self, root: Path, unmarked: Mapping[Path, Collection[str]]) -> None:
        self._root, self._unmarked = root, unmarked
        self._portable = Redactor({}, root)
        self._tree = functools.cache(lambda file: ast.parse(Path(file).read_bytes()))
        self._module = functools.cache(self._hash_module)
        self._function = functools.cache(self._definition)

    def entry(self, item: pytest.Function, data_files: Collection[str]) -> MarkedTest:
        functions = [item.function, *_fixture_functions(item)]
        own = [found for function in functions if (found := self._function(function))]
        test = self._function(item.function)
        params = item.callspec.params if hasattr(item, "callspec") else {}
        values = self._portable({name: _plain(value) for name, value in params.items()})
        inputs, answers = _likely_text(test[1] if test else ast.Pass(), values)
        code = sorted({hashed for _, _, hashed in own})
        return entry_of(
            item,
            self._root,
            fingerprint=digest([self._module(item.path), code, values]),
            line=line_of(item),
            files=sorted({relative(item.path, self._root), *(file for file, _, _ in own)}),
            data_files=sorted(data_files),
            likely_inputs=inputs[:_MOST_TEXTS],
            likely_answers=answers[:_MOST_TEXTS],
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


def _fixture_functions(item: pytest.Function) -> Iterator[Callable[..., Any]]:
    manager: Any = item.config.pluginmanager.getplugin("funcmanage")
    for name in item.fixturenames:
        yield from (fixture.func for fixture in manager.getfixturedefs(name, item) or ())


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


def _plain(value: Any, depth: int = _DEPTH) -> Any:
    """A parameter as JSON data that is the same in every process."""
    inner = functools.partial(_plain, depth=depth - 1)
    if isinstance(value, str | int | None):
        return value
    if depth and isinstance(value, Mapping):
        return {ascii(inner(key)): inner(item) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return list(map(inner, value))
    if depth and isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=ascii)
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "model_dump")
    is_record |= repr(value) == object.__repr__(value)  # which shows nothing of it
    if depth and is_record and not isinstance(value, type) and hasattr(value, "__dict__"):
        return inner(vars(value))
    return {re.sub(r" at 0x[0-9a-f]+", "", repr(value)): None}  # as a key, it is no text of a task


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _likely_text(test: ast.AST, values: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """What goes to the harness, and what is expected: the text to keep from proposers."""
    sent = [
        argument
        for node in ast.walk(test)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("harness")
        for argument in node.args
    ]
    texts = list(dict.fromkeys(filter(None, _strings(values))))
    inputs = [text for argument in sent for text in _texts_of(argument, values)]
    inputs = inputs or sorted(texts, key=len)[-1:]
    expected = [
        text
        for node in ast.walk(test)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.In)
        for side in (node.left, *node.comparators)
        for text in _texts_of(side, {})
    ]
    return inputs, [text for text in dict.fromkeys([*texts, *expected]) if text not in inputs]


def _texts_of(node: ast.AST, values: Mapping[str, Any]) -> list[str]:
    """Of a literal, or of a parameter that is text."""
    value = values.get(node.id) if isinstance(node, ast.Name) else None
    value = node.value if isinstance(node, ast.Constant) else value
    return [value] if value and isinstance(value, str) else []
