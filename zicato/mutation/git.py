"""The project as a git commit has it. The repository, and its index, are only read."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError
from zicato.mutation.snapshot import (
    Snapshot,
    in_scope,
    may_hold_keys,
    mutable_source,
    read_files,
    source_paths,
)
from zicato.text import last_line

_SYMLINK, _SUBMODULE = "120000", "160000"
_PLAIN_INDEX = [f"core.{name}=false" for name in ("splitIndex", "sparseCheckout", "fsmonitor")]


@dataclass(frozen=True)
class Revision:
    commit: str
    snapshot: Snapshot
    """The whole project. A data file that is the same in the working tree is left to a link."""
    changed: list[str]
    """The files that the working tree has changed, added or removed since."""
    shared: list[str]
    """What may differ too, but is the working tree's on both sides."""


def whole_project(project: Project) -> Snapshot:
    """The working tree's source, mutable or not."""
    return Snapshot(read_files(project, {*source_paths(project, ["."]), *mutable_source(project)}))


def tracked_files(root: Path) -> list[str]:
    """Those in the working tree, but for any that may hold keys. Outside a repository, none."""
    try:
        paths = _paths(root, "ls-files")
    except ConfigError:
        return []
    return [path for path in paths if (root / path).is_file() and not may_hold_keys(path)]


def read_revision(project: Project, ref: str, outputs: Collection[Path] = ()) -> Revision:
    """`outputs` are reports that this command writes, and no part of the project."""
    root, settings = project.root, project.settings
    commit = _resolve(root, ref)
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        _git(root, "read-tree", commit, index=index)
        listing = [row.split("\t", 1) for row in _paths(root, "ls-files", "--stage", index=index)]
        modes = {path: facts.split()[0] for facts, path in listing}
        if not modes:
            raise ConfigError(
                f'"{ref}" has no file in {root}. Choose a commit that has the project.'
            )
        differing = set(
            _paths(root, "diff", "--name-only", "--relative", "--no-ext-diff", index=index)
        )
        source = {*source_paths(project, ["."]), *mutable_source(project)}
        contract = {
            name for name in (PYPROJECT, settings.board, settings.scoring) if (root / name).exists()
        }
        added = {*_paths(root, "ls-files"), *source, *contract} - modes.keys()
        added = {
            path for path in added if os.path.lexists(root / path) and root / path not in outputs
        }
        # A submodule's files are not in the commit, so both sides share the working tree's.
        submodules = tuple(f"{path}/" for path, mode in modes.items() if mode == _SUBMODULE)
        added = {path for path in added if not path.startswith(submodules)}

        wanted = {
            p for p, mode in modes.items() if mode == _SYMLINK or p in source | contract | differing
        }
        wanted = {path for path in wanted if modes[path] != _SUBMODULE}
        prefix = _git(root, "rev-parse", "--show-prefix").rstrip("\n")
        _git(
            root,
            "checkout-index",
            f"--prefix={folder}/tree/",
            "-z",
            "--stdin",
            index=index,
            paths=wanted,
        )
        tree = Path(folder, "tree", prefix)
        links = {path: os.readlink(tree / path) for path in wanted if (tree / path).is_symlink()}
        files = {path: (tree / path).read_bytes() for path in wanted - links.keys()}
    shared = [path for path in differing if modes[path] == _SUBMODULE]
    outside = ["diff", "--name-only", "--no-relative", "-z", commit, "HEAD", "--", ":/", ":!."]
    shared += _git(root, *outside).split("\0")[:-1] if prefix else []
    shared += [
        path
        for path in _paths(root, "ls-files", "--others", "--exclude-standard")
        if path not in added
        and "__pycache__" not in path
        and in_scope(path, settings.mutable_trees, ())
    ]
    return Revision(
        commit,
        Snapshot(files, tuple(sorted(added)), links),
        sorted(differing | added),
        sorted(shared),
    )


def _resolve(root: Path, ref: str) -> str:
    if not ref or ".." in ref:
        raise ConfigError(
            f'"{ref}" is not one commit. Give a branch, a tag or a hash, such as main.'
        )
    shallow = _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    try:
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except ConfigError:
        pass
    name = re.split(r"[~^]", ref)[0]
    remote, _, branch = name.partition("/")
    if remote not in _git(root, "remote").split():
        remote, branch = "origin", name
    fetch = ["git", "fetch", "--unshallow", remote] if shallow else ["git", "fetch", remote]
    if name != "HEAD":
        target = f"refs/remotes/{name}" if branch != name else name
        fetch.append(name if re.fullmatch(r"[0-9a-f]{7,64}", name) else f"{branch}:{target}")
    cause = f'this shallow clone does not have "{ref}"' if shallow else f'git does not know "{ref}"'
    raise ConfigError(f"{cause}. Check the name, or fetch it: {shlex.join(fetch)}")


def _paths(root: Path, *arguments: str, index: str = "") -> list[str]:
    return _git(root, *arguments, "-z", "--", ".", index=index).split("\0")[:-1]


def _git(root: Path, *arguments: str, index: str = "", paths: Iterable[str] = ()) -> str:
    environment = {
        **os.environ,
        "GIT_OPTIONAL_LOCKS": "0",
        **({"GIT_INDEX_FILE": index} if index else {}),
    }
    options = [word for option in _PLAIN_INDEX for word in ("-c", option)] if index else []
    try:
        done = subprocess.run(
            ["git", *options, *arguments],
            cwd=root,
            env=environment,
            input=b"".join(os.fsencode(path) + b"\0" for path in paths),
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise ConfigError("comparing with a commit needs git, which is not installed.") from None
    if done.returncode:
        cause = last_line(os.fsdecode(done.stderr))
        if "not a git" in cause:
            cause += ". Run `git init`, and commit the version to compare with"
        raise ConfigError(f"git {arguments[0]} failed in {root}: {cause}.")
    return os.fsdecode(done.stdout)
