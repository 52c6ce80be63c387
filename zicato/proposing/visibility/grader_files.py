"""Finds the mutable files that graders refer to, by reading the graders' source.

Watching the graders run is not enough: a holdout entry's grader first runs after a proposal.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from zicato.mutation.source_text import parse_python
from zicato.source.snapshot import Snapshot


def named_by_graders(
    sources: Iterable[bytes], snapshot: Snapshot, harness: Collection[str]
) -> set[str]:
    """Return the snapshot's files that the graders' `sources` import, or name in a string.

    Imports are followed through helper modules. They are not followed into the files in
    `harness`, which graders may import too.
    """
    found: set[str] = set()
    unread = list(sources)
    while unread:
        modules, file_names = _references(unread.pop())
        for name in snapshot.files.keys() - found:
            path = PurePosixPath(name)
            if path.suffix != ".py":
                if path.name in file_names or path.parent.name in file_names:
                    found.add(name)
            elif name not in harness and _module_name(path) in modules:
                found.add(name)
                unread.append(snapshot.files[name])
    return found


def _module_name(path: PurePosixPath) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _references(source: bytes) -> tuple[set[str], set[str]]:
    """Return the parts of every imported name, and the last path component of every string."""
    modules: set[str] = set()
    file_names: set[str] = set()
    try:
        nodes = list(ast.walk(parse_python(source.decode(errors="replace"))))
    except (SyntaxError, ValueError):
        nodes = []
    for node in nodes:
        if isinstance(node, ast.alias):
            modules.update(node.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            modules.update((node.module or "").split("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            file_names.add(node.value.rstrip("/*").rpartition("/")[2])
    return modules - {""}, file_names - {""}
