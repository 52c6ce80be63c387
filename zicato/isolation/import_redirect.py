"""Making sure that the project's packages come from the generation under test."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType


class Finder:
    """First on `sys.meta_path`. It raises on a miss, or an editable install would fill the gap."""

    def __init__(self, claims: Mapping[str, str], root: str, view: str) -> None:
        self._claims = dict(claims)  # top-level name to the folder that holds it
        self._root, self._view = root, view

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folder = self._claims.get(name.partition(".")[0])
        if folder is None:
            return self._redirect(name) if path is None and self._view != self._root else None
        spec = PathFinder.find_spec(name, [folder] if path is None else path)
        if spec is None and path is None and folder == self._view:
            spec = self._redirect(name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r} in this generation", name=name)
        if spec.origin is None and path is None:
            # A plain folder. Python prefers a real package of that name, and joins namespaces.
            spec = PathFinder.find_spec(name, [folder, *sys.path]) or spec
            if spec.origin is None:
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec

    def _redirect(self, name: str) -> ModuleSpec | None:
        """An editable install can give any name to any of the project's folders."""
        others = (other for other in sys.meta_path if not isinstance(other, Finder))
        spec = next(filter(None, (other.find_spec(name, None) for other in others)), None)
        origin = (spec and spec.origin) or ""
        if not origin.startswith(self._root + os.sep) or "site-packages" in origin:
            return spec
        ours = self._view + origin.removeprefix(self._root)
        if not os.path.exists(ours):
            raise ModuleNotFoundError(f"No module named {name!r} in this generation", name=name)
        self._claims[name] = self._view
        return spec_from_file_location(name, ours)


def install(claims: Mapping[str, str], root: str, view: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in claims]:
        del sys.modules[name]  # imported by a .pth file at start-up
    sys.meta_path.insert(0, Finder(claims, root, view))
