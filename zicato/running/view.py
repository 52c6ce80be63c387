"""A snapshot laid out as a whole project: its own source, and links to everything else."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from zicato.contract.settings import Project
from zicato.mutation.snapshot import Snapshot


def build_view(project: Project, snapshot: Snapshot, hidden: Collection[str], view: Path) -> None:
    """`hidden` is the working tree's own source, which must not show through."""
    view.mkdir(parents=True)
    snapshot.write(view)
    for name, data in snapshot.files.items():
        if data.startswith(b"#!") or os.access(project.root / name, os.X_OK):
            (view / name).chmod(0o755)
    for name, target in snapshot.links.items():
        (view / name).parent.mkdir(parents=True, exist_ok=True)
        outside = not Path(os.path.normpath((view / name).parent / target)).is_relative_to(view)
        (view / name).symlink_to((project.root / name).parent / target if outside else target)
    own = {PurePosixPath(name) for name in (*snapshot.files, *snapshot.links)}
    taken = own | {PurePosixPath(name) for name in (*hidden, *snapshot.absent)}
    folders = {PurePosixPath(), *(parent for path in taken for parent in path.parents)}
    for folder in sorted(f for f in folders if own.isdisjoint([f, *f.parents])):
        (view / folder).mkdir(exist_ok=True)
        original = project.root / folder
        for item in original.iterdir() if original.is_dir() else ():
            # Bytecode in __pycache__ is the working tree's, and Python could take it for ours.
            private = item.name in ("__pycache__", ".git") or item == project.workspace
            if not (private or (path := folder / item.name) in folders or path in taken):
                (view / folder / item.name).symlink_to(item)


def place_in_repository(root: Path) -> Path:
    """The project's folder relative to its repository's, so that a view can have the same."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return root.relative_to(top)


def link_surroundings(root: Path, view: Path, levels: int) -> None:
    """So that a path such as `../data` works for a project in a subfolder of its repository."""
    for theirs, ours in zip(root.parents[:levels], view.parents[:levels], strict=True):
        for item in theirs.iterdir():
            if item.name != ".git" and not (ours / item.name).exists():
                (ours / item.name).symlink_to(item)


def search_path(root: Path, view: Path) -> list[str]:
    """This process's `sys.path`, with the project's folders replaced by the view's."""
    folders = [root, *([root / "src"] if (root / "src").is_dir() else [])]
    folders += [Path(os.path.abspath(entry)) for entry in sys.path if entry]
    mapped = (
        view / folder.relative_to(root) if in_project(folder, root) else folder
        for folder in folders
    )
    return list(dict.fromkeys(map(str, mapped)))


def in_project(folder: Path, root: Path) -> bool:
    return folder.is_relative_to(root) and "site-packages" not in folder.parts


def claims(paths: Iterable[str], view: Path, sys_path: Iterable[str]) -> dict[str, str]:
    """The top-level names that hold mutable files, each with the folder to import it from."""
    roots = [Path(entry) for entry in sys_path if in_project(Path(entry), view)]
    found: dict[str, str] = {}
    for path in sorted(paths):
        file = view / path
        # A package that is on no import path here is still the one that an install would serve.
        packages = [p for p in file.parents[: len(PurePosixPath(path).parts) - 1] if _is_package(p)]
        for root in [*roots, *(package.parent for package in packages[-1:])]:
            if file.is_relative_to(root):
                top = file.relative_to(root).parts[0]
                name = top.removesuffix(".py")
                importable = file.suffix == ".py" or _is_package(root / top)
                if importable and name.isidentifier() and name not in sys.stdlib_module_names:
                    found.setdefault(name, str(root))
    return found


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()
