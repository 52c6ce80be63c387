"""Read the project once when a job begins, so that later edits reach neither side of a duel."""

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
from zicato.running.checkouts.sibling_directories import reachable_siblings
from zicato.source.git import list_files, repository_top, run_git
from zicato.source.ignore import IgnoreList
from zicato.source.snapshot import is_source, may_hold_keys, source_paths

MOST_FILES = 10_000
MOST_BYTES = 64 * 2**20
"""These two limit the time and memory that a copy takes.

Source is copied first, and then the smallest files. The rest is linked, and must not change.
"""

MAY_BE_LOGS = (".txt", ".json")
"""Files with these endings count as source only if git tracks them."""

Signature = tuple[int, int, int]
"""A file's inode, size and modification time."""
Listing = Mapping[str, str | None]
"""The names in a directory, each with its target if it is a symbolic link."""


@dataclass(frozen=True)
class FrozenProject:
    """Holds a copy of the project in memory.

    Paths are relative to the project's directory, so those of its siblings begin with `../`.
    """

    files: Mapping[str, bytes]
    """The source and the tracked data, except the mutable source, which is in each snapshot."""
    executable: frozenset[str]
    mutable: frozenset[str]
    hidden: frozenset[str]
    """The paths that hold the right answers: the board, marked tests and the workspace."""
    ignored: frozenset[str]
    """The files that `ignore` lists. The project's own tests see them, and runs do not."""
    untracked: frozenset[str]
    """Those of `files` that git does not know and that are not code. They may be logs."""
    siblings: frozenset[str]
    """The other parts of the repository that the project may use."""
    listings: Mapping[str, Listing]
    """The contents of each directory above one of `files`, by its path from the repository top."""
    signatures: Mapping[str, Signature]
    time_ns: int
    """When the project was frozen."""
    linked: tuple[str, ...]
    """The files that are too large to copy, or that may hold keys."""

    def first_changed(self, root: Path, paths: Iterable[str]) -> str | None:
        """Return the first of these files that is no longer as it was frozen."""
        for path in paths:
            if path in self.signatures and _signature(_stat(root, path)) != self.signatures[path]:
                return path
        return None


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
    """Return what a directory holds, or nothing if it does not exist."""
    if not os.path.isdir(folder):
        return {}
    with os.scandir(folder) as items:
        return {item.name: os.readlink(item) if item.is_symlink() else None for item in items}


def from_top(subdirectory: str, path: str) -> str:
    """Convert a path that is relative to the project into one relative to the repository's top.

    `subdirectory` is the path of the project itself, from the top.
    """
    if path.startswith("../"):
        return posixpath.normpath(f"{subdirectory}/{path}")
    return path if subdirectory == "." else f"{subdirectory}/{path}"


def folders_above(paths: Iterable[str]) -> set[str]:
    """Return every directory that contains one of `paths`. The top is the empty string."""
    folders = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def freeze(project: Project, mutable: frozenset[str]) -> FrozenProject:
    """Read the project and the siblings that it may use, except the `mutable` source."""
    root = project.root
    settings = project.settings
    top = repository_top(root)
    subdirectory = os.path.relpath(root, top)
    tracked = set(list_files(root, "--recurse-submodules"))
    source = {*source_paths(project, ["."]), PYPROJECT, settings.brief, settings.scoring}
    if tracked:
        source -= {path for path in source - tracked if path.endswith(MAY_BE_LOGS)}
        tracked -= _placeholders(root, tracked)
    hidden = _paths_with_answers(project)
    hidden_folders = tuple(f"{name}/" for name in hidden)
    paths = {path for path in source | tracked if not path.startswith(hidden_folders)} - mutable

    def files_of(sibling: str) -> list[str]:
        return list_files(root, "--recurse-submodules", "--", f":(literal){sibling}")

    env_files = _env_files(root, levels=len(Path(subdirectory).parts))
    ignore = IgnoreList(project)

    def texts(names: Iterable[str]) -> Iterable[bytes]:
        return _read_source(root, (name for name in names if name not in ignore))

    siblings = reachable_siblings(
        root, texts(paths | mutable | env_files), lambda sibling: texts(files_of(sibling))
    )
    ignored = {path for path in ignore.files(siblings) if not path.startswith(hidden_folders)}
    tracked.update(path for sibling in siblings for path in files_of(sibling))
    paths |= {path for path in tracked if path.startswith("../")} | env_files

    stats = {
        path: found
        for path in paths
        if (found := _stat(root, path)) and stat.S_ISREG(found.st_mode)
    }
    files = _read_within_limits(root, stats, source)
    reached = [from_top(subdirectory, path) for path in (*files, *mutable, *hidden, PYPROJECT)]
    return FrozenProject(
        files=files,
        executable=frozenset(path for path in files if stats[path].st_mode & stat.S_IXUSR),
        mutable=mutable,
        hidden=hidden,
        ignored=frozenset(ignored),
        untracked=frozenset(path for path in files.keys() - tracked if not path.endswith(".py")),
        siblings=frozenset(siblings),
        listings={folder: list_folder(top / folder) for folder in folders_above(reached)},
        signatures={path: _signature(found) for path, found in stats.items()},
        time_ns=time.clock_gettime_ns(time.CLOCK_REALTIME),
        linked=tuple(sorted(stats.keys() - files.keys() - ignored)),
    )


