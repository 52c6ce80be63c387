"""Splits source into lines as Python does, parses it, and recognises the lines of markers."""

from __future__ import annotations

import ast
import re
import threading
import warnings
from itertools import accumulate

PARSER_LOCK = threading.RLock()
"""Proposals are checked on threads, and CPython 3.11 can fail if two of them parse at once."""
BOM = "\ufeff"
MARKER_OPENING = re.compile(
    r"(#|<!--|\{#)-?\s*zicato\s*:(?=\S|\s*(?:mutable|grading))\s*", re.IGNORECASE
)


def is_marker_line(line: str) -> bool:
    return MARKER_OPENING.match(line.lstrip(BOM).strip()) is not None


def normal_line_ends(text: str) -> str:
    """Return `text` with LF line ends."""
    return re.sub(r"\r\n?", "\n", text)


def line_before(text: str, position: int) -> str:
    """Return the part of a line that lies before `position`."""
    start = max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) + 1
    return text[start:position].removeprefix(BOM)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def split_lines(text: str) -> list[str]:
    """Return the lines as Python counts them, with their ends. `str.splitlines` splits at more."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def line_starts(text: str) -> list[int]:
    """Return where each line starts, and then where the text ends. A BOM is in no line."""
    lines = split_lines(text.removeprefix(BOM))
    return list(accumulate(map(len, lines), initial=int(text.startswith(BOM))))


def parse_python(text: str) -> ast.Module:
    """Parse Python source without printing warnings, or raise `SyntaxError`."""
    # A warning, such as one about an invalid escape, concerns only the harness's author.
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text.removeprefix(BOM))
        except (MemoryError, RecursionError):  # The parser's stack overflows with a MemoryError.
            raise SyntaxError("nested too deeply") from None
