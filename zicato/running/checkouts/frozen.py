"""The project as it was when a job began, so that later edits reach neither side of a duel."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from zicato._util.bulk_io import read_file
from zicato._util.importing import is_spec, split_spec
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.running.checkouts.shared_values import load, store
from zicato.running.checkouts.siblings import reachable_siblings
from zicato.source.git import list_files, repository_top, run_git
from zicato.source.snapshot import is_source, may_hold_keys, source_paths

MOST_FILES = 10_000
MOST_BYTES = 64 * 2**20
"""What is copied: source first, then the smallest. The rest is linked, and must not change."""

_MAY_BE_LOGS = (".txt", ".json")
"""Source, unless git does not track them."""

Signature = tuple[int, int, int]
Listing = Mapping[str, str | None]
"""The names in a folder, each with its target if it is a symbolic link."""


@dataclass(frozen=True)
class FrozenProject:
    """Paths are relative to the project. Those of its siblings begin with `../`."""

    files: Mapping[str, bytes]
    """The source and the tracked data, less the mutable source, which a generation brings."""
    executable: frozenset[str]
    mutable: frozenset[str]
    hidden: frozenset[str]
    """What holds the right answers: the board, marked tests and the workspace."""
    untracked: frozenset[str]
    """Those of `files` that git does not know and that are not code. They may be logs."""
    siblings: frozenset[str]
    listings: Mapping[str, Listing]
    """Of each folder that leads to one of `files`, by its path from the repository's top."""
    signatures: Mapping[str, Signature]
    time_ns: int
    linked: tuple[str, ...]
    """The files that are too large to copy, or that may hold keys."""

    def first_changed(self, root: Path, paths: Iterable[str]) -> str | None:
        """Return the first of these files that is no longer as it was frozen."""
        known = (path for path in paths if path in self.signatures)
        return next((p for p in known if _signature(_stat(root, p)) != self.signatures[p]), None)


def load_or_freeze(project: Project, mutable: Collection[str], folder: Path) -> FrozenProject:
    """Freeze the project, unless another process that shares `folder` already has."""
    path = folder / "frozen.pickle"
    with FileLock(folder / "frozen.lock"):
        if path.exists():
            frozen: FrozenProject = load(path)
        else:
            frozen = freeze(project, frozenset(mutable))
            store(path, frozen)
    return frozen


def list_folder(folder: str | Path) -> Listing:
    if not os.path.isdir(folder):
        return {}
    with os.scandir(folder) as items:
        return {item.name: os.readlink(item) if item.is_symlink() else None for item in items}


def from_top(place: str, path: str) -> str:
    """Return a project's path as seen from the repository's top. `place` is the project's own."""
    if path.startswith("../"):
        return posixpath.normpath(f"{place}/{path}")
    return path if place == "." else f"{place}/{path}"


def folders_above(paths: Iterable[str]) -> set[str]:
    """Return every folder that leads to one of `paths`. The top is the empty string."""
    folders = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def freeze(project: Project, mutable: frozenset[str]) -> FrozenProject:
    root, settings = project.root, project.settings
    top = repository_top(root)
    place = os.path.relpath(root, top)
    tracked = set(list_files(root, "--recurse-submodules"))
    source = {*source_paths(project, ["."]), PYPROJECT, settings.brief, settings.scoring}
    if tracked:
        source -= {path for path in source - tracked if path.endswith(_MAY_BE_LOGS)}
        tracked -= _placeholders(root, tracked)
    hidden = _answers(project)
    workspaces = tuple(f"{name}/" for name in hidden)
    paths = {p for p in source | tracked if not p.startswith(workspaces)} - mutable

    def files_of(sibling: str) -> list[str]:
        return list_files(root, "--recurse-submodules", "--", f":(literal){sibling}")

    def read_source(names: Iterable[str]) -> Iterable[bytes]:
        for path in names:
            if (found := _stat(root, path)) and stat.S_ISLNK(found.st_mode):
                yield os.fsencode(os.readlink(root / path))
            elif found and (is_source(path, found.st_size) or _is_env_file(path)):
                yield read_file(f"{root}/{path}")

    env_files = {
        "../" * level + name
        for level, folder in enumerate([root, *root.parents][: len(Path(place).parts) + 1])
        for name in filter(_is_env_file, os.listdir(folder))
    }
    siblings = reachable_siblings(
        root,
        read_source(paths | mutable | env_files),
        lambda sibling: read_source(files_of(sibling)),
    )
    tracked.update(path for sibling in siblings for path in files_of(sibling))
    paths |= {path for path in tracked if path.startswith("../")} | env_files

    stats = {
        path: found
        for path in paths
        if (found := _stat(root, path)) and stat.S_ISREG(found.st_mode)
    }
    files = _read_within_limits(root, stats, source)
    reached = [from_top(place, path) for path in (*files, *mutable, *hidden, PYPROJECT)]
    return FrozenProject(
        files=files,
        executable=frozenset(path for path in files if stats[path].st_mode & stat.S_IXUSR),
        mutable=mutable,
        hidden=hidden,
        untracked=frozenset(path for path in files.keys() - tracked if not path.endswith(".py")),
        siblings=frozenset(siblings),
        listings={folder: list_folder(top / folder) for folder in folders_above(reached)},
        signatures={path: _signature(found) for path, found in stats.items()},
        time_ns=time.clock_gettime_ns(time.CLOCK_REALTIME),
        linked=tuple(sorted(stats.keys() - files.keys())),
    )


def _placeholders(root: Path, tracked: Collection[str]) -> set[str]:
    """Return the files that only keep a folder in which git ignores all else. It stays a link."""
    kept = {p.rpartition("/")[0]: p for p in tracked if p.endswith(("/.gitkeep", "/.gitignore"))}
    probes = b"".join(os.fsencode(f"{folder}/any") + b"\0" for folder in kept)
    with contextlib.suppress(ConfigError):  # which is also how git says that it ignores none
        ignored = run_git(root, "check-ignore", "-z", "--stdin", stdin=probes) if kept else ""
        return {kept[probe.removesuffix("/any")] for probe in ignored.split("\0")[:-1]}
    return set()


def _read_within_limits(
    root: Path, stats: Mapping[str, os.stat_result], source: Collection[str]
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = MOST_BYTES
    for path in sorted(stats, key=lambda path: (path not in source, stats[path].st_size, path)):
        is_secret = not path.endswith(".py") and may_hold_keys(path)
        if len(files) < MOST_FILES and stats[path].st_size <= room and not is_secret:
            files[path] = read_file(f"{root}/{path}")
            room -= stats[path].st_size
    return files


def _answers(project: Project) -> frozenset[str]:
    root, settings = project.root, project.settings
    specs = (settings.entrypoint, settings.harness_setup, settings.harness_call_llm)
    needed = [f"/{split_spec(s)[0].replace('.', '/')}.py" for s in specs if s and is_spec(s)]
    tests = {test.path for test in project.tests if not f"/{test.path}".endswith(tuple(needed))}
    stores = (project.board, project.workspace, root / ".zicato")
    names = {os.path.relpath(path, root) for path in stores}
    names |= {os.path.relpath(path.resolve(), root.resolve()) for path in stores}
    place = os.path.relpath(root, repository_top(root))
    return frozenset(
        tests | {name for name in names if not from_top(place, name).startswith("../")}
    )


def _is_env_file(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".env")


def _stat(root: Path, path: str) -> os.stat_result | None:
    try:
        return os.lstat(f"{root}/{path}")
    except OSError:
        return None


def _signature(found: os.stat_result | None) -> Signature:
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else (0, 0, 0)
