"""A generation's source: the files of the mutable trees, as immutable bytes."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.hashing import digest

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
    """By path relative to the project, with forward slashes."""
    absent: tuple[str, ...] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """For a commit: the working-tree files that it lacks, and where its symbolic links point."""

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
    settings = project.settings
    problems = [
        f'{project.where("mutable_trees")}: "{tree}" does not exist. '
        f"Paths are relative to {PYPROJECT}."
        for tree in settings.mutable_trees
        if not (project.root / tree).exists()
    ] + [
        f'{project.where("mutable_files")}: "{pattern}" matches no file.'
        for pattern in settings.mutable_files
        if not any(path.is_file() for path in project.root.glob(pattern))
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
    return [path for path in code if MARKER.search((project.root / path).read_bytes())]


def source_paths(project: Project, trees: Sequence[str], patterns: Sequence[str] = ()) -> list[str]:
    """The source files in `trees` and the matches of `patterns`: no cache, data or secret."""
    root, settings = project.root, project.settings
    excluded = _git_ignored(root) | {
        Path(os.path.relpath(root / name, root)).as_posix()
        for name in (
            PYPROJECT,
            settings.board,
            settings.brief,
            settings.scoring,
            settings.workspace,
        )
    }
    found = {tree for tree in trees if (root / tree).is_file()}
    for pattern in patterns:
        found |= {p.relative_to(root).as_posix() for p in root.glob(pattern) if p.is_file()}
    for tree in trees:
        found.update(_walk(root, tree, excluded))
    return sorted(
        path
        for path in found
        if not any(str(part) in excluded for part in (path, *PurePosixPath(path).parents))
        and not PurePosixPath(path).name.startswith(".env")
    )


def in_scope(path: str, trees: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(tree) for tree in trees) or matches(
        path, patterns
    )


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether `Path.glob` would find `path` with one of the patterns."""

    def match(parts: Sequence[str], globs: Sequence[str]) -> bool:
        if not parts or not globs:
            return not parts and not globs
        if globs[0] == "**":
            return match(parts, globs[1:]) or match(parts[1:], globs)
        return fnmatch.fnmatchcase(parts[0], globs[0]) and match(parts[1:], globs[1:])

    return any(match(path.split("/"), pattern.split("/")) for pattern in patterns)


def _walk(root: Path, tree: str, excluded: Collection[str]) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root / tree):
        here = PurePosixPath(Path(folder).relative_to(root))
        subfolders[:] = [
            name
            for name in subfolders
            if not _NOT_SOURCE_FOLDER.fullmatch(name)
            and str(here / name) not in excluded
            and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        for name in names:
            path = Path(folder, name)
            if path.is_file() and is_source(name, path.stat().st_size):
                yield str(here / name)


def may_hold_keys(path: str) -> bool:
    name = PurePosixPath(path).name
    return name.startswith(".env") or bool(_SECRET.search(name))


def is_source(path: str, size: int) -> bool:
    name = PurePosixPath(path).name
    if name.startswith(".") or not _SOURCE.fullmatch(name):
        return False
    return name.endswith(".py") or (size <= MAX_SOURCE_BYTES and not _SECRET.search(name))


def _git_ignored(root: Path) -> set[str]:
    if shutil.which("git") is None:
        return set()
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    listing = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    # "." means that an outer repository ignores the whole project, which says nothing of its files.
    return {os.fsdecode(path).rstrip("/") for path in listing.split(b"\0")} - {"", "."}
