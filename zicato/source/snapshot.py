"""A generation's source: the files of the mutable trees, as immutable bytes."""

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
"""A larger file is data, unless it is Python or was named outright."""
MAX_SNAPSHOT_BYTES = 64 * 2**20

MARKER = re.compile(rb"""\bmark\.zicato\b|add_marker\(\s*["']zicato["']""")
_SOURCE = re.compile(
    r".+\.(pyi?|md|markdown|txt|rst|prompt|ya?ml|toml|json|j2|jinja2?|tmpl|html|xml|sql|sh|[cm]?js|ts)",
    re.IGNORECASE,
)
_SECRET = re.compile(r"secret|credential|service.account", re.IGNORECASE)
_NOT_SOURCE_FOLDER = re.compile(r"\..*|__pycache__|node_modules|.*\.egg-info")


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, bytes]
    """By path relative to the project, with forward slashes. A commit's may begin with `../`."""
    absent: tuple[str, ...] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """For a side of the gate: the files that it lacks, and where its symbolic links point."""

    @cached_property
    def digest(self) -> str:
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in self.files.items()}
        return digest([hashes, self.absent, self.links] if self.absent or self.links else hashes)

    def write(self, folder: Path) -> None:
        for path, data in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)

    @classmethod
    def read(cls, folder: Path) -> Snapshot:
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
        return cls(
            {
                path.relative_to(folder).as_posix(): path.read_bytes()
                for path in paths
                if "__pycache__" not in path.relative_to(folder).parts and path.name != ".DS_Store"
            }
        )


def take_snapshot(project: Project) -> Snapshot:
    """The working tree's mutable source."""
    require_readable(project.root)  # a file that git ignores may hold a key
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
    if sum((project.root / path).stat().st_size for path in paths) > MAX_SNAPSHOT_BYTES:
        raise ConfigError(
            f"{project.root}: more than the limit of {MAX_SNAPSHOT_BYTES // 2**20} MB of source. "
            "Name smaller mutable_trees, or have git ignore what is not source."
        )
    return {path: (project.root / path).read_bytes() for path in sorted(paths)}


def mutable_source(project: Project) -> list[str]:
    return source_paths(project, project.settings.mutable_trees, project.settings.mutable_files)


def files_with_marker(project: Project) -> list[str]:
    """The Python files that may hold marked tests. Without one, pytest need not look."""
    code = (path for path in source_paths(project, ["."]) if path.endswith(".py"))
    return [path for path in code if _has_marker(f"{project.root}/{path}")]


def _has_marker(path: str) -> bool:
    return b"zicato" in (data := read_file(path)) and MARKER.search(data) is not None


def source_paths(project: Project, trees: Sequence[str], patterns: Sequence[str] = ()) -> list[str]:
    """The source files in `trees` and the matches of `patterns`: no cache, data or secret."""
    root, settings = project.root, project.settings
    contract = (PYPROJECT, settings.board, settings.brief, settings.scoring, settings.workspace)
    excluded = _git_ignored(root) | {os.path.relpath(root / name, root) for name in contract}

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
    # Before Python 3.13, a pattern that ends in ** finds only folders.
    found = root.glob(f"{pattern}/*" if pattern.rpartition("/")[2] == "**" else pattern)
    return [path.relative_to(root).as_posix() for path in found if path.is_file()]


def in_scope(path: str, trees: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(tree) for tree in trees) or matches(
        path, patterns
    )


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether `matching_files` would find `path` with one of the patterns."""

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
            is_source(path, 0)
            and item.is_file()
            and (path[-3:] == ".py" or item.stat().st_size <= MAX_SOURCE_BYTES)
        ):
            yield path


def may_hold_keys(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.startswith(".env") or bool(_SECRET.search(name))


def is_source(path: str, size: int) -> bool:
    name = path.rpartition("/")[2]
    if name.startswith(".") or not _SOURCE.fullmatch(name):
        return False
    return name.endswith(".py") or (size <= MAX_SOURCE_BYTES and not _SECRET.search(name))


def _git_ignored(root: Path) -> set[str]:
    paths = list_files(root, "--others", "--ignored", "--exclude-standard", "--directory")
    # "." means that an outer repository ignores the whole project, which says nothing of its files.
    return {path.rstrip("/") for path in paths} - {"", "."}
