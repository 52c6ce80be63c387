"""Reads `brief.md`, which tells the proposer what to do and which points it may not change."""

from __future__ import annotations

import re

_HEADING = re.compile(r"\s{0,3}(#{1,6}+)(?!\d)(.*)")  # "#12" is a number, not a heading.
_DEEPEST_LEVEL = 6
"""The level of `######`. A "Forbidden" line that is not a heading is treated as one of these."""
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+(?=[`~]+\w*\s*$))?(`{3,}+(?!.*`)|~{3,})")
"""Matches the opening of a code block, which may follow a bullet."""
_FORBIDDEN = re.compile(r"[\s*_]*forbidden(\s+edits)?[\s*_:]*", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s")
_QUOTED = re.compile(
    r"`([^`]+)`"
    r'|["\u201c]([^"\u201c\u201d`]+)["\u201d]'
    r"|(?<!\w)['\u2018]([^'\u2018\u2019`\s]+)['\u2019]"
)
"""Matches text in backticks, or in straight or curly quotes."""


def forbidden_ids(brief: str) -> dict[str, int]:
    """Return the quoted ids in the bullets under a `Forbidden` heading, with their line numbers."""
    found: dict[str, int] = {}
    section_level = 0  # The heading level of the open Forbidden section, or 0 outside one.
    in_bullet = False
    fence = ""
    for number, line in enumerate(brief.split("\n"), 1):
        if fence:
            fence = "" if line.lstrip().startswith(fence) else fence
            continue
        if opening := _FENCE.match(line):
            fence = opening[1]
            continue
        heading = _HEADING.fullmatch(line)
        level = len(heading[1]) if heading else _DEEPEST_LEVEL
        title = heading[2].rstrip().rstrip("# \t") if heading else line
        if _FORBIDDEN.fullmatch(title):
            section_level = level
            in_bullet = False
        elif heading:
            if level <= section_level:  # A subsection would still belong to the section.
                section_level = 0
            in_bullet = False
        elif section_level:
            in_bullet = bool(_BULLET.match(line) or (in_bullet and line.strip()))
            for quoted in _QUOTED.findall(line) if in_bullet else []:
                if name := "".join(quoted).strip():
                    found.setdefault(name, number)
    return found
