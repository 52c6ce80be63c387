"""What a marked test probably sends and expects, from its code and its parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_MOST_TEXTS = 50
_NAMES_AN_ANSWER = re.compile(r"expect|answer|want|label|gold|target", re.IGNORECASE)


def likely_text(test: ast.AST, values: Mapping[str, Any]) -> dict[str, list[str]]:
    """As fields of a `MarkedTest`. `values` are its parameters as JSON data."""
    nodes = list(ast.walk(test))
    sent = [
        argument
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("harness")
        for argument in node.args
    ]
    claims = [node.test for node in nodes if isinstance(node, ast.Assert)]
    compared = [side for claim in claims for side in _equated(claim)]
    given = _texts(values.values())
    inputs = _texts(_value(node, values) for node in sent)
    answers = _texts(_value(node, values) for node in compared) or _texts(_named_answers(values))
    inputs = inputs or sorted((text for text in given if text not in answers), key=len)[-1:]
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
    return {field: texts[:_MOST_TEXTS] for field, texts in found.items()}


def _equated(claim: ast.expr) -> Iterator[ast.expr]:
    """The sides of `==` and `in`, where the assertion wants those to hold."""
    if isinstance(claim, ast.BoolOp):
        for part in claim.values:
            yield from _equated(part)
    elif isinstance(claim, ast.Compare) and isinstance(claim.ops[0], ast.Eq | ast.In):
        yield from (claim.left, claim.comparators[0])


def _named_answers(value: Any) -> Iterator[Any]:
    for key, item in value.items() if isinstance(value, Mapping) else ():
        yield from [item] if _NAMES_AN_ANSWER.search(key) else _named_answers(item)


def _value(node: ast.AST, values: Mapping[str, Any]) -> Any:
    """None, unless it is made of literals and parameters."""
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
    found: list[str] = []
    for value in values:
        if isinstance(value, list | dict):
            found += _texts(value.values() if isinstance(value, dict) else value)
        elif value and isinstance(value, str):
            found.append(value)
    return list(dict.fromkeys(found))
