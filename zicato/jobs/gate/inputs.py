"""Hashes all that a verdict of the gate depends on, which is never a commit or an absolute path."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from zicato._util.hashing import digest
from zicato.contract.identity import canonical_entry, canonical_scoring
from zicato.contract.loading import Contract
from zicato.engine.runner import Runner
from zicato.jobs.gate.sides import Sides
from zicato.jobs.packages import installed_packages
from zicato.jobs.used_files import paths_used
from zicato.running.server_pool import ServerPool
from zicato.source.git import repository_top, visible_files
from zicato.source.ignore import IgnoreList

logger = logging.getLogger(__name__)

_NO_EFFECT = {"concurrency", "workspace"}
"""The settings that a flag may change without changing the verdict."""
_CHANGED_DURING_THE_RUNS = "changed during the runs"
"""Stands for a file's hash, and equals no hash, so that the verdict is never repeated."""


def verdict_key(
    runner: Runner,
    contract: Contract,
    sides: Sides,
    *,
    options: object,
    base_python: str | None,
    outputs: Collection[Path],
) -> str:
    """Return a hash of the inputs that are known before any run.

    `options` is JSON data. `outputs` are the files and directories that the gate itself writes.
    """
    project = runner.pool.project
    top = repository_top(project.root)
    parts = {
        "head": _head_files(runner.pool, sides, outputs),
        "base": sides.base.digest,  # it says how the base differs from the head
        "board": [canonical_entry(entry) for entry in contract.board.entries],
        "board_meta": contract.board.meta.model_dump(mode="json"),
        "scoring": canonical_scoring(contract.scoring),
        "selection": sorted(runner.entries),
        "settings": project.settings.model_dump(mode="json", exclude=_NO_EFFECT),
        "options": options,
        "packages": installed_packages(top),
        "base_packages": base_python and installed_packages(top, python=base_python),
    }
    hashes = {name: digest(part) for name, part in parts.items()}
    logger.debug("the verdict's key is made of %s", {name: h[:8] for name, h in hashes.items()})
    return digest(hashes)


def files_used(pool: ServerPool, sides: Sides, grader_files: Iterable[str]) -> dict[str, str]:
    """Return a hash of each file that runs, graders or fixtures used or looked for.

    The key lacks those that git ignores, those that `ignore` lists, and those that did not exist.
    """
    project = pool.project
    hashes = hash_files(project.root, paths_used(pool, [sides.base, sides.head], grader_files))
    for path in hashes:
        file = project.root / path
        if file.is_file() and file.stat().st_mtime_ns > pool.frozen.time_ns:
            hashes[path] = _CHANGED_DURING_THE_RUNS
    return hashes


def hash_files(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Return the hash of each file, or the empty string for one that cannot be read."""
    return {path: _hash_file(root / path) for path in paths}


def _hash_file(path: Path) -> str:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _head_files(pool: ServerPool, sides: Sides, outputs: Collection[Path]) -> dict[str, object]:
    """Return the hash, the permission to execute and the link target of each file of the head."""
    project = pool.project
    root = project.root
    frozen = pool.frozen
    ignore = IgnoreList(project)
    written = (*outputs, project.workspace, root / ".zicato")
    left_out = tuple(f"{os.path.relpath(path.resolve(), root.resolve())}/" for path in written)
    copies = {**frozen.files, **sides.head.files}
    paths = {*copies, *frozen.linked, *visible_files(root, [".", *frozen.siblings])}
    found: dict[str, object] = {}
    for path in {path for path in paths if path not in ignore}.union(sides.changed):
        file = root / path
        if f"{path}/".startswith(left_out) or not (path in copies or os.path.lexists(file)):
            continue
        # The runs see the copies, even if the working tree has been edited since.
        content = hashlib.sha256(copies[path]).hexdigest() if path in copies else _hash_file(file)
        target = os.readlink(file) if file.is_symlink() else ""
        if target.startswith(f"{repository_top(root)}/"):
            target = os.path.relpath(target, file.parent)
        found[path] = [content, os.access(file, os.X_OK), target]
    return found
