"""`brief.md`: what the proposer is asked to do, and what it may not touch."""

from __future__ import annotations

import re

_HEADING = re.compile(r"\s{0,3}(#{1,6})\s*(.*?)[\s#]*")
_FORBIDDEN = re.compile(r"[\s*_]*forbidden(\s+edits)?[\s*_:]*", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s")
_QUOTED = re.compile(
    r"""`([^`]+)`|["\u201c]([^"\u201d`]+)["\u201d]|(?<!\w)['\u2018]([^'\u2019`\s]+)['\u2019]"""
)


def forbidden_ids(brief: str) -> dict[str, int]:
    """The quoted ids in the bullets under a `Forbidden` heading, each with its line."""
    found: dict[str, int] = {}
    depth = 0  # of the open Forbidden section, whose subsections belong to it
    in_bullet = fenced = False
    for number, line in enumerate(brief.split("\n"), 1):
        if line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced
        if fenced:
            continue
        heading = _HEADING.fullmatch(line)
        level = len(heading[1]) if heading else 6
        if _FORBIDDEN.fullmatch(heading[2] if heading else line):
            depth, in_bullet = level, False
        elif heading:
            depth, in_bullet = (depth if level > depth else 0), False
        elif depth:
            in_bullet = bool(_BULLET.match(line) or (in_bullet and line.strip()))
            for quoted in _QUOTED.findall(line) if in_bullet else []:
                found.setdefault("".join(quoted).strip(), number)
    return found
