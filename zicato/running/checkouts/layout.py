"""Laying a snapshot out as a whole repository: copies of its files, and links to all the rest."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from zicato._util.bulk_io import write_files
from zicato.running.checkouts.frozen import Listing, folders_above, list_folder

_PRIVATE = ("__pycache__", ".git")
"""Bytecode is the working tree's, and Python could take it for that of the copies."""


def lay_out(
    target: Path,
    original: Path,
    files: Mapping[str, bytes],
    executable: Collection[str],
    links: Mapping[str, str],
    missing: Collection[str],
    listings: Mapping[str, Listing],
) -> None:
    """Make `target` stand for the folder `original`. All paths are relative to those two.

    `missing` is what must not show through. `listings` replace what those folders hold now.
    """
    own = {*files, *links}
    folders = folders_above([*own, *missing])
    # A commit may have a file where the working tree has a folder.
    folders -= {folder for folder in folders if not own.isdisjoint(folders_above([f"{folder}/"]))}
    for folder in sorted(folders):
        os.makedirs(f"{target}/{folder}", exist_ok=True)
    placed = {path: data for path, data in files.items() if path.rpartition("/")[0] in folders}
    write_files(target, placed, executable)

    others: dict[str, str | None] = {}
    for folder in folders:
        listing = listings[folder] if folder in listings else list_folder(original / folder)
        for name, link in listing.items():
            path = f"{folder}/{name}" if folder else name
            if not (path in own or path in folders or path in missing or name in _PRIVATE):
                others[path] = link
    for path, link in (others | dict(links)).items():
        _link(target, original, path, link)


def _link(target: Path, original: Path, path: str, link: str | None) -> None:
    """Link `path` to the original. A link into the repository leads to the same place here."""
    if link is None:
        if path.endswith("node_modules") and (packages := _with_linked_packages(original, path)):
            for name, inner in packages.items():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                _link(target, original, name, inner)
        else:
            os.symlink(f"{original}/{path}", f"{target}/{path}")
        return
    goal = Path(os.path.normpath((original / path).parent / link))
    if not goal.is_relative_to(original) and goal.resolve().is_relative_to(original.resolve()):
        goal = original / goal.resolve().relative_to(original.resolve())
    is_inside = goal.is_relative_to(original)
    (target / path).symlink_to(
        os.path.relpath(goal, (original / path).parent) if is_inside else goal
    )


def _with_linked_packages(original: Path, path: str) -> dict[str, str | None]:
    """Return the packages of a `node_modules`, if a workspace has linked its own into it."""
    packages = {f"{path}/{name}": link for name, link in list_folder(original / path).items()}
    for scope in [name for name in packages if name.startswith(f"{path}/@") and not packages[name]]:
        del packages[scope]
        packages |= {
            f"{scope}/{name}": link for name, link in list_folder(original / scope).items()
        }
    return packages if any(packages.values()) else {}


def search_path(root: Path, top: Path, view_top: Path) -> list[str]:
    """Return this process's `sys.path`, with the repository's folders replaced by the view's."""
    folders = [root, *([root / "src"] if (root / "src").is_dir() else [])]
    folders += [Path(os.path.abspath(entry)) for entry in sys.path if entry]
    mapped = (
        view_top / folder.relative_to(top) if in_project(folder, top) else folder
        for folder in folders
    )
    return list(dict.fromkeys(map(str, mapped)))


def in_project(folder: Path, root: Path) -> bool:
    return folder.is_relative_to(root) and "site-packages" not in folder.parts


def claims(paths: Iterable[str], view_top: Path, sys_path: Iterable[str]) -> dict[str, str]:
    """Return the top-level names that hold these files, each with the folder to import it from."""
    roots = [Path(entry) for entry in sys_path if in_project(Path(entry), view_top)]
    found: dict[str, str] = {}
    # In a package, one file of each kind stands for them all.
    is_package = functools.cache(
        lambda name: _is_package(view_top / name) and view_top / name not in roots
    )
    kinds = {}
    for path in paths:
        folder = path.rpartition("/")[0]
        kinds[
            folder, path.endswith(".py"), "" if path[-3:] != ".py" or is_package(folder) else path
        ] = path
    for path in kinds.values():
        file = view_top / path
        # A package that is on no import path here is still the one that an install would serve.
        packages = [p for p in file.parents[: len(PurePosixPath(path).parts) - 1] if _is_package(p)]
        homes = [package.parent for package in packages[-1:]]
        homes += [file.parent] if not packages and _is_distribution(file.parent) else []
        for root in [*roots, *homes]:
            if file.is_relative_to(root):
                top = file.relative_to(root).parts[0]
                name = top.removesuffix(".py")
                importable = file.suffix == ".py" or _is_package(root / top)
                importable = importable and (root / top).exists()
                if importable and name.isidentifier() and name not in sys.stdlib_module_names:
                    found.setdefault(name, str(root))
    return found


def _is_distribution(folder: Path) -> bool:
    folder = folder.parent if folder.name == "src" else folder
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()
