"""Finds the string or the number that a span marker in a Python file covers."""

from __future__ import annotations

import ast
import keyword
import re
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeGuard

from zicato._util.text import one_line
from zicato.mutation.point import Form, Span
from zicato.mutation.source_text import (
    BOM,
    is_marker_line,
    line_before,
    line_starts,
    parse_python,
    split_lines,
)
from zicato.mutation.spans.python_strings import Field, Quoted, Token, as_content, parts_of, tokens

_LOOKUPS = {"getenv", "get", "open", "Path", "joinpath", "with_name", "get_template", "pull"}
"""Functions whose first argument names a text, and is not that text."""
_HEADERS = ("def", "async", "if", "elif", "while", "for")
_PROMPT_KEY = re.compile(r"""["']?(\w*prompt|instructions?|content|system|template)["']?""")
_FILE_NAME = re.compile(r"[\w./-]+\.(md|txt|prompt|j2|jinja2?|ya?ml|json|toml)")
_PROSE_CHARACTERS = 16
"""A string of this length with a space in it is likely to be a prompt."""


def unindented(text: str, syntax: str) -> str:
    """Return the content of a docstring or an indented string, and any other text as it is."""
    if syntax == "indented":
        return textwrap.dedent(text).strip("\n")
    if syntax == "docstring":
        first, _, rest = text.strip().partition("\n")
        return f"{first}\n{textwrap.dedent(rest)}".strip()
    return text


