"""Turning files that someone edited by hand into patches."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

from zicato.errors import ConfigError
from zicato.mutation.diff import changed_paths
from zicato.mutation.literals import BOM
from zicato.mutation.markers import normal_line_ends
from zicato.mutation.point import Point
from zicato.mutation.proposal import Refused
from zicato.mutation.snapshot import Snapshot
from zicato.mutation.surface import Surface
from zicato.text import one_line

_RULE = "Edit the mutation points only."


def patches_from_edits(before: Snapshot, after: Snapshot, surface: Surface) -> list[dict[str, str]]:
    """Raises `Refused` for an edit outside the points. Line ends are no edit."""
    patches: list[dict[str, str]] = []
    for path in changed_paths(before, after):
        if path not in before.files or path not in after.files:
            verb = "deleted" if path in before.files else "created"
            raise Refused(f"{one_line(path)} was {verb}, outside any mutation point. {_RULE}")
        patches += _patches(path, before.files[path], after.files[path], surface)
    if not patches:
        raise Refused("no mutation point was changed.")
    return patches


def _patches(path: str, before: bytes, after: bytes, surface: Surface) -> Iterator[dict[str, str]]:
    try:
        texts = [normal_line_ends(data.decode().removeprefix(BOM)) for data in (before, after)]
        old, new = (surface.read(path, text.encode()) for text in texts)
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text.") from None
    except ConfigError as error:
        raise Refused(f"after the edit, {error.problems[0]}") from None
    if old.markers != new.markers:
        raise Refused(f"{path}: a zicato marker was added, removed or changed. Keep them all.")
    rests = [_outside(text, side.outermost) for text, side in zip(texts, (old, new), strict=True)]
    if rests[0] != rests[1]:
        changes = (
            line for line in difflib.unified_diff(rests[0], rests[1], n=0) if line[:1] in "+-"
        )
        first = one_line(list(changes)[2], 120)
        raise Refused(f"{path} was edited outside the mutation points, at {first!r}. {_RULE}")
    was = {point.id: point.content for point in old.points}
    for point in new.outermost:
        if point.content != was[point.id]:
            yield {"mutation_id": point.id, "new_content": point.content}


def _outside(text: str, points: Sequence[Point]) -> list[str]:
    for point in reversed(points):
        stand_in = f"<{point.id}>" + "\n" * (point.kind == "code")
        text = text[: point.extent[0]] + stand_in + text[point.extent[1] :]
        if point.kind == "span":  # a long string is often wrapped in brackets, over several lines
            wrapped = rf"(?:\(\s*)+{re.escape(stand_in)}(?:,?\s*\))+"
            text = stand_in.join(re.split(wrapped, text))
    return text.rstrip("\n").split("\n")
