"""Work out where a process in a checkout must import the project's modules from."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath


def search_path(root: Path, top: Path, checkout_top: Path) -> list[str]:
    """Return the project's directories and `sys.path`, with those under `top` in the checkout."""
    folders = [root]
    if (root / "src").is_dir():
        folders.append(root / "src")
    folders += [Path(os.path.abspath(entry)) for entry in sys.path if entry]
    mapped = (
        checkout_top / folder.relative_to(top) if in_project(folder, top) else folder
        for folder in folders
    )
    return list(dict.fromkeys(map(str, mapped)))


def in_project(folder: Path, root: Path) -> bool:
    """Return whether a directory is under `root`, and is not one of installed packages."""
    return folder.is_relative_to(root) and "site-packages" not in folder.parts


def pinned_imports(
    paths: Iterable[str], checkout_top: Path, sys_path: Iterable[str]
) -> dict[str, str]:
    """Return the top-level names that contain these files, each with its import directory.

    `paths` are relative to `checkout_top`. If two of them give the same name, the first wins.
    """
    roots = [Path(entry) for entry in sys_path if in_project(Path(entry), checkout_top)]
    found: dict[str, str] = {}
    for path in _representatives(paths, checkout_top, roots):
        file = checkout_top / path
        for root in [*roots, *_install_roots(checkout_top, path)]:
            if name := _top_level_name(file, root):
                found.setdefault(name, str(root))
    return found


def _representatives(
    paths: Iterable[str], checkout_top: Path, roots: Collection[Path]
) -> Iterable[str]:
    """Return one path from each group that must give the same names, to save time on large trees.

    The data files of a directory form a group, and so do the modules of a package.
    """

    @functools.cache
    def is_package(folder: str) -> bool:
        return _is_package(checkout_top / folder) and checkout_top / folder not in roots

    groups = {}
    for path in paths:
        folder = path.rpartition("/")[0]
        is_module = path.endswith(".py")
        stands_alone = is_module and not is_package(folder)
        groups[folder, is_module, path if stands_alone else ""] = path
    return groups.values()


def _install_roots(checkout_top: Path, path: str) -> list[Path]:
    """Return where an installed copy would import a file from, even if that is not on the path."""
    file = checkout_top / path
    depth = len(PurePosixPath(path).parts) - 1
    if packages := [parent for parent in file.parents[:depth] if _is_package(parent)]:
        return [packages[-1].parent]
    return [file.parent] if _is_distribution(file.parent) else []


def _top_level_name(file: Path, root: Path) -> str | None:
    """Return the module or package that contains `file`, if it can be imported from `root`."""
    if not file.is_relative_to(root):
        return None
    outermost = root / file.relative_to(root).parts[0]
    name = outermost.name.removesuffix(".py")
    is_importable = (file.suffix == ".py" or _is_package(outermost)) and outermost.exists()
    if is_importable and name.isidentifier() and name not in sys.stdlib_module_names:
        return name
    return None


def _is_distribution(folder: Path) -> bool:
    folder = folder.parent if folder.name == "src" else folder
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()
