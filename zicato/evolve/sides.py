"""The two sides of the CI gate, and what keeps a change from being compared."""

from __future__ import annotations

import ast
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from zicato.contract.settings import PYPROJECT, Project
from zicato.evolve.contract_changes import text_at
from zicato.mutation.git import Revision
from zicato.mutation.snapshot import Snapshot, is_source, mutable_source, read_files
from zicato.running.siblings import sibling_of

_SETS_VARIABLES = re.compile(r"\b(setenv|delenv|putenv|unsetenv|environ|load_dotenv)\b")


@dataclass(frozen=True)
class Sides:
    base: Snapshot
    head: Snapshot
    changed: list[str]
    """The files that differ, in the project and in the siblings that it can reach."""
    out_of_reach: list[str]
    """The repository's other files that differ."""


def make_sides(
    project: Project, revision: Revision, siblings: Callable[[], Collection[str]]
) -> Sides:
    """Return what each side has in place of the frozen project's files."""
    root = project.root

    def is_reached(path: str) -> bool:
        sibling = sibling_of(path)
        return not sibling or not os.path.lexists(root / sibling) or sibling in siblings()

    changed = list(filter(is_reached, revision.changed))
    base = Snapshot(
        {path: data for path, data in revision.snapshot.files.items() if is_reached(path)},
        tuple(filter(is_reached, revision.snapshot.absent)),
        {path: link for path, link in revision.snapshot.links.items() if is_reached(path)},
    )
    files = (p for p in changed if (root / p).is_file() and not (root / p).is_symlink())
    source = [path for path in files if is_source(path, (root / path).stat().st_size)]
    head = Snapshot(
        read_files(project, {*mutable_source(project), *source}),
        tuple(path for path in changed if not os.path.lexists(root / path)),
    )
    return Sides(base, head, changed, sorted(set(revision.changed) - set(changed)))


def obstacles(project: Project, revision: Revision, sides: Sides) -> Iterator[str]:
    """Yield each reason why the base cannot be run as the commit has it."""
    for path in revision.unreadable:
        if sibling_of(path) not in map(sibling_of, sides.out_of_reach):
            yield (
                f"the submodule {path} lacks the commit that the base has for it. "
                f"Fetch its history: git -C {path} fetch --unshallow"
            )
    for path in changed_fixture_files(project, revision):
        head = (
            (project.root / path).read_text("utf-8-sig") if (project.root / path).exists() else ""
        )
        variables = _variable_code if path.endswith(".py") else _variable_settings
        if variables(text_at(project, revision, path)) != variables(head):
            yield (
                f"{path} changes how environment variables are set. pytest loads only the working "
                "tree's version, so both sides would get the new values. Set them in the harness's "
                "own code, which each side has its own version of."
            )


def changed_fixture_files(project: Project, revision: Revision) -> list[str]:
    """Return the changed files that pytest applies to every run, from the working tree alone."""
    homes = [project.board, *(project.root / test.path for test in project.tests)]
    folders = {os.path.relpath(folder, project.root) for home in homes for folder in home.parents}
    names = ("conftest.py", PYPROJECT, "pytest.ini", "tox.ini", "setup.cfg")
    candidates = {os.path.normpath(f"{folder}/{name}") for folder in folders for name in names}
    return [path for path in revision.changed if path in candidates]


def _variable_code(source: str) -> list[str]:
    """Return the statements that set variables, and those that define the names which they use."""
    try:
        rest = {ast.unparse(node): node for node in ast.parse(source).body}
    except SyntaxError:
        return [source]
    chosen = [text for text in rest if _SETS_VARIABLES.search(text)]
    for text in chosen:  # which grows
        used = set(re.findall(r"\w+", text))
        chosen += [t for t, node in rest.items() if t not in chosen and used & _defined_by(node)]
    return sorted(chosen)


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _variable_settings(text: str) -> object:
    """Return what a configuration file tells the pytest-env plugin."""
    try:
        tool = tomllib.loads(text).get("tool", {})
    except tomllib.TOMLDecodeError:
        found = re.search(r"^env\s*=.*(\n[ \t]+.*)*", text, re.MULTILINE)
        return found[0].split() if found else []
    options = tool.get("pytest", {})
    return tool.get("pytest_env") or options.get("ini_options", options).get("env") or []
