"""The project on another machine: our source, over links to that machine's data and keys."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from filelock import FileLock

from zicato.contract.settings import PYPROJECT, Project, Settings
from zicato.hashing import digest
from zicato.mutation.git import whole_project
from zicato.mutation.snapshot import Snapshot, read_files, source_paths
from zicato.running import view

Parcel = dict[str, Any]


def pack(project: Project, top: Path, more: Collection[Path]) -> Parcel:
    """As plain data. `more` are other files that must travel, at or below `top`."""
    root, settings = project.root, project.settings
    contract = (root / name for name in (PYPROJECT, settings.board, settings.scoring))
    named = [path for path in (*contract, root / settings.brief, *more) if path.is_file()]
    inside = [os.path.relpath(path, root) for path in named if path.is_relative_to(root)]
    return {
        "settings": settings.model_dump(),
        "place": str(root.relative_to(top)),
        "depth": len(view.place_in_repository(root).parts),
        "files": {**whole_project(project).files, **read_files(project, inside)},
        "above": {
            str(path.relative_to(top)): path.read_bytes()
            for path in named
            if path.is_relative_to(top) and not path.is_relative_to(root)
        },
    }


class Mirror:
    """Shared by the workers that one invocation has in one folder. The last to leave removes it."""

    def __init__(self, folder: Path, tenancy: int) -> None:
        self.folder, self.top, self.tenancy = folder, folder / "project", tenancy

    @classmethod
    def enter(cls, invocation: str, home: Path) -> Mirror:
        folder = Path(tempfile.gettempdir(), f"zicato-{digest([invocation, str(home)])[:16]}")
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
            view.build_view(theirs, Snapshot(parcel["files"]), stale, root)
            Snapshot(parcel["above"]).write(draft)
            view.link_surroundings(home, root, min(depth, len(home.parents)))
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
