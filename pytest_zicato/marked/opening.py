"""Finds the marked tests whose first message can be sent before the test starts.

That is safe only if the test prepares nothing for the agent, and looks at nothing that other runs
may have changed, such as a file that the agent writes.
"""

from __future__ import annotations

import ast
import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any, NamedTuple

import pytest

from pytest_zicato import _compat
from pytest_zicato.marked.purity import is_pure

_MAY_NOT_RUN = {"skip", "skipif", "xfail"}
_DOES_SOMETHING = (ast.Call, ast.Await, ast.NamedExpr)
_HOOKS_AROUND_A_TEST = ("pytest_runtest_setup", "pytest_runtest_call", "pytest_pyfunc_call")
_SET_UP_METHODS = ("_xunit", "_unittest")
"""How the names begin of the fixtures through which pytest calls `setup_method` and the like."""


class Opening(NamedTuple):
    """Holds the first message of a test."""

    message: str
    setting: Hashable
    """Its fixtures and marks. Tests that share these are expected to run in the same way."""


def opening_of(item: pytest.Function) -> Opening | None:
    """Return the message that a test is sure to begin with, or None if there is none."""
    function = getattr(item.obj, "__func__", item.obj)
    marks = frozenset(mark.name for mark in item.iter_markers()) - {"parametrize"}
    if not inspect.isfunction(function) or marks & _MAY_NOT_RUN or _has_own_hooks(item):
        return None
    parameters = _compat.parameters_of(item)
    if any(isinstance(value, os.PathLike) or callable(value) for value in parameters.values()):
        return None
    code, fixtures = _first_argument(function, frozenset(parameters)), _shared_fixtures(item)
    if code is None or fixtures is None or not is_pure(function):
        return None
    try:
        message = eval(code, function.__globals__ | parameters)
    except Exception:  # The test itself will report the error.
        return None
    return Opening(message, (fixtures, marks)) if isinstance(message, str) else None


def _has_own_hooks(item: pytest.Item) -> bool:
    """Return whether the project has a hook that could skip a test, or prepare something."""
    return any(
        not _is_from_plugin(hook.function)
        for name in _HOOKS_AROUND_A_TEST
        for hook in getattr(item.ihook, name).get_hookimpls()
    )


def _is_from_plugin(function: Callable[..., Any]) -> bool:
    """Return whether a function is a plugin's. zicato's are, even in an editable install."""
    return function.__module__.startswith("pytest_zicato.") or _compat.is_installed(function)


def _shared_fixtures(item: pytest.Function) -> tuple[Callable[..., Any], ...] | None:
    """Return a test's fixtures, or None if one of them may prepare something for this test."""
    found = []
    for name in item.fixturenames:
        for fixture in _compat.fixtures_named(name, item):
            is_set_up_method = name.startswith(_SET_UP_METHODS)
            serves_pytest = _is_from_plugin(fixture.function) and not is_set_up_method
            is_shared = serves_pytest or (fixture.scope == "session" and name != "harness")
            if name in _compat.parameters_of(item) or not is_shared:
                return None
            found.append(fixture.function)
    return tuple(found)


@functools.cache
def _first_argument(function: Callable[..., Any], parameters: frozenset[str]) -> CodeType | None:
    """Return the code of the argument of `harness`, if that call is a function's first act.

    Return None as well if the function uses the value of another fixture.
    """
    if hasattr(function, "__wrapped__"):  # A decorator, such as `mock.patch`, acts first.
        return None
    try:
        [test] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError, ValueError):
        return None
    if not isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    used = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
    if used.intersection(inspect.signature(function).parameters) - parameters != {"harness"}:
        return None
    statements = test.body[1:] if ast.get_docstring(test) else test.body
    argument = _sent_first(statements[0]) if statements else None
    return compile(ast.Expression(argument), "<message>", "eval") if argument else None


def _sent_first(node: ast.AST | None) -> ast.expr | None:
    """Return the argument of `harness`, if nothing is called before it and it is always called."""
    match node:
        case ast.Call(ast.Name("harness"), [argument], []):
            return argument if _calls_nothing(argument) else None
        case ast.Assert(first) | ast.Assign(_, first) | ast.AnnAssign(_, _, first):
            return _sent_first(first)
        case ast.Expr(first) | ast.Await(first) | ast.UnaryOp(_, first):
            return _sent_first(first)
        case ast.Attribute(first) | ast.Subscript(first) | ast.BoolOp(_, [first, *_]):
            return _sent_first(first)
        case ast.Compare(first, _, [second, *_]) | ast.Call(first, [second, *_]):
            return _sent_first(second if _calls_nothing(first) else first)
        case ast.Call(first):
            return _sent_first(first)
    return None


def _calls_nothing(node: ast.AST) -> bool:
    return not any(isinstance(part, _DOES_SOMETHING) for part in ast.walk(node))
