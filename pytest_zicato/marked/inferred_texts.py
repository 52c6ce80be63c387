"""Guesses what a marked test sends and expects, from its code and its parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_MAX_TEXTS = 50
"""How many texts of each kind are kept, so that a large parameter cannot bloat the entry."""
_NAMES_AN_ANSWER = re.compile(r"expect|answer|want|label|gold|target", re.IGNORECASE)


def likely_texts(test: ast.AST, values: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return a test's likely inputs, likely answers and other texts, as fields of a `MarkedTest`.

    `values` are its parameters, as JSON data.
    """
    nodes = list(ast.walk(test))
    sent = [
        argument
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("harness")
        for argument in node.args
    ]
    assertions = [node.test for node in nodes if isinstance(node, ast.Assert)]
    compared = [side for assertion in assertions for side in _compared_sides(assertion)]
    given = _texts(values.values())
    inputs = _texts(_value(node, values) for node in sent)
    answers = _texts(_value(node, values) for node in compared) or _texts(_named_answers(values))
    if not inputs:  # Then take the longest parameter that is not an answer.
        inputs = sorted((text for text in given if text not in answers), key=len)[-1:]
    literals = _texts(
        _value(side, {})
        for node in nodes
        if isinstance(node, ast.Compare)
        for side in (node.left, *node.comparators)
    )
    found = {
        "likely_inputs": inputs,
        "likely_answers": [text for text in answers if text not in inputs],
        "other_texts": [text for text in _texts([given, literals]) if text not in inputs + answers],
    }
    return {field: texts[:_MAX_TEXTS] for field, texts in found.items()}


def _compared_sides(assertion: ast.expr) -> Iterator[ast.expr]:
    """Yield both sides of each `==` and `in` that an assertion wants to be true."""
    if isinstance(assertion, ast.BoolOp):
        for part in assertion.values:
            yield from _compared_sides(part)
    elif isinstance(assertion, ast.Compare) and isinstance(assertion.ops[0], ast.Eq | ast.In):
        yield from (assertion.left, assertion.comparators[0])


def _named_answers(value: Any) -> Iterator[Any]:
    """Yield the values whose keys suggest an answer, such as `expected`, at any depth."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if _NAMES_AN_ANSWER.search(key):
                yield item
            else:
                yield from _named_answers(item)


def _value(node: ast.AST, values: Mapping[str, Any]) -> Any:
    """Return the value of an expression made of literals and parameters, or else None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return values.get(name)
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(key)):
            found = _value(owner, values)
            fields = dict(enumerate(found)) if isinstance(found, list) else found
            return fields.get(key, fields.get(ascii(key))) if isinstance(fields, dict) else None
        case ast.Call(ast.Attribute(inner, "lower" | "upper" | "casefold" | "strip")):
            return _value(inner, values)
        case ast.FormattedValue(inner):
            return _value(inner, values)
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            return [_value(part, values) for part in parts]
        case ast.JoinedStr(parts):
            pieces = [_value(part, values) for part in parts]
            if all(isinstance(piece, str | int) for piece in pieces):
                return "".join(map(str, pieces))
    return None


def _texts(values: Iterable[Any]) -> list[str]:
    """Return the distinct, non-empty strings in some JSON data, in order."""
    found: list[str] = []
    for value in values:
        if isinstance(value, list | dict):
            found += _texts(value.values() if isinstance(value, dict) else value)
        elif value and isinstance(value, str):
            found.append(value)
    return list(dict.fromkeys(found))
