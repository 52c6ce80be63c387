"""Writes Markdown in which users' text is never read as markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from zicato._util.text import one_line


def escape(text: str, *, limit: int = 400) -> str:
    """Return `text` as one line that can start no markup, link, mention or HTML."""
    line = re.sub(r"[\\`*\[\]<>|&#~!$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, limit))
    # Sites such as GitHub link these even when escaped. An invisible word joiner prevents that.
    return re.sub(r"(@|://|\bwww\.|#(?=\d))", "\\1\u2060", line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table in GitHub's Markdown, with every cell escaped."""
    cells = [[escape(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, list(map(escape, headers)), tablefmt="github", disable_numparse=True)


def code_block(text: str, *, language: str = "") -> str:
    """Return `text` in a fence that is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
