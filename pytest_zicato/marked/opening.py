"""Finds the marked tests whose first message can be sent before the test starts.

That is safe only if the test prepares nothing for the agent. So its first act must be to call
`harness`, and none of the project's fixtures may be set up for it alone.
"""

from __future__ import annotations

import ast
import functools
import inspect
import os
import textwrap
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import pytest

from pytest_zicato import _compat

_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_DOES_SOMETHING = (ast.Call, ast.Await, ast.NamedExpr)
_SET_UP_METHODS = ("_xunit", "_unittest")
"""How the names begin of the fixtures through which pytest calls `setup_method` and the like."""


class Opening(NamedTuple):
    """Holds the first message of a test."""

    message: str
    fixtures: tuple[Callable[..., Any], ...]
    """Tests with the same fixtures are expected to have the same environment variables."""


def opening_of(item: pytest.Function) -> Opening | None:
    """Return the message that a test is sure to begin with, or None if there is none."""
    function = getattr(item.obj, "__func__", item.obj)
    if not inspect.isfunction(function) or any(map(item.get_closest_marker, _MAY_NOT_RUN)):
        return None
    code, fixtures = _first_argument(function), _shared_fixtures(item, function)
    if code is None or fixtures is None:
        return None
    try:
        message = eval(code, function.__globals__ | _compat.parameters_of(item))
    except Exception:  # It needs a fixture's value, or the test itself will report the error.
        return None
    return Opening(message, fixtures) if isinstance(message, str) else None


def _shared_fixtures(
    item: pytest.Function, function: Callable[..., Any]
) -> tuple[Callable[..., Any], ...] | None:
    """Return a test's fixtures, or None if one of them may prepare something for this test."""
    arguments, parameters = inspect.signature(function).parameters, _compat.parameters_of(item)
    found = []
    for name in item.fixturenames:
        for fixture in _compat.fixtures_named(name, item) if name != "harness" else ():
            source = inspect.getfile(inspect.unwrap(fixture.function))
            is_installed = "site-packages" in source.split(os.sep)
            serves_pytest = is_installed and not name.startswith(_SET_UP_METHODS)
            is_shared = fixture.scope == "session" or (serves_pytest and name not in arguments)
            if name in parameters or not is_shared:
                return None
            found.append(fixture.function)
    return tuple(found)


@functools.cache
def _first_argument(function: Callable[..., Any]) -> CodeType | None:
    """Return the code of the argument of `harness`, if that call is a function's first act."""
    if hasattr(function, "__wrapped__"):  # A decorator, such as `mock.patch`, acts first.
        return None
    try:
        [test] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError, ValueError):
        return None
    if not isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef) or "harness" not in {
        argument.arg for argument in test.args.args
    }:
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
