"""Applies the `ignore` setting, which lists the files that cannot affect a run."""

from __future__ import annotations

import fnmatch
import os
import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path

from zicato.contract.settings import PYPROJECT, Project
from zicato.source.git import repository_top
from zicato.source.snapshot import git_ignored, in_scope, is_source, matches

_PYTEST_FILES = ("conftest.py", "pytest.ini", "tox.ini", "setup.cfg")
"""pytest reads these outside any checkout, so no run could show that they are needed."""
_NOT_SEARCHED = (".git", "__pycache__", "node_modules")
_PLACEHOLDERS = (".gitkeep", ".gitignore")
"""These stay in a checkout, so that a directory that runs write to can remain a link."""


class IgnoreList:
    """Says which files are ignored. Paths are relative to the project, and may begin with `../`.

    A pattern is matched from the project's directory or, for a file outside it, from the top of
    the repository. A pattern that matches a directory covers everything in it.
    """

    def __init__(self, project: Project) -> None:
        settings = project.settings
        self._root = project.root
        self._settings = settings
        self._top = repository_top(project.root)
        self._subdirectory = os.path.relpath(project.root, self._top)
        self._patterns = [
            form for pattern in settings.ignore for form in (pattern, f"{pattern}/**")
        ]
        contract = [PYPROJECT, settings.board, settings.brief, settings.scoring]
        contract += [name for test in project.tests for name in (test.path, *test.files)]
        self._contract = set(map(posixpath.normpath, contract))

    def __contains__(self, path: str) -> bool:
        return self.lists(path) and not self._is_needed(path)

    def lists(self, path: str) -> bool:
        """Return whether a pattern matches the file, even if it is one that is never ignored."""
        return bool(self._patterns) and matches(self._as_matched(path), self._patterns)

    def files(self, siblings: Collection[str]) -> list[str]:
        """Return the ignored files in the project and in these siblings, except git-ignored ones.

        It searches the disk, because a worker on another machine has no git to ask.
        """
        if not self._patterns:
            return []
        skipped = git_ignored(self._root, siblings)
        starts = [*os.listdir(self._root), *siblings]
        return sorted(path for start in starts for path in self._search(start, skipped, ()))

    def _is_needed(self, path: str) -> bool:
        """Return whether this is mutable source, a contract file, or a file that sets up runs."""
        name = posixpath.basename(path)
        if path in self._contract or name in _PYTEST_FILES or name.startswith(".env"):
            return True
        if path.startswith("../"):
            return False
        trees = self._settings.mutable_trees
        if path in trees or matches(path, self._settings.mutable_files):
            return True
        # This goes by name, so that it also holds for a file that only the gate's base has.
        inner = (posixpath.relpath(path, tree) for tree in trees if in_scope(path, [tree], ()))
        return is_source(path, 0) and any("/." not in f"/{rest}" for rest in inner)

    def _as_matched(self, path: str) -> str:
        if path.startswith("../"):
            return posixpath.normpath(f"{self._subdirectory}/{path}")
        return path

    def _search(self, path: str, skipped: Collection[str], above: tuple[str, ...]) -> Iterator[str]:
        """Yield the ignored files at or below `path`. `above` guards against circles of links."""
        full = f"{self._root}/{path}"
        name = posixpath.basename(path)
        if path in skipped or name in _NOT_SEARCHED or not self._may_lead_to_a_match(path):
            return
        if not os.path.isdir(full):
            if path in self and name not in _PLACEHOLDERS:
                yield path
            return
        real = os.path.realpath(full)
        if os.path.islink(full) and Path(real).is_relative_to(self._top.resolve()):
            return  # its files are found under their own names
        is_environment = os.path.exists(f"{full}/pyvenv.cfg")
        if real not in above and not is_environment and os.access(full, os.R_OK):
            for inner in os.listdir(full):
                yield from self._search(f"{path}/{inner}", skipped, (*above, real))

    def _may_lead_to_a_match(self, path: str) -> bool:
        """Return whether `path` agrees with the start of some pattern."""
        parts = self._as_matched(path).split("/")
        starts = (f"/{pattern}".partition("/**")[0].split("/")[1:] for pattern in self._patterns)
        return any(all(map(fnmatch.fnmatchcase, parts, start)) for start in starts)
