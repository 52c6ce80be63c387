"""`brief.md`: what the proposer is asked to do, and what it may not touch."""

from __future__ import annotations

import re

_HEADING = re.compile(r"\s{0,3}(#{1,6}+)(?!\d)(.*)")  # "#12" is a number
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+(?=[`~]+\w*\s*$))?(`{3,}+(?!.*`)|~{3,})")
_FORBIDDEN = re.compile(r"[\s*_]*forbidden(\s+edits)?[\s*_:]*", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s")
_QUOTED = re.compile(
    r"`([^`]+)`"
    r'|["\u201c]([^"\u201c\u201d`]+)["\u201d]'
    r"|(?<!\w)['\u2018]([^'\u2018\u2019`\s]+)['\u2019]"
)


def forbidden_ids(brief: str) -> dict[str, int]:
    """The quoted ids in the bullets under a `Forbidden` heading, each with its line."""
    found: dict[str, int] = {}
    depth = 0  # of the open Forbidden section, whose subsections belong to it
    in_bullet, fence = False, ""
    for number, line in enumerate(brief.split("\n"), 1):
        if fence:
            fence = "" if line.lstrip().startswith(fence) else fence
            continue
        if opening := _FENCE.match(line):
            fence = opening[1]
            continue
        heading = _HEADING.fullmatch(line)
        level = len(heading[1]) if heading else 6
        if _FORBIDDEN.fullmatch(heading[2].rstrip().rstrip("# \t") if heading else line):
            depth, in_bullet = level, False
        elif heading:
            depth, in_bullet = (depth if level > depth else 0), False
        elif depth:
            in_bullet = bool(_BULLET.match(line) or (in_bullet and line.strip()))
            for quoted in _QUOTED.findall(line) if in_bullet else []:
                if name := "".join(quoted).strip():
                    found.setdefault(name, number)
    return found
