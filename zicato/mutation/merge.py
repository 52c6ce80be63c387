"""Merges a champion's changes into a working tree that may have changed in the meantime."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from zicato.mutation.patches import changed_outside_points, splice, syntax_error
from zicato.mutation.point import Point
from zicato.mutation.surface import Surface
from zicato.source.diff import changed_paths
from zicato.source.snapshot import Snapshot


class MergeResult(NamedTuple):
    """Holds the merged working tree, and a message for each conflict."""

    tree: Snapshot
    """The working tree with every change that did not conflict."""
    conflicts: list[str]


def merge_champion(lineage: Sequence[Snapshot], tree: Snapshot, surface: Surface) -> MergeResult:
    """Merge the champion's changes into `tree`.

    `lineage` runs from the first generation to the champion, and `tree` may already have the
    changes of any generation in it. A file that changed only inside points is merged point by
    point. Any other file is merged line by line.
    """
    champion = lineage[-1]
    history = [surface.points(snapshot) for snapshot in lineage]
    tree_points = surface.points(tree)
    changed = {
        name: point
        for name, point in history[-1].items()
        if point.kind != "file"
        and any(name in old and old[name].content != point.content for old in history)
    }
    paths = {path for snapshot in lineage for path in changed_paths(snapshot, champion)}
    by_line = {
        path
        for path in paths
        if any(
            changed_outside_points(_only(old, path), _only(champion, path), changed, surface)
            for old in lineage
        )
    }
    by_point = paths - by_line
    outermost = [
        point
        for point in changed.values()
        if point.path in by_point and not any(_inside(point, other) for other in changed.values())
    ]

    files = dict(tree.files)
    conflicts = _merge_points(files, outermost, history, tree_points)
    for path in sorted(by_line):
        merged = _merge_file(files.get(path), [snapshot.files.get(path) for snapshot in lineage])
        if merged is None:
            places = (
                point.where
                for point in history[-1].values()
                if point.path == path and (point.kind == "file" or point.id in changed)
            )
            conflicts.append(
                f"{next(places, path)}: the same lines were edited in the working tree"
            )
        elif merged or path in champion.files:
            files[path] = merged
        else:
            files.pop(path, None)
    for path in set(changed_paths(tree, Snapshot(files))) & files.keys() & tree.files.keys():
        if syntax_error(path, files[path]) and not syntax_error(path, tree.files[path]):
            conflicts.append(f"{path}: would not parse with both changes")
            files[path] = tree.files[path]
    return MergeResult(Snapshot(files), conflicts)


def _merge_points(
    files: dict[str, bytes],
    points: Sequence[Point],
    history: Sequence[Mapping[str, Point]],
    tree_points: Mapping[str, Point],
) -> list[str]:
    """Write the content of the champion's `points` into `files`, and return the conflicts.

    A point is replaced if the working tree has the content that some generation gave it.
    """
    conflicts = []
    edits = []
    for point in points:
        versions = [old[point.id].content for old in history if point.id in old]
        current = tree_points.get(point.id)
        if current and current.content in versions:
            if current.content != point.content:
                edits.append((current, point.content))
        elif versions[0] != point.content:
            if current:
                conflicts.append(f"{current.where}: edited in the working tree")
            else:
                conflicts.append(f"{point.where}: gone from the working tree")
    # Editing from the end of each file keeps the extents of the earlier points valid.
    for point, content in sorted(edits, key=lambda edit: edit[0].extent, reverse=True):
        files[point.path] = splice(files[point.path].decode(), point, content)
    return conflicts


def _merge_file(ours: bytes | None, versions: Sequence[bytes | None]) -> bytes | None:
    """Return the working tree's file with the last version's changes, or None on a conflict."""
    # The base is the latest version whose changes the file already has.
    base = next(
        version
        for version in reversed(versions)
        if merge_lines(ours, versions[0], version) == (ours or b"")
    )
    return merge_lines(ours, base, versions[-1])


def _only(snapshot: Snapshot, path: str) -> Snapshot:
    """Return a snapshot with just one file of `snapshot`, or with none if it lacks that file."""
    return Snapshot({path: snapshot.files[path]} if path in snapshot.files else {})


def _inside(inner: Point, outer: Point) -> bool:
    within = outer.extent[0] <= inner.extent[0] and inner.extent[1] <= outer.extent[1]
    return inner is not outer and inner.path == outer.path and within


def merge_lines(ours: bytes | None, base: bytes | None, theirs: bytes | None) -> bytes | None:
    """Merge three versions of a file, keeping our line ends. Return None on a conflict.

    A version that is None is a missing file, which counts as empty.
    """
    sides = [side or b"" for side in (ours, base, theirs)]
    has_mixed_ends = 0 < sides[0].count(b"\r\n") < sides[0].count(b"\n")
    mine, old, new = sides if has_mixed_ends else (side.replace(b"\r\n", b"\n") for side in sides)
    if new in (mine, old):
        return ours or b""
    merged = new
    if mine != old:
        if ours is None or theirs is None or not shutil.which("git"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            for name, data in {"mine": mine, "old": old, "new": new}.items():
                Path(folder, name).write_bytes(data)
            command = ["git", "merge-file", "--stdout", "mine", "old", "new"]
            done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if done.returncode:
            return None
        merged = done.stdout
    uses_crlf = not has_mixed_ends and b"\r\n" in (ours or theirs or b"")
    return merged.replace(b"\n", b"\r\n") if uses_crlf else merged
