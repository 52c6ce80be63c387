"""Moving a champion's change into a working tree that has changed in the meantime."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zicato.mutation.patches import splice, strayed, syntax_error
from zicato.mutation.point import Point
from zicato.mutation.surface import Surface
from zicato.source.diff import changed_paths
from zicato.source.snapshot import Snapshot


class Transplant(NamedTuple):
    tree: Snapshot
    """With every change that did not conflict."""
    conflicts: list[str]


def transplant(line: Sequence[Snapshot], tree: Snapshot, surface: Surface) -> Transplant:
    """`line` runs from the origin to the champion. `tree` may have taken any step of it before."""
    champion = line[-1]
    history, theirs = [surface.points(step) for step in line], surface.points(tree)
    moved = {
        name: point
        for name, point in history[-1].items()
        if point.kind != "file"
        and any(name in old and old[name].content != point.content for old in history)
    }
    paths = {path for step in line for path in changed_paths(step, champion)}
    by_point = {
        path
        for path in paths
        if not any(
            strayed(_only(step, path), _only(champion, path), moved, surface) for step in line
        )
    }

    files, conflicts, edits = dict(tree.files), [], []
    for name, point in moved.items():
        if point.path not in by_point or any(_inside(point, other) for other in moved.values()):
            continue
        known = [old[name].content for old in history if name in old]
        if name in theirs and theirs[name].content in known:
            if theirs[name].content != point.content:
                edits.append((theirs[name], point.content))
        elif known[0] != point.content:
            where = theirs[name].where if name in theirs else point.where
            conflicts.append(
                f"{where}: {'edited in' if name in theirs else 'gone from'} the working tree"
            )
    for point, content in sorted(edits, key=lambda edit: edit[0].extent, reverse=True):
        files[point.path] = splice(files[point.path].decode(), point, content)

    for path in sorted(paths - by_point):
        ours, versions = files.get(path), [step.files.get(path) for step in line]
        # The latest step whose change the file already has.
        taken = (v for v in reversed(versions) if _merge(ours, versions[0], v) == (ours or b""))
        if (merged := _merge(ours, next(taken), versions[-1])) is None:
            points = [
                p
                for p in history[-1].values()
                if p.path == path and (p.kind == "file" or p.id in moved)
            ]
            conflicts.append(
                f"{points[0].where if points else path}: "
                "the same lines were edited in the working tree"
            )
        elif merged or path in champion.files:
            files[path] = merged
        else:
            files.pop(path, None)
    for path in set(changed_paths(tree, Snapshot(files))) & files.keys() & tree.files.keys():
        if syntax_error(path, files[path]) and not syntax_error(path, tree.files[path]):
            conflicts.append(f"{path}: would not parse with both changes")
            files[path] = tree.files[path]
    return Transplant(Snapshot(files), conflicts)


def _only(snapshot: Snapshot, path: str) -> Snapshot:
    return Snapshot({path: snapshot.files[path]} if path in snapshot.files else {})


def _inside(inner: Point, outer: Point) -> bool:
    within = outer.extent[0] <= inner.extent[0] and inner.extent[1] <= outer.extent[1]
    return inner is not outer and inner.path == outer.path and within


def _merge(ours: bytes | None, base: bytes | None, theirs: bytes | None) -> bytes | None:
    """Line by line, with our line ends. A missing file is empty, and None is a conflict."""
    sides = [side or b"" for side in (ours, base, theirs)]
    mixed = 0 < sides[0].count(b"\r\n") < sides[0].count(b"\n")
    mine, old, new = sides if mixed else (side.replace(b"\r\n", b"\n") for side in sides)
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
    return (
        merged.replace(b"\n", b"\r\n")
        if not mixed and b"\r\n" in (ours or theirs or b"")
        else merged
    )
