"""Noticing a fixture that patched the harness in pytest's process, where no run will see it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

from zicato.running.server_pool import ServerPool


class PatchWatch:
    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool
        self._modules: list[ModuleType] = []
        self._module_count = 0
        self._before: dict[str, object] = {}
        self._told: set[str] = set()

    def remember(self) -> None:
        """Before an item's fixtures are set up."""
        self._before = dict(self._attributes())

    def warnings(self) -> Iterator[str]:
        """After they are. Each name is reported once."""
        for name, value in self._attributes():
            if name not in self._told and (
                self._before.get(name, value) is not value or _is_fake(value)
            ):
                self._told.add(name)
                yield (
                    f"a fixture patched {name}, but each run has its own process and will use the "
                    "real one. Patch it in the function that harness_setup names in [tool.zicato]."
                )

    def _attributes(self) -> Iterator[tuple[str, object]]:
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            root = self._pool.project.root
            files = {str(root / path) for path in self._pool.working_source}
            modules = (m for m in list(sys.modules.values()) if type(m) is ModuleType)
            self._modules = [m for m in modules if vars(m).get("__file__") in files]
        for module in self._modules:
            for name, value in list(vars(module).items()):
                if not name.startswith("__"):
                    yield f"{module.__name__}.{name}", value
                    if issubclass(type(value), type) and value.__module__ == module.__name__:
                        prefix = f"{module.__name__}.{name}"
                        yield from (
                            (f"{prefix}.{k}", v) for k, v in vars(value).items() if k[:2] != "__"
                        )


def _is_fake(value: object) -> bool:
    """For a module that the fixture itself imported, of which there is no earlier state."""
    if type(value) is FunctionType:
        return os.path.basename(value.__code__.co_filename) == "conftest.py"
    return type(value).__module__ == "unittest.mock"
