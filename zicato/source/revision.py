"""Reads the project as a git commit has it, without changing the repository or its index."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
import shutil
import tempfile
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from zicato.contract.settings import PYPROJECT, Project, parse_settings
from zicato.errors import ConfigError
from zicato.source.git import run_git
from zicato.source.ignore import IgnoreList
from zicato.source.snapshot import Snapshot, in_scope, mutable_source, read_files, source_paths

_SUBMODULE = "160000"
"""The file mode by which git marks a submodule."""
_LINE_END_SAMPLE_BYTES = 2**16
"""How much of a file is read to find out which line ends it uses."""


@dataclass(frozen=True)
class Revision:
    """Holds the project at one commit, and how the working tree differs from it."""

    commit: str
    snapshot: Snapshot
    """What a run needs: the mutable source, and the files that differ and are not `ignored`."""
    with_ignored: Snapshot
    """The mutable source, and every other file that differs from the working tree."""
    changed: list[str]
    """The files that the working tree has changed, added or removed since, in the repository."""
    ignored: list[str]
    """Those of `changed` that both the commit and the working tree list under `ignore`."""
    untracked: list[str]
    """Data files in the mutable trees that git does not track. Both versions use the same ones."""
    submodules: list[str]
    unreadable: list[str]
    """The submodules whose own repository lacks the commit that this one names."""


@dataclass
class _Difference:
    """Collects what a commit has in place of the working tree's files, by path from the project."""

    files: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    tracked: set[str] = field(default_factory=set)
    """Every file of the commit in the project's folder, changed or not."""
    added: set[str] = field(default_factory=set)
    """The files that git's index has and the commit lacks."""
    submodules: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def read_revision(project: Project, ref: str, *, outputs: Collection[Path] = ()) -> Revision:
    """Return the project at `ref`, or raise `ConfigError`.

    `outputs` are the reports that this command writes, which are not part of the project.
    """
    root = project.root
    settings = project.settings
    commit = _resolve_commit(root, ref)
    found = _Difference()
    top = Path(run_git(root, "rev-parse", "--show-toplevel").rstrip("\n"))
    _compare(top, commit, root.resolve(), found)
    if not found.tracked:
        raise ConfigError(f'"{ref}" has no file in {root}. Choose a commit that has the project.')

    mutable = mutable_source(project)
    _add_linked_names(root, [*settings.mutable_trees, *mutable], found)
    known = {*source_paths(project, ["."]), *mutable, PYPROJECT, settings.board, settings.scoring}
    unreadable = tuple(f"{path}/" for path in found.unreadable)
    added = {
        path
        for path in found.added | (known - found.tracked)
        if os.path.lexists(root / path)
        and root / path not in outputs
        and (path in found.added or not _is_reached_by_link(root, path))
        and not path.startswith(unreadable)
    }
    differing = {*found.files, *found.links}
    same = read_files(project, set(mutable) - differing - added)
    others = run_git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    whole = Snapshot(same | found.files, tuple(sorted(added)), found.links)
    changed = sorted(differing | added)
    ignored = _ignored_by_both(project, whole, changed)
    return Revision(
        commit,
        whole.without(set(ignored)),
        with_ignored=whole,
        changed=changed,
        ignored=ignored,
        untracked=[
            path
            for path in others
            if path not in added
            and "__pycache__" not in path
            and in_scope(path, settings.mutable_trees, ())
        ],
        submodules=found.submodules,
        unreadable=found.unreadable,
    )


def _ignored_by_both(project: Project, commit: Snapshot, changed: Collection[str]) -> list[str]:
    """Return the changed files that both sides ignore, so that no change can exempt itself."""
    then = project
    if PYPROJECT in commit.absent:
        return []
    if PYPROJECT in commit.files:
        text = commit.files[PYPROJECT].decode("utf-8-sig", errors="replace")
        try:
            table = tomllib.loads(text).get("tool", {}).get("zicato", {})
            then = replace(project, settings=parse_settings(table, text, {}))
        except (tomllib.TOMLDecodeError, ConfigError):
            return []
    before, after = IgnoreList(then), IgnoreList(project)
    return [path for path in changed if path in before and path in after]


def _add_linked_names(root: Path, paths: Collection[str], found: _Difference) -> None:
    """Record each difference behind a symbolic link under the link's name too.

    A snapshot holds a linked file under the link's name, and git holds it under the target's.
    """
    for path in paths:
        target = os.path.relpath(os.path.realpath(root / path), root.resolve())
        if target == path or path in found.links:
            continue
        for name in [*found.files, *found.added]:
            if f"{name}/".startswith(f"{target}/"):
                linked_name = path + name.removeprefix(target)
                if name in found.files:
                    found.files[linked_name] = found.files[name]
                else:
                    found.added.add(linked_name)