class PythonLiterals:
    """Locates the string and number literals of one file."""

    def __init__(self, text: str) -> None:
        """Raise `SyntaxError`, or one of the errors of `tokenize`, if the text is not Python."""
        self._text = text
        self._tree = parse_python(text)
        self._lines = split_lines(text.removeprefix(BOM))
        self._starts = line_starts(text)
        self.tokens = list(tokens(text))

    def span_after(self, line: int) -> Span:
        """Return the first value below `line`, or raise `ValueError`.

        Strings that are written one after another, or joined by `+` or `str.join`, are one value.
        It ends at the next marker.
        """
        below = self._starts[line]
        index = bisect_right(self._in_order, below, key=self._end)
        node = self._in_order[index] if index < len(self._in_order) else None
        if node is None or self._statement_between(line, node):
            raise ValueError(
                "no string or number literal follows this marker. "
                "Put it right above one, or use a zicato:mutable:code region."
            )
        first = self._token_at(max(self._start(node), below))
        while self.tokens[first].kind == "comment":
            first += 1
        if _is_text(node):
            span = self._text_span(node, first)
        elif isinstance(node, ast.Constant | ast.UnaryOp) and isinstance(
            value := ast.literal_eval(node), int | float
        ):
            span = Span(str(value), (self._start(node), self._end(node)), Form(), is_number=True)
        else:
            raise ValueError("only a string or a real number can be a span. Use a code region.")
        return span._replace(doubt=self._doubt(span, self._token_at(below), first))

    def _text_span(self, node: ast.expr, first: int) -> Span:
        """Return the span of the strings that begin with the token at `first`."""
        separator = None
        if (items := self._joined_items(node)) and isinstance(node, ast.Constant):
            separator = str(node.value)
            run = items
        else:
            run = self._run_from(node, first)
        strings = [self.tokens[at].text for at in run]
        is_formatted = any(Quoted.of(source).is_formatted for source in strings)
        pieces = [[*parts_of(source), *(separator or "")] for source in strings]
        parts = [*chain(*pieces)][: -len(separator or "") or None]
        fields = tuple(dict.fromkeys(str(part) for part in parts if isinstance(part, Field)))
        start, end = run[0], run[-1]
        while self._is_own_bracket(start - 1) and self.tokens[end + 1].text == ")":
            start, end = start - 1, end + 1
        form = Form(
            fields=fields if is_formatted else None,
            separator=separator,
            continues=separator is not None or self._continues(start, end),
        )
        if (
            start == end
            and separator is None
            and (is_docstring := self._dedented.get(node)) is not None
        ):
            if Quoted.of(strings[0]).body.startswith(("\n", "\\\n")) and "\n" in parts:
                form = form._replace(syntax="indented")
            elif is_docstring:
                form = form._replace(syntax="docstring")
        content = unindented(as_content(parts, is_formatted=is_formatted), form.syntax)
        return Span(content, (self.tokens[start].start, self.tokens[end].end), form)

    def _run_from(self, node: ast.expr, first: int) -> list[int]:
        """Return the indexes of the string tokens that make one text with the one at `first`."""
        run = [first]
        for at in range(first + 1, len(self.tokens)):
            token = self.tokens[at]
            if token.kind == "string":
                run.append(at)
            elif token.text == "+" and node in self._added:
                node = self._added[node]
            elif token.kind != "comment" or is_marker_line(token.text):
                break
        return run

    def _joined_items(self, separator: ast.expr) -> list[int]:
        """Return the token of each item, if `separator` joins a list of single strings."""
        items = self._joins.get(separator, [])
        run = [self._token_at(self._start(item)) for item in items]
        between = self.tokens[run[0] : self._token_at(self._end(items[-1]))] if items else []
        others = [token for token in between if token.kind != "string" and token.text != ","]
        is_plain = all(t.kind == "comment" and not is_marker_line(t.text) for t in others)
        return run if is_plain and sum(t.kind == "string" for t in between) == len(items) else []

    def _is_own_bracket(self, at: int) -> bool:
        """Return whether the token is a bracket that only groups, and starts no call."""
        if at < 0 or self.tokens[at].text != "(":
            return False
        before = next(
            (t for t in reversed(self.tokens[max(at - 9, 0) : at]) if t.kind != "comment"), None
        )
        if before is None or keyword.iskeyword(before.text):
            return True
        return before.kind != "string" and not re.match(r"[\w)\]}]", before.text)

    def _continues(self, start: int, end: int) -> bool:
        """Return whether more strings may follow on the next lines, and would look right there."""
        token = self.tokens[start]
        is_alone = not line_before(self._text, token.start).strip()
        is_value = self.tokens[start - 1].text in ("=", ":") and not is_alone
        is_whole = self.tokens[end + 1].kind != "comment"
        return token.depth > 0 and not (is_value and is_whole)

    def _doubt(self, span: Span, below: int, first: int) -> str:
        """Return why the marker, which is above the token `below`, may mean another value."""
        shown = repr(one_line(span.content, 30))
        literal = self.tokens[first]
        depth = self.tokens[below].depth
        for token in self.tokens[below:first]:
            ends_item = token.depth < depth or (token.depth == depth and token.text == ",")
            if ends_item and token.line < literal.line:
                return f"the code below has no literal, so it covers {shown} on line {literal.line}"
        if self.tokens[below].text in _HEADERS and literal.line == self.tokens[below].line:
            return f"it covers {shown}, which is a default or a condition"
        is_argument = first > 1 and self.tokens[first - 1].text == "("
        is_looked_up = is_argument and self.tokens[first - 2].text in _LOOKUPS
        if " " not in span.content and (is_looked_up or _FILE_NAME.fullmatch(span.content)):
            return f"it covers {shown}, which only names a file or a variable"
        following = self.tokens[min(self._token_at(span.extent[1]), len(self.tokens) - 1)]
        if following.text == "." and self.tokens[first + 2].text == "join":
            return f"it covers only the separator {shown}, since the list holds more than strings"
        is_prose = _is_prose(span.content)
        for token in self._rest_of_item(span.extent[1], depth):
            if _PROMPT_KEY.fullmatch(token.text) and self.tokens[
                self._token_at(token.end)
            ].text in ("=", ":"):
                return f"it covers {shown}, and not the value of {token.text} on line {token.line}"
            is_same_text = following.text == "+" and token.depth == literal.depth
            if token.kind == "string" and _is_prose(token.text) and (is_same_text or not is_prose):
                other = one_line(token.text, 30)
                return f"it covers {shown}, and not the text {other} on line {token.line}"
        return ""

    def _rest_of_item(self, position: int, depth: int) -> Iterator[Token]:
        """Yield the tokens from `position` to the end of the statement or item, or to a marker."""
        for at in range(self._token_at(position), len(self.tokens)):
            token = self.tokens[at]
            ends_item = token.depth < depth or (token.depth == depth > 0 and token.text == ",")
            if ends_item or token.kind == "end of statement":
                return
            if token.kind == "comment" and is_marker_line(token.text):
                return
            yield token

    @cached_property
    def _in_order(self) -> list[ast.expr]:
        return sorted(_value_literals(self._tree), key=lambda node: (node.lineno, node.col_offset))

    @cached_property
    def _added(self) -> dict[ast.expr, ast.expr]:
        """Return, for each string, the string that `+` appends to it."""
        pairs = (
            (n.left.right if _is_sum(n.left) else n.left, n.right)
            for n in ast.walk(self._tree)
            if _is_sum(n)
        )
        return {left: right for left, right in pairs if _is_text(left) and _is_text(right)}

    @cached_property
    def _joins(self) -> dict[ast.expr, Sequence[ast.expr]]:
        """Return the items of each list of strings that is joined, by its separator."""
        joins: dict[ast.expr, Sequence[ast.expr]] = {}
        for node in ast.walk(self._tree):
            match node:
                case ast.Call(
                    ast.Attribute(separator, "join"), [ast.List(items) | ast.Tuple(items)]
                ):
                    joins[separator] = items if all(map(_is_text, items)) else []
        return joins

    @cached_property
    def _dedented(self) -> dict[ast.expr, bool]:
        """Return the strings that are dedented, each with whether that works as for a docstring."""
        found = {}
        for node in ast.walk(self._tree):
            match node:
                case ast.Call(ast.Name(name) | ast.Attribute(_, name), [text]):
                    if name in ("dedent", "cleandoc"):
                        found[text] = name == "cleandoc"
                case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                    if node.body and isinstance(node.body[0], ast.Expr):
                        found[node.body[0].value] = True
        return found

    @cached_property
    def _statement_ends(self) -> list[int]:
        return sorted(n.end_lineno or 0 for n in ast.walk(self._tree) if isinstance(n, ast.stmt))

    def _statement_between(self, line: int, node: ast.expr) -> bool:
        """Return whether a statement ends below `line` and above `node`."""
        ends = self._statement_ends
        return bisect_right(ends, line) < bisect_right(ends, node.lineno - 1)

    def _token_at(self, position: int) -> int:
        """Return the index of the first token that starts at or after `position`."""
        return bisect_left(self.tokens, position, key=lambda token: token.start)

    def _start(self, node: ast.expr) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: ast.expr) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        """Convert a position from `ast`, whose column counts UTF-8 bytes, to an index."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())


def _is_prose(text: str) -> bool:
    return len(text) >= _PROSE_CHARACTERS and (" " in text or not text.isascii())


def _is_sum(node: ast.AST) -> TypeGuard[ast.BinOp]:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)


def _is_text(node: ast.AST) -> bool:
    is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_string or isinstance(node, ast.JoinedStr)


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
