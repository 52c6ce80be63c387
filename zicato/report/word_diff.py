"""Splits a unified diff into rows, and marks the words that changed within its lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

_TOKEN = re.compile(r"[A-Za-z0-9_\u00c0-\u052f]+|[^\S\n]+|.", re.DOTALL)
"""Matches a word or a space. In scripts that have no spaces, each character is a word."""
_MOST_TOKENS = 20_000
"""Comparing more takes seconds, so a longer block is not marked."""
_MOSTLY_SAME = 0.3
"""If less of a block stays than this, it was rewritten, and marks would only be noise."""

Parts = list[tuple[str, bool]]


class DiffRow(NamedTuple):
    """Holds one line of a diff, in parts. Each part says whether it is new or removed."""

    tone: Literal["plain", "good", "bad"]
    parts: Parts

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.parts)


def diff_rows(patch: str) -> list[DiffRow]:
    """Return a row for each line of a diff."""
    rows = []
    lines = patch.rstrip("\n").split("\n")
    for is_change, group in groupby(lines, lambda line: line[:1] in ("+", "-", "\\")):
        block = list(group)
        names_file = any(line.startswith(("--- a/", "+++ b/")) for line in block)
        old, new = ([line[1:] for line in block if line[:1] == sign] for sign in "-+")
        marked = _marked_lines(old, new) if is_change and not names_file else {}
        for line in block:
            sign = line[:1]
            parts = [(sign, False), *next(marked[sign])] if sign in marked else [(line, False)]
            rows.append(
                DiffRow("good" if sign == "+" else "bad" if sign == "-" else "plain", parts)
            )
    return rows


def _marked_lines(old: Sequence[str], new: Sequence[str]) -> dict[str, Iterator[Parts]]:
    """Return the parts of the removed and of the added lines, by sign, if marks would help."""
    from rapidfuzz.distance import Indel

    a, b = (_TOKEN.findall("\n".join(lines)) for lines in (old, new))
    if not (a and b) or max(len(a), len(b)) > _MOST_TOKENS:
        return {}
    equal = [op for op in Indel.opcodes(a, b) if op.tag == "equal"]
    same_a = {n for op in equal for n in range(op.src_start, op.src_end)}
    same_b = {n for op in equal for n in range(op.dest_start, op.dest_end)}
    if sum(len(a[n].strip()) for n in same_a) < _MOSTLY_SAME * min(len("".join(x)) for x in (a, b)):
        return {}
    return {"-": _lines(a, same_a), "+": _lines(b, same_b)}


def _lines(tokens: Sequence[str], same: set[int]) -> Iterator[Parts]:
    """Yield the parts of each line. A space between two changed words counts as changed."""
    line: list[tuple[str, bool]] = []
    for n, token in enumerate([*tokens, "\n"]):
        if token == "\n":
            groups = groupby(line, lambda part: part[1])
            yield [("".join(text for text, _ in parts), is_new) for is_new, parts in groups]
            line = []
        else:
            is_between = token == " " and same.isdisjoint((n - 1, n + 1))
            line.append((token, n not in same or is_between))
