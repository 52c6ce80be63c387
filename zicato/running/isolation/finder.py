"""Making sure that the mutable packages come from the generation under test."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class Finder:
    """First on `sys.meta_path`. It raises on a miss, or an editable install would fill the gap."""

    def __init__(self, claims: Mapping[str, str]) -> None:
        self._claims = claims  # top-level name to the folder that holds it

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folder = self._claims.get(name.partition(".")[0])
        if folder is None:
            return None
        spec = PathFinder.find_spec(name, [folder] if path is None else path)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r} in this generation", name=name)
        if spec.origin is None and path is None:
            # A plain folder. Python prefers a real package of that name, and joins namespaces.
            spec = PathFinder.find_spec(name, [folder, *sys.path]) or spec
            if spec.origin is None:
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


def install(claims: Mapping[str, str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in claims]:
        del sys.modules[name]  # imported by a .pth file at start-up
    sys.meta_path.insert(0, Finder(claims))
