"""Finds Python literals in source text, and writes them."""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

BOM = "\ufeff"


def split_lines(text: str) -> list[str]:
    """Return the lines as Python counts them, with their ends. `str.splitlines` splits at more."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def parse_python(text: str) -> ast.Module:
    """Parse Python source without printing warnings, or raise `SyntaxError`."""
    # A warning, such as one about an invalid escape, concerns only the harness's author.
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text.removeprefix(BOM))
        except (MemoryError, RecursionError):  # The parser's stack overflows with a MemoryError.
            raise SyntaxError("nested too deeply") from None


class Literals:
    """Locates the string and number literals of one file."""

    def __init__(self, text: str) -> None:
        self._tree = parse_python(text)
        self._lines = split_lines(text.removeprefix(BOM))
        self._starts = list(accumulate(map(len, self._lines), initial=text.startswith(BOM)))

    def after(self, line: int) -> tuple[str | int | float, tuple[int, int]]:
        """Return the value and extent of the first literal below `line`, or raise `ValueError`."""
        index = bisect_right(self._in_order, line, key=lambda node: node.lineno)
        node = self._in_order[index] if index < len(self._in_order) else None
        if node is None or self._statement_between(line, node):
            raise ValueError(
                "no string or number literal follows this marker. "
                "Put it right above one, or use a zicato:mutable:code region."
            )
        if not isinstance(node, ast.Constant | ast.UnaryOp):
            raise ValueError(
                "an f-string is code, so a span cannot cover it. Use a region: "
                "zicato:mutable:code above it and zicato:mutable:end below."
            )
        value = ast.literal_eval(node)
        if not isinstance(value, str | int | float):
            raise ValueError("only a string or a real number can be a span. Use a code region.")
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        return value, (start, self._offset(node.end_lineno, node.end_col_offset))

    @cached_property
    def _in_order(self) -> list[ast.expr]:
        return sorted(_value_literals(self._tree), key=lambda node: (node.lineno, node.col_offset))

    @cached_property
    def _statement_ends(self) -> list[int]:
        return sorted(n.end_lineno or 0 for n in ast.walk(self._tree) if isinstance(n, ast.stmt))

    def _statement_between(self, line: int, node: ast.expr) -> bool:
        """Return whether a statement ends below `line` and above `node`."""
        ends = self._statement_ends
        return bisect_right(ends, line) < bisect_right(ends, node.lineno - 1)

    def _offset(self, line: int, column: int) -> int:
        """Convert a position from `ast`, whose column counts UTF-8 bytes, to an index."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())


def _value_literals(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield the literals and f-strings, except those in keys, subscripts and annotations.

    Those name a value, so a marker skips them.
    """
    pending = [tree]
    while pending:
        node = pending.pop()
        signed = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd)
        inner = node.operand if isinstance(node, ast.UnaryOp) and signed else node
        if isinstance(inner, ast.Constant):
            if not isinstance(inner.value, bool) and inner.value not in (None, ...):
                is_text = isinstance(inner.value, str | bytes)  # A sign is no part of a string.
                yield node if isinstance(node, ast.expr) and not is_text else inner
        elif type(node).__name__ in ("JoinedStr", "TemplateStr") and isinstance(node, ast.expr):
            yield node
        else:
            for name, value in ast.iter_fields(node):
                if name not in ("keys", "slice", "annotation", "returns"):
                    children = value if isinstance(value, list) else [value]
                    pending += [child for child in children if isinstance(child, ast.AST)]


def string_literal(value: str) -> str:
    """Return source code for exactly `value`. Its line breaks stay, so that diffs read well."""
    multiline = "\n" in value
    body = "".join(
        c if c == "\n" or (c.isprintable() and c != "\\") else c.encode("unicode_escape").decode()
        for c in value
    )
    if not multiline:
        return '"' + body.replace('"', '\\"') + '"'
    # Only a quote that could close the literal needs an escape.
    return '"""' + re.sub(r'"(?="|\Z)', r'\\"', body) + '"""'
