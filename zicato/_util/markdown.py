"""Markdown in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from zicato._util.text import one_line


def escape(text: str, limit: int = 400) -> str:
    """One line that can start no markup, link, mention or HTML."""
    line = re.sub(r"[\\`*\[\]<>|&#~!$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, limit))
    # Hosts link these even when escaped, so they are broken by a word joiner.
    return re.sub(r"(@|://|\bwww\.|#(?=\d))", "\\1\u2060", line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[escape(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
