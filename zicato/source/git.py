"""Runs git on the repository that a folder is in. Nothing here writes to that repository."""

from __future__ import annotations

import logging
import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from zicato._util.text import one_line
from zicato.errors import ConfigError

logger = logging.getLogger(__name__)

_PLAIN_INDEX = [f"core.{name}=false" for name in ("splitIndex", "sparseCheckout", "fsmonitor")]
"""Turns off the features that would tie a temporary index to the state of the repository."""


def repository_top(folder: Path) -> Path:
    """Return the top of the repository that holds `folder`, or `folder` if none does."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


def run_git(folder: Path, *arguments: str, index: str = "", stdin: bytes = b"") -> str:
    """Return what git prints, or raise `ConfigError`.

    `index` replaces the repository's index file.
    """
    options = ["diff.autoRefreshIndex=true", *(_PLAIN_INDEX if index else ())]
    try:
        done = subprocess.run(
            ["git", *(word for option in options for word in ("-c", option)), *arguments],
            cwd=folder,
            env=_environment(index),
            input=stdin,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise ConfigError("comparing with a commit needs git, which is not installed.") from None
    logger.debug("git %s exited with status %d", arguments[0], done.returncode)
    if done.returncode:
        cause = one_line(os.fsdecode(done.stderr), 600).rstrip(".")
        if "not a git" in cause:
            cause += ". Run `git init`, and commit the version to compare with"
        raise ConfigError(f"git {arguments[0]} failed in {folder}: {cause}.")
    return os.fsdecode(done.stdout)


def list_files(folder: Path, *arguments: str) -> list[str]:
    """Return the paths that `git ls-files` gives. Without git or a repository, there are none."""
    try:
        return run_git(folder, "ls-files", "-z", *arguments).split("\0")[:-1]
    except ConfigError:
        return []


def visible_files(folder: Path, places: Collection[str]) -> Iterator[str]:
    """Yield the files at or below `places` that git does not ignore, in submodules too.

    Bytecode and virtual environments are left out. A tracked file may have been deleted.
    """
    pathspecs = [f":(literal){place}" for place in places]
    paths = list_files(folder, "--cached", "--others", "--exclude-standard", "--", *pathspecs)
    environments = tuple(p.removesuffix("pyvenv.cfg") for p in paths if p.endswith("/pyvenv.cfg"))
    for path in paths:
        if path.startswith(environments) or "__pycache__/" in path:
            continue
        if os.path.exists(f"{folder}/{path}/.git") and not os.path.islink(f"{folder}/{path}"):
            inner = visible_files(folder / path, ["."])
            yield from (f"{path.rstrip('/')}/{name}" for name in inner)
        else:
            yield path


def require_readable(folder: Path) -> None:
    """Raise `ConfigError` if git distrusts the repository, and so cannot say what it ignores."""
    top = repository_top(folder)
    try:
        if (top / ".git").exists():
            run_git(folder, "rev-parse", "--git-dir")
    except ConfigError as error:
        if "dubious ownership" in str(error):
            raise


def _environment(index: str) -> dict[str, str]:
    """Return git's environment: it takes no optional locks, and its messages are in English."""
    # A git hook inherits these. Without a work tree, GIT_DIR makes any folder the repository's top.
    inherited = ["GIT_INDEX_FILE", *(() if "GIT_WORK_TREE" in os.environ else ["GIT_DIR"])]
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    return environment | ({"GIT_INDEX_FILE": index} if index else {})
