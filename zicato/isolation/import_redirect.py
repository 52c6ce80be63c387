"""Make a process import the project's modules from its checkout, and from nowhere else.

Other Pythons that a run starts load this file by its path, so it imports nothing of zicato.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType


class CheckoutFinder:
    """Finds the project's modules in a checkout. It comes first on `sys.meta_path`.

    It raises for a module that the checkout lacks, because an editable install would otherwise
    supply the working tree's. `CodeLocation` describes the arguments.
    """

    def __init__(self, pinned_imports: Mapping[str, str], top: str, checkout_top: str) -> None:
        self._pinned_imports = dict(pinned_imports)
        self._top = top
        self._checkout_top = checkout_top

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the checkout's version of a module, or None to leave it to the other finders."""
        folder = self._pinned_imports.get(name.partition(".")[0])
        is_top_level = path is None
        if folder is None:
            return (
                self._redirect(name) if is_top_level and self._checkout_top != self._top else None
            )
        spec = PathFinder.find_spec(name, [folder] if is_top_level else path)
        if spec is None and is_top_level and folder == self._checkout_top:
            spec = self._redirect(name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r} in this generation", name=name)
        if spec.origin is None and is_top_level:
            # This directory has no `__init__.py`. Python prefers a regular package of the same
            # name, and otherwise joins all such directories into one namespace package.
            spec = PathFinder.find_spec(name, [folder, *sys.path]) or spec
            if spec.origin is None:
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec

    def _redirect(self, name: str) -> ModuleSpec | None:
        """Ask the other finders, and replace a file of the working tree with the checkout's.

        An editable install can give any name to any of the project's directories.
        """
        others = (other for other in sys.meta_path if not isinstance(other, CheckoutFinder))
        spec = next(filter(None, (other.find_spec(name, None) for other in others)), None)
        origin = (spec and spec.origin) or ""
        if not origin.startswith(self._top + os.sep) or "site-packages" in origin:
            return spec
        copy = self._checkout_top + origin.removeprefix(self._top)
        if not os.path.exists(copy):
            raise ModuleNotFoundError(f"No module named {name!r} in this generation", name=name)
        self._pinned_imports[name] = self._checkout_top
        return spec_from_file_location(name, copy)


def install(pinned_imports: Mapping[str, str], top: str, checkout_top: str) -> None:
    """Redirect this process's imports from now on."""
    for name in [name for name in sys.modules if name.partition(".")[0] in pinned_imports]:
        del sys.modules[name]  # a .pth file imported it from the working tree at start-up
    sys.meta_path.insert(0, CheckoutFinder(pinned_imports, top, checkout_top))
