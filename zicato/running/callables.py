"""Check that the callables which the settings name exist."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from zicato._util.importing import split_spec
from zicato.contract.models import provider_of
from zicato.contract.settings import Project
from zicato.errors import install_advice, suggest
from zicato.running.checkouts.checkout import working_tree_location
from zicato.source.snapshot import mutable_source


def callable_problems(project: Project) -> Iterator[str]:
    """Yield a message for each callable or provider package that cannot be found.

    Nothing is imported, because the harness is only ever imported in a process of its own.
    """
    location = working_tree_location(project.root, frozenset(mutable_source(project)))
    search_path = [*location.pinned_imports.values(), *location.sys_path]
    for key in ("entrypoint", "harness_setup", "harness_call_llm", "auxiliary_call_llm"):
        if (spec := getattr(project.settings, key)) is None:
            continue
        if key.endswith("_llm") and (sdk := provider_of(spec)):
            if importlib.util.find_spec(sdk) is None:
                yield (
                    f'{project.where(key)}: "{spec}" needs the {sdk} package. '
                    f"Install it: {install_advice(sdk)}"
                )
        elif problem := _not_found(spec, search_path):
            yield f"{project.where(key)}: {problem} The folder of pyproject.toml is importable."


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
