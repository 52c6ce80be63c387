"""The project on another machine: our source, over links to that machine's data and keys."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from filelock import FileLock

from zicato._util.hashing import digest
from zicato._util.text import name_some
from zicato.contract.settings import PYPROJECT, Project, Settings
from zicato.errors import ConfigError
from zicato.isolation.client import socket_parent
from zicato.running.checkouts.frozen import from_top
from zicato.running.checkouts.layout import lay_out
from zicato.source.git import list_files, repository_top
from zicato.source.snapshot import (
    MAX_SNAPSHOT_BYTES,
    Snapshot,
    may_hold_keys,
    mutable_source,
    read_files,
    source_paths,
)

Parcel = dict[str, Any]


def pack(project: Project, top: Path, more: Collection[Path]) -> Parcel:
    """As plain data. `more` are other files that must travel, at or below `top`."""
    root, settings = project.root, project.settings
    contract = (root / name for name in (PYPROJECT, settings.board, settings.scoring))
    named = [path for path in (*contract, root / settings.brief, *more) if path.is_file()]
    inside = [os.path.relpath(path, root) for path in named if path.is_relative_to(root)]
    files = read_files(project, {*source_paths(project, ["."]), *mutable_source(project), *inside})
    return {
        "settings": settings.model_dump(),
        "place": str(root.relative_to(top)),
        "depth": len(root.relative_to(repository_top(root)).parts),
        "files": files,
        "in_git": bool(tracked := _tracked_files(root)),
        "tracked": {path: _hash(root / path) for path in tracked if path not in files},
        "above": {
            str(path.relative_to(top)): path.read_bytes()
            for path in named
            if path.is_relative_to(top) and not path.is_relative_to(root)
        },
    }


def lacking(parcel: Parcel, home: Path) -> list[str]:
    """The tracked data that this machine does not have as the controller does."""
    return [
        path
        for path, wanted in parcel["tracked"].items()
        if not (home / path).is_file() or _hash(home / path) != wanted
    ]


def pack_data(project: Project, paths: Collection[str]) -> dict[str, bytes]:
    if sum((project.root / path).stat().st_size for path in paths) > MAX_SNAPSHOT_BYTES:
        raise ConfigError(
            f"a host of --tx lacks, or has other versions of, {name_some(sorted(paths))}. "
            f"That is over the {MAX_SNAPSHOT_BYTES // 2**20} MB that can be sent. Copy them there."
        )
    return {path: (project.root / path).read_bytes() for path in paths}


def _tracked_files(root: Path) -> list[str]:
    return [
        path for path in list_files(root) if (root / path).is_file() and not may_hold_keys(path)
    ]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move(project: Path, target: Path, levels: int) -> None:
    """Move a project's folder, and what stands beside it on so many levels above."""
    target.parent.mkdir(parents=True, exist_ok=True)
    project.rename(target)
    for old, new in zip(project.parents[:levels], target.parents[:levels], strict=True):
        for item in old.iterdir():
            if not project.is_relative_to(item) and not os.path.lexists(new / item.name):
                item.rename(new / item.name)


class RemoteCheckout:
    """Shared by the workers that one invocation has in one folder. The last to leave removes it."""

    def __init__(self, folder: Path, tenancy: int) -> None:
        self.folder, self.top, self.tenancy = folder, folder / "project", tenancy

    @classmethod
    def enter(cls, invocation: str, home: Path) -> RemoteCheckout:
        folder = Path(socket_parent(), f"zicato-{digest([invocation, str(home)])[:16]}")
        folder.mkdir(mode=0o700, exist_ok=True)
        fcntl.flock(tenancy := os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
        return cls(folder.resolve(), tenancy)

    def unpack(self, parcel: Parcel, home: Path) -> None:
        """`home` is this machine's copy of the project, which is only read."""
        with FileLock(self.folder / "project.lock"):
            if self.top.exists():
                return
            theirs = Project(home, Settings.model_validate(parcel["settings"]))
            draft, depth = self.folder / "draft", parcel["depth"]
            root = draft / parcel["place"]
            shutil.rmtree(draft, ignore_errors=True)
            stale = [path for path in source_paths(theirs, ["."]) if path.endswith(".py")]
            if parcel["in_git"]:  # what was deleted there must not live on here
                stale += [path for path in _tracked_files(home) if path not in parcel["tracked"]]
            levels = min(depth, len(home.parents))
            original = [home, *home.parents][levels]
            place = os.path.relpath(home, original)
            # The host's folders may have other names, so they are laid out under their own.
            copy = self.folder / "copy"
            shutil.rmtree(copy, ignore_errors=True)
            files = {from_top(place, path): data for path, data in parcel["files"].items()}
            executable = {path for path in files if os.access(original / path, os.X_OK)}
            missing = {from_top(place, path) for path in (*stale, theirs.settings.workspace)}
            lay_out(copy, original, files, executable, {}, missing, {})
            _move(copy / place, root, levels)
            for path in parcel["above"]:
                (draft / path).unlink(missing_ok=True)  # it may be a link to the host's own
            Snapshot(parcel["above"]).write(draft)
            [root, *root.parents][depth].joinpath(".git").mkdir()  # marks the repository's top
            draft.rename(self.top)

    def leave(self) -> None:
        # A socket gateway's process lives on, and must not serve these to its next invocation.
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__") if module else "").startswith(str(self.top)):
                del sys.modules[name]
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(self.tenancy, fcntl.LOCK_UN)
            fcntl.flock(self.tenancy, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self.tenancy)