def _env_files(root: Path, *, levels: int) -> set[str]:
    """Return the `.env` files in the project's directory, and up to `levels` directories above."""
    return {
        "../" * level + name
        for level, folder in enumerate([root, *root.parents[:levels]])
        for name in filter(_is_env_file, os.listdir(folder))
    }


def _read_source(root: Path, paths: Iterable[str]) -> Iterable[bytes]:
    """Yield the texts that could name a sibling: source, `.env` files and the targets of links."""
    for path in paths:
        found = _stat(root, path)
        if found and stat.S_ISLNK(found.st_mode):
            yield os.fsencode(os.readlink(root / path))
        elif found and (is_source(path, found.st_size) or _is_env_file(path)):
            yield read_file(f"{root}/{path}")


def _placeholders(root: Path, tracked: Collection[str]) -> set[str]:
    """Return the files that exist only to keep a directory whose contents git ignores.

    They are not copied, so that the directory stays a link and runs can write to it.
    """
    by_folder = {
        path.rpartition("/")[0]: path
        for path in tracked
        if path.endswith(("/.gitkeep", "/.gitignore"))
    }
    if not by_folder:
        return set()
    probes = b"".join(os.fsencode(f"{folder}/any") + b"\0" for folder in by_folder)
    with contextlib.suppress(ConfigError):  # git also fails when it ignores none of them
        ignored = run_git(root, "check-ignore", "-z", "--stdin", stdin=probes)
        return {by_folder[probe.removesuffix("/any")] for probe in ignored.split("\0")[:-1]}
    return set()


def _read_within_limits(
    root: Path, stats: Mapping[str, os.stat_result], source: Collection[str]
) -> dict[str, bytes]:
    """Read as many files as `MOST_FILES` and `MOST_BYTES` allow, but none that may hold keys."""
    files: dict[str, bytes] = {}
    bytes_left = MOST_BYTES
    for path in sorted(stats, key=lambda path: (path not in source, stats[path].st_size, path)):
        is_secret = not path.endswith(".py") and may_hold_keys(path)
        if len(files) < MOST_FILES and stats[path].st_size <= bytes_left and not is_secret:
            files[path] = read_file(f"{root}/{path}")
            bytes_left -= stats[path].st_size
    return files


def _paths_with_answers(project: Project) -> frozenset[str]:
    """Return the paths that a run must not read: the board, marked tests and the workspace."""
    root = project.root
    settings = project.settings
    specs = (settings.entrypoint, settings.harness_setup, settings.harness_call_llm)
    modules = [split_spec(spec)[0] for spec in specs if spec and is_spec(spec)]
    # A test file that also defines the harness cannot be hidden from it.
    needed = tuple(f"/{module.replace('.', '/')}.py" for module in modules)
    tests = {test.path for test in project.tests if not f"/{test.path}".endswith(needed)}
    stores = (project.board, project.workspace, root / ".zicato")
    names = {os.path.relpath(path, root) for path in stores}
    names |= {os.path.relpath(path.resolve(), root.resolve()) for path in stores}
    subdirectory = os.path.relpath(root, repository_top(root))
    in_repository = {name for name in names if not from_top(subdirectory, name).startswith("../")}
    return frozenset(tests | in_repository)


def _is_env_file(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".env")


def _stat(root: Path, path: str) -> os.stat_result | None:
    try:
        return os.lstat(f"{root}/{path}")
    except OSError:
        return None


def _signature(found: os.stat_result | None) -> Signature:
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else (0, 0, 0)
