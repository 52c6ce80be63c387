"""Takes snapshots of a generation's source, and decides which files count as source."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from zicato._util.bulk_io import read_file
from zicato._util.hashing import digest
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.source.git import list_files, require_readable

MAX_SOURCE_BYTES = 2**20
"""A larger file counts as data, unless it is Python or the settings name it."""
MAX_SNAPSHOT_BYTES = 64 * 2**20
"""The size of the largest snapshot. Each is held in memory and stored with its generation."""

MARKER = re.compile(rb"""\bmark\.zicato\b|add_marker\(\s*["']zicato["']""")
"""Matches the ways in which a test can be given the `zicato` marker."""
_SOURCE_NAME = re.compile(
    r".+\.(pyi?|md|markdown|txt|rst|prompt|ya?ml|toml|json|j2|jinja2?|tmpl|html|xml|sql|sh|[cm]?js|ts)",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(r"secret|credential|service.account", re.IGNORECASE)
_NOT_SOURCE_FOLDER = re.compile(r"\..*|__pycache__|node_modules|.*\.egg-info")


@dataclass(frozen=True)
class Snapshot:
    """Holds the content of the mutable source files. It never changes."""

    files: Mapping[str, bytes]
    """The content by path from the project, with forward slashes.

    A commit's may begin with `../`.
    """
    absent: tuple[str, ...] = ()
    """For a git commit: the files of the working tree that it lacks."""
    links: Mapping[str, str] = field(default_factory=dict)
    """For a git commit: where its symbolic links point."""

    @cached_property
    def digest(self) -> str:
        """Return a hash of the paths and their content."""
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in self.files.items()}
        return digest([hashes, self.absent, self.links] if self.absent or self.links else hashes)

    def without(self, paths: Collection[str]) -> Snapshot:
        """Return a snapshot that says nothing about these paths."""
        return Snapshot(
            {path: data for path, data in self.files.items() if path not in paths},
            tuple(path for path in self.absent if path not in paths),
            {path: link for path, link in self.links.items() if path not in paths},
        )

    def write(self, folder: Path) -> None:
        """Write the files under `folder`."""
        for path, data in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)

    @classmethod
    def read(cls, folder: Path) -> Snapshot:
        """Read back what `write` wrote, ignoring the files that Python and macOS add."""
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
        return cls(
            {
                path.relative_to(folder).as_posix(): path.read_bytes()
                for path in paths
                if "__pycache__" not in path.relative_to(folder).parts and path.name != ".DS_Store"
            }
        )


def take_snapshot(project: Project) -> Snapshot:
    """Return the working tree's mutable source. Raise `ConfigError` if a named path is missing."""
    require_readable(project.root)  # git must say which files it ignores: they may hold keys.
    settings = project.settings
    problems = [
        f'{project.where("mutable_trees")}: "{tree}" does not exist. '
        f"Paths are relative to {PYPROJECT}."
        for tree in settings.mutable_trees
        if not (project.root / tree).exists()
    ] + [
        f'{project.where("mutable_files")}: "{pattern}" matches no file.'
        for pattern in settings.mutable_files
        if not matching_files(project.root, pattern)
    ]
    if problems:
        raise ConfigError(*problems)
    return Snapshot(read_files(project, mutable_source(project)))


def read_files(project: Project, paths: Collection[str]) -> dict[str, bytes]:
    """Return the content of these files, or raise `ConfigError` if they exceed the size limit."""
    if sum((project.root / path).stat().st_size for path in paths) > MAX_SNAPSHOT_BYTES:
        raise ConfigError(
            f"{project.root}: more than the limit of {MAX_SNAPSHOT_BYTES // 2**20} MB of source. "
            "Name smaller mutable_trees, or have git ignore what is not source."
        )
    return {path: (project.root / path).read_bytes() for path in sorted(paths)}


def mutable_source(project: Project) -> list[str]:
    """Return the paths of the files that a generation holds."""
    settings = project.settings
    return source_paths(project, settings.mutable_trees, patterns=settings.mutable_files)


def files_with_marker(project: Project) -> list[str]:
    """Return the Python files that may hold marked tests.

    If there is none, pytest need not look.
    """
    code = (path for path in source_paths(project, ["."]) if path.endswith(".py"))
    return [path for path in code if _has_marker(f"{project.root}/{path}")]


def _has_marker(path: str) -> bool:
    return b"zicato" in (data := read_file(path)) and MARKER.search(data) is not None


def source_paths(
    project: Project, trees: Sequence[str], *, patterns: Sequence[str] = ()
) -> list[str]:
    """Return the source files in `trees` and the files that match `patterns`.

    Contract files, the workspace, `.env` files and whatever git ignores are always left out.
    """
    root = project.root
    settings = project.settings
    contract = (PYPROJECT, settings.board, settings.brief, settings.scoring, settings.workspace)
    excluded = git_ignored(root) | {os.path.relpath(root / name, root) for name in contract}

    def is_allowed(path: str) -> bool:
        return excluded.isdisjoint(map(str, (path, *PurePosixPath(path).parents)))

    named = {tree for tree in trees if (root / tree).is_file()}
    for pattern in patterns:
        named.update(matching_files(root, pattern))
    found = {p for p in named if is_allowed(p) and not PurePosixPath(p).name.startswith(".env")}
    for tree in filter(is_allowed, trees):
        found.update(_walk(str(root), "" if tree == "." else f"{tree}/", excluded))
    return sorted(found)


def matching_files(root: Path, pattern: str) -> list[str]:
    """Return the files under `root` that match a glob pattern."""
    # Before Python 3.13, a pattern that ends in ** finds only folders.
    found = root.glob(f"{pattern}/*" if pattern.rpartition("/")[2] == "**" else pattern)
    return [path.relative_to(root).as_posix() for path in found if path.is_file()]


def in_scope(path: str, trees: Sequence[str], patterns: Sequence[str]) -> bool:
    """Return whether `path` is inside one of the trees or matches one of the patterns."""
    in_a_tree = any(PurePosixPath(path).is_relative_to(tree) for tree in trees)
    return in_a_tree or matches(path, patterns)


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Return whether `matching_files` would find `path` with one of the patterns."""

    def match(parts: Sequence[str], globs: Sequence[str]) -> bool:
        if not parts or not globs:
            return not parts and not globs
        if globs[0] == "**":
            return len(globs) == 1 or match(parts, globs[1:]) or match(parts[1:], globs)
        return fnmatch.fnmatchcase(parts[0], globs[0]) and match(parts[1:], globs[1:])

    return any(match(path.split("/"), pattern.split("/")) for pattern in patterns)


def _walk(root: str, prefix: str, excluded: Collection[str]) -> Iterator[str]:
    """Yield the source files in the folder `prefix`, which is empty or ends in a slash."""
    try:
        items = list(os.scandir(f"{root}/{prefix}"))
    except OSError:
        return
    for item in items:
        if (path := prefix + item.name) in excluded:
            continue
        if item.is_dir(follow_symlinks=False):
            is_environment = os.path.exists(f"{item.path}/pyvenv.cfg")
            if not (is_environment or _NOT_SOURCE_FOLDER.fullmatch(item.name)):
                yield from _walk(root, f"{path}/", excluded)
        elif (
            is_source(path, 0)  # The name is tested first, because the size costs a system call.
            and item.is_file()
            and (path.endswith(".py") or item.stat().st_size <= MAX_SOURCE_BYTES)
        ):
            yield path


def may_hold_keys(path: str) -> bool:
    """Return whether a file's name suggests that it holds credentials."""
    name = path.rpartition("/")[2]
    return name.startswith(".env") or bool(_SECRET_NAME.search(name))


def is_source(path: str, size: int) -> bool:
    """Return whether a file of this name and size is source, and not data or a secret."""
    name = path.rpartition("/")[2]
    if name.startswith(".") or not _SOURCE_NAME.fullmatch(name):
        return False
    return name.endswith(".py") or (size <= MAX_SOURCE_BYTES and not _SECRET_NAME.search(name))


def git_ignored(root: Path, siblings: Collection[str] = ()) -> set[str]:
    """Return the files and folders that git ignores, under `root` and in these siblings of it."""
    where = ["--", ".", *(f":(literal){sibling}" for sibling in siblings)] if siblings else []
    paths = list_files(root, "--others", "--ignored", "--exclude-standard", "--directory", *where)
    # "." means that an outer repository ignores the whole project, which says nothing of its files.
    return {path.rstrip("/") for path in paths} - {"", "."}
