"""Finds changes to what pytest sets up for every run. The gate's sides cannot differ in those."""

from __future__ import annotations

import ast
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePosixPath

from zicato.contract.settings import PYPROJECT, Project
from zicato.jobs.gate.contract_changes import text_at
from zicato.source.revision import Revision

_SETS_VARIABLES = re.compile(
    r"\b(setenv|delenv|putenv|unsetenv|load_dotenv)\(|\.dict\([\w.'\"]*environ"
    r"|environ(\[.*\] =|\.(update|setdefault|pop)\(| \|=)|del [\w.]*environ"
)


def changed_conftests(project: Project, revision: Revision) -> list[str]:
    """Return the changed `conftest.py` files that apply to the board."""
    return sorted(_beside_the_board(project, "conftest.py").intersection(revision.changed))


def changed_variable_sources(project: Project, revision: Revision) -> list[str]:
    """Return the changed files from which pytest would give runs other environment variables."""

    def now(path: str) -> str:
        file = project.root / path
        return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""

    before, after = (
        set(_variable_sources(project, revision.changed, read))
        for read in (lambda path: text_at(project, revision, path), now)
    )
    return sorted({path for path, _ in before ^ after})


def _beside_the_board(project: Project, *names: str) -> set[str]:
    """Return the paths of files with these names, in all folders at or above the entries."""
    homes = [project.board, *(project.root / test.path for test in project.tests)]
    folders = {os.path.relpath(folder, project.root) for home in homes for folder in home.parents}
    return {os.path.normpath(f"{folder}/{name}") for folder in folders for name in names}


def _variable_sources(
    project: Project, changed: Collection[str], read: Callable[[str], str]
) -> Iterator[tuple[str, str]]:
    """Yield each piece of text that decides a variable on one side, with its file."""
    for path in _beside_the_board(project, PYPROJECT, "pytest.ini", "tox.ini", "setup.cfg"):
        if path in changed and (settings := _pytest_env_settings(read(path))):
            yield path, repr(settings)
    for conftest in _beside_the_board(project, "conftest.py"):
        source = read(conftest)
        own = _statements(source, (), with_setters=True)
        yield from ((conftest, statement) for statement in own)
        code = "\n".join(own)
        mentioned = _words(source)
        for path in changed if source else ():
            file = PurePosixPath(path)
            if file.suffix == ".py" and file.stem in mentioned:
                text = read(path)
                used = _statements(text, _words(code), with_setters="fixture" in text)
                yield from ((path, statement) for statement in used)
            elif file.name in code or (file.name == ".env" and "load_dotenv" in code):
                yield path, read(path)


def _statements(source: str, names: Collection[str], *, with_setters: bool) -> list[str]:
    """Return the statements that define `names` or set variables, and those that they rest on."""
    try:
        nodes = {ast.unparse(node): node for node in ast.parse(source).body}
    except SyntaxError:
        return []
    chosen = [
        text
        for text, node in nodes.items()
        if (with_setters and _SETS_VARIABLES.search(text)) or _defined_by(node).intersection(names)
    ]
    for text in chosen:  # the list grows while it is read
        used = _words(text)
        chosen += [t for t, node in nodes.items() if t not in chosen and used & _defined_by(node)]
    return chosen


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _defined_by(node: ast.stmt) -> set[str]:
    """Return the names that a statement binds."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _pytest_env_settings(text: str) -> object:
    """Return the settings of the pytest-env plugin in a TOML or INI file."""
    try:
        tool = tomllib.loads(text).get("tool", {})
    except tomllib.TOMLDecodeError:
        found = re.search(r"^env\s*=.*(\n[ \t]+.*)*", text, re.MULTILINE)
        return found[0].split() if found else None
    options = tool.get("pytest", {})
    return tool.get("pytest_env") or options.get("ini_options", options).get("env")
