"""The mutable files that graders name, since a holdout's grader runs only after a proposal."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from zicato.mutation.literals import parse_python
from zicato.source.snapshot import Snapshot


def named_by_graders(
    sources: Iterable[bytes], snapshot: Snapshot, harness: Collection[str]
) -> set[str]:
    """Followed through helper modules, but not into `harness`, which graders may import too."""
    found, waiting = set[str](), list(sources)
    while waiting:
        modules, files = _names(waiting.pop())
        for name in snapshot.files.keys() - found:
            path = PurePosixPath(name)
            if path.suffix != ".py":
                found |= {name} if files & {path.name, path.parent.name} else set()
            elif name not in harness and _module(path) in modules:
                found.add(name)
                waiting.append(snapshot.files[name])
    return found


def _module(path: PurePosixPath) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _names(source: bytes) -> tuple[set[str], set[str]]:
    """The parts of all imports, and the last part of each string, as if it were a path."""
    modules, files = set[str](), set[str]()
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
            files.add(node.value.rstrip("/*").rpartition("/")[2])
    return modules - {""}, files - {""}