def _is_reached_by_link(root: Path, path: str) -> bool:
    """Return whether git knows this file under another name, or not at all."""
    folder = (root / path).parent
    return folder.resolve() != Path(os.path.normpath(root.resolve() / folder.relative_to(root)))


def _compare(top: Path, commit: str, root: Path, found: _Difference) -> None:
    """Add to `found` how the repository or submodule at `top` differs from `commit`."""
    inside = os.path.relpath(root, top) if root.is_relative_to(top) else None
    prefix = os.path.relpath(top, root)

    def from_project(path: str) -> str:
        """Convert a path relative to `top` to one relative to the project."""
        if inside not in (None, ".") and path.startswith(f"{inside}/"):
            return path.removeprefix(f"{inside}/")
        return path if prefix == "." else posixpath.relpath(f"{top}/{path}", root)

    def paths(command: str, *arguments: str, index: str = "") -> list[str]:
        return run_git(top, command, "-z", *arguments, index=index).split("\0")[:-1]

    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        run_git(top, "read-tree", commit, index=index)
        rows = (row.split("\t", 1) for row in paths("ls-files", "--stage", index=index))
        # Each of the commit's paths, with its mode and the hash of its content.
        stored = {path: fields.split()[:2] for fields, path in rows}
        found.tracked.update(p for p in map(from_project, stored) if not p.startswith("../"))
        # The file times in a copy of the real index spare git from reading every file.
        working = f"{folder}/working"
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(top / run_git(top, "rev-parse", "--git-path", "index").strip(), working)
        indexed = [row.split(" ", 1) for row in paths("ls-files", "-v", index=working)]
        found.added.update(from_project(path) for _, path in indexed if path not in stored)

        diff = ["--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=all"]
        differing = set(paths("diff", *diff, commit, "--", index=working))
        # git does not look at a file that is marked assume-unchanged or skip-worktree.
        if unchecked := [path for tag, path in indexed if tag != "H" and (top / path).exists()]:
            differing.update(paths("diff", *diff, "--", *map(_literal, unchecked), index=index))
        differing = {p for p in differing if p in stored and stored[p][0] != _SUBMODULE}
        names = b"".join(os.fsencode(path) + b"\0" for path in differing)
        checkout = ["checkout-index", f"--prefix={folder}/tree/", "-z", "--stdin"]
        run_git(top, *checkout, index=index, stdin=names)
        for path in differing:
            if (copy := Path(folder, "tree", path)).is_symlink():
                found.links[from_project(path)] = os.readlink(copy)
            else:
                data = _with_working_line_ends(top, path, copy.read_bytes(), stored[path][1])
                found.files[from_project(path)] = data
    for path, (mode, name) in stored.items():
        if mode == _SUBMODULE and (top / path / ".git").exists():
            found.submodules.append(from_project(path))
            try:
                _compare(top / path, name, root, found)
            except ConfigError:
                found.unreadable.append(from_project(path))


def _literal(path: str) -> str:
    """Return a pathspec in which git expands no wildcard."""
    return f":(literal){path}"


def _with_working_line_ends(top: Path, path: str, data: bytes, blob: str) -> bytes:
    """Return `data` with the working file's line ends, if git takes that for the same content."""
    if not (top / path).is_file():
        return data
    with open(top / path, "rb") as file:
        has_crlf = b"\r\n" in file.read(_LINE_END_SAMPLE_BYTES)
    if has_crlf == (b"\r\n" in data[:_LINE_END_SAMPLE_BYTES]):
        return data
    other = data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n" if has_crlf else b"\n")
    name = run_git(top, "hash-object", f"--path={path}", "--stdin", stdin=other)
    return other if name.strip() == blob else data


def _resolve_commit(root: Path, ref: str) -> str:
    """Return the hash of the commit `ref`, or raise `ConfigError` that says how to fetch it."""
    if not ref or ".." in ref:
        raise ConfigError(
            f'"{ref}" is not one commit. Give a branch, a tag or a hash, such as main.'
        )
    shallow = run_git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    try:
        return run_git(
            root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        ).strip()
    except ConfigError:
        pass
    name = re.split(r"[~^]", ref)[0]
    remote, _, branch = name.partition("/")
    if remote not in run_git(root, "remote").split():
        remote = "origin"
        branch = name
    fetch = ["git", "fetch", "--unshallow", remote] if shallow else ["git", "fetch", remote]
    if name != "HEAD":
        target = f"refs/remotes/{name}" if branch != name else name
        fetch.append(name if re.fullmatch(r"[0-9a-f]{7,64}", name) else f"{branch}:{target}")
    cause = f'this shallow clone does not have "{ref}"' if shallow else f'git does not know "{ref}"'
    raise ConfigError(f"{cause}. Check the name, or fetch it: {shlex.join(fetch)}")
