"""Write a whole repository cheaply: copies of some files, and symbolic links to all the rest."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from zicato._util.bulk_io import write_files
from zicato.running.checkouts.frozen import Listing, folders_above, list_folder

_NEVER_LINKED = ("__pycache__", ".git")
"""Python could mistake the working tree's bytecode for that of the copies."""


def lay_out(
    target: Path,
    original: Path,
    *,
    files: Mapping[str, bytes],
    executable: Collection[str],
    links: Mapping[str, str],
    missing: Collection[str],
    listings: Mapping[str, Listing],
) -> None:
    """Make `target` mirror the directory `original`, with `files` and `links` of its own.

    All paths are relative to those two directories. Paths in `missing` are left out. `listings` say
    what some of the original's directories held when the project was frozen, and are used instead
    of what they hold now.
    """
    own = {*files, *links}
    folders = folders_above([*own, *missing])
    # A commit may have a file where the working tree has a directory.
    folders -= {folder for folder in folders if not own.isdisjoint(folders_above([f"{folder}/"]))}
    for folder in sorted(folders):
        os.makedirs(f"{target}/{folder}", exist_ok=True)
    copies = {path: data for path, data in files.items() if path.rpartition("/")[0] in folders}
    write_files(target, copies, executable)

    others: dict[str, str | None] = {}
    for folder in folders:
        listing = listings[folder] if folder in listings else list_folder(original / folder)
        for name, link in listing.items():
            path = f"{folder}/{name}" if folder else name
            if not (path in own or path in folders or path in missing or name in _NEVER_LINKED):
                others[path] = link
    for path, link in (others | dict(links)).items():
        _link(target, original, path, link)


def _link(target: Path, original: Path, path: str, link: str | None) -> None:
    """Make `path` a link to the original, or a copy of the original's own `link` if it is one.

    A link that points into the repository is made to point to the same path under `target`.
    """
    if link is None:
        if path.endswith("node_modules") and (packages := _with_linked_packages(original, path)):
            for name, inner in packages.items():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                _link(target, original, name, inner)
        else:
            os.symlink(f"{original}/{path}", f"{target}/{path}")
        return
    destination = Path(os.path.normpath((original / path).parent / link))
    if not destination.is_relative_to(original) and destination.resolve().is_relative_to(
        original.resolve()
    ):
        destination = original / destination.resolve().relative_to(original.resolve())
    if destination.is_relative_to(original):
        (target / path).symlink_to(os.path.relpath(destination, (original / path).parent))
    else:
        (target / path).symlink_to(destination)


def _with_linked_packages(original: Path, path: str) -> dict[str, str | None]:
    """Return the packages of a `node_modules` directory if any is a link, and otherwise nothing.

    A JavaScript workspace links its own packages there, and those links must lead to the copies.
    """
    packages = {f"{path}/{name}": link for name, link in list_folder(original / path).items()}
    scopes = [name for name, link in packages.items() if name.startswith(f"{path}/@") and not link]
    for scope in scopes:
        del packages[scope]
        packages |= {
            f"{scope}/{name}": link for name, link in list_folder(original / scope).items()
        }
    return packages if any(packages.values()) else {}
