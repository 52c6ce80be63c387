"""Recreate the project on another machine: the controller's source, with local data and keys."""

from __future__ import annotations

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
from zicato.running.checkouts import shared_lock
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

ProjectPayload = dict[str, Any]
"""The project as plain data, which execnet can send to another machine."""


def pack(project: Project, top: Path, extra_files: Collection[Path]) -> ProjectPayload:
    """Return the project's source and contract, and a hash of each tracked data file.

    `extra_files` are other files to send, at or below `top`. In the result, `subdirectory` is the
    project's path from `top`, `depth` is how deep it lies in its repository, and `above` has the
    files that are outside it.
    """
    root = project.root
    settings = project.settings
    contract = (root / name for name in (PYPROJECT, settings.board, settings.scoring))
    named = [path for path in (*contract, root / settings.brief, *extra_files) if path.is_file()]
    inside = [os.path.relpath(path, root) for path in named if path.is_relative_to(root)]
    files = read_files(project, {*source_paths(project, ["."]), *mutable_source(project), *inside})
    tracked = _tracked_files(root)
    return {
        "settings": settings.model_dump(),
        "subdirectory": str(root.relative_to(top)),
        "depth": len(root.relative_to(repository_top(root)).parts),
        "files": files,
        "in_git": bool(tracked),
        "tracked": {path: _hash(root / path) for path in tracked if path not in files},
        "above": {
            str(path.relative_to(top)): path.read_bytes()
            for path in named
            if path.is_relative_to(top) and not path.is_relative_to(root)
        },
    }


def missing_data(payload: ProjectPayload, home: Path) -> list[str]:
    """Return the tracked data files that `home` lacks, or has in another version."""
    return [
        path
        for path, wanted in payload["tracked"].items()
        if not (home / path).is_file() or _hash(home / path) != wanted
    ]


def pack_data(project: Project, paths: Collection[str]) -> dict[str, bytes]:
    """Return the contents of the files that a machine lacks. Raises `ConfigError` if too large."""
    if sum((project.root / path).stat().st_size for path in paths) > MAX_SNAPSHOT_BYTES:
        raise ConfigError(
            f"a machine given with --tx lacks {name_some(sorted(paths))}, or has other versions. "
            f"They exceed the {MAX_SNAPSHOT_BYTES // 2**20} MB that zicato can send. "
            "Copy them to that machine."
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
    """Move a project's directory to `target`, along with its siblings up to `levels` above it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    project.rename(target)
    for old, new in zip(project.parents[:levels], target.parents[:levels], strict=True):
        for item in old.iterdir():
            if not project.is_relative_to(item) and not os.path.lexists(new / item.name):
                item.rename(new / item.name)


class RemoteCheckout:
    """Holds the copy of the project on another machine.

    The workers that one invocation has in one directory share it, and the last to leave removes it.
    """

    def __init__(self, folder: Path, lock_descriptor: int) -> None:
        self.folder = folder
        self.top = folder / "project"
        self.lock_descriptor = lock_descriptor
        """The descriptor of this worker's shared lock on `folder`."""

    @classmethod
    def enter(cls, invocation: str, home: Path) -> RemoteCheckout:
        """Join this invocation's checkout for the directory `home`, or start a new one."""
        folder = Path(socket_parent(), f"zicato-{digest([invocation, str(home)])[:16]}")
        folder.mkdir(mode=0o700, exist_ok=True)
        return cls(folder.resolve(), shared_lock.hold(folder))

    def unpack(self, payload: ProjectPayload, home: Path) -> None:
        """Write the project, unless another worker has. `home`, the local copy, is only read."""
        with FileLock(self.folder / "project.lock"):
            if self.top.exists():
                return
            draft = self.folder / "draft"
            root = draft / payload["subdirectory"]
            shutil.rmtree(draft, ignore_errors=True)
            self._lay_out_project(payload, home, root)
            for path in payload["above"]:
                (draft / path).unlink(missing_ok=True)  # it may be a link to this machine's own
            Snapshot(payload["above"]).write(draft)
            top = [root, *root.parents][payload["depth"]]
            (top / ".git").mkdir()  # `repository_top` looks for this
            draft.rename(self.top)

    def leave(self) -> None:
        """Forget the modules that came from the checkout, and remove it if no worker is left."""
        # A socket gateway's process lives on, and its next invocation must not find these modules.
        for name, module in sys.modules.copy().items():
            if module and str(vars(module).get("__file__")).startswith(str(self.top)):
                del sys.modules[name]
        shared_lock.release(self.lock_descriptor, remove_if_last=self.folder)

    def _lay_out_project(self, payload: ProjectPayload, home: Path, root: Path) -> None:
        """Write the controller's files to `root`, with links to everything else around `home`."""
        local = Project(home, Settings.model_validate(payload["settings"]))
        stale = [path for path in source_paths(local, ["."]) if path.endswith(".py")]
        if payload["in_git"]:  # a file that the controller has deleted must be absent here too
            stale += [path for path in _tracked_files(home) if path not in payload["tracked"]]
        levels = min(payload["depth"], len(home.parents))
        original = [home, *home.parents][levels]
        subdirectory = os.path.relpath(home, original)
        # This machine's directories may have other names than the controller's. They are laid out
        # under their own names, and then moved.
        copy = self.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        files = {from_top(subdirectory, path): data for path, data in payload["files"].items()}
        lay_out(
            copy,
            original,
            files=files,
            executable={path for path in files if os.access(original / path, os.X_OK)},
            links={},
            missing={from_top(subdirectory, path) for path in (*stale, local.settings.workspace)},
            listings={},
        )
        _move(copy / subdirectory, root, levels)
