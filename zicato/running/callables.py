"""Check that the callables which the settings name exist."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from zicato._util.importing import split_spec
from zicato.contract.models import provider_of
from zicato.contract.settings import Project
from zicato.errors import install_advice, suggest
from zicato.running.checkouts.checkout import working_tree_location
from zicato.source.snapshot import mutable_source

_KEYS = ("entrypoint", "harness_setup", "harness_call_llm", "auxiliary_call_llm")


def callable_problems(project: Project, keys: Sequence[str] = _KEYS) -> Iterator[str]:
    """Yield a message for each of these settings whose callable or package cannot be found."""
    for key in keys:
        if problem := spec_problem(project, key, getattr(project.settings, key)):
            yield f"{project.where(key)}: {problem}"


def spec_problem(project: Project, key: str, spec: str | None) -> str:
    """Return why `spec` cannot be the value of a setting, or the empty string if it can.

    Nothing is imported, because the harness is only ever imported in a process of its own.
    """
    if spec is None:
        return ""
    if key.endswith("_llm") and (sdk := provider_of(spec)):
        if importlib.util.find_spec(sdk):
            return ""
        return f'"{spec}" needs the {sdk} package. Install it: {install_advice(sdk)}'
    location = working_tree_location(project.root, frozenset(mutable_source(project)))
    problem = _not_found(spec, [*location.pinned_imports.values(), *location.sys_path])
    return problem and f"{problem} The folder of pyproject.toml is importable."


def _not_found(spec: str, search_path: list[str]) -> str:
    """Return why `spec` cannot exist, or the empty string if its module's source may define it."""
    module, name = split_spec(spec)
    top, *rest = module.split(".")
    found = PathFinder.find_spec(top, search_path) or importlib.util.find_spec(top)
    for part in rest:
        found = found and PathFinder.find_spec(part, list(found.submodule_search_locations or []))
    if found is None:
        return f'there is no module "{module}".'
    if found.origin and found.origin.endswith(".py"):
        source = Path(found.origin).read_text("utf-8", errors="replace")
        word = name.partition(".")[0]
        if not re.search(rf"\b{word}\b|import \*|__getattr__", source):
            defined = re.findall(r"^(?:async def|def|class) (\w+)", source, re.MULTILINE)
            return f'the module "{module}" has no "{word}". {suggest(word, defined)}'
    return ""
