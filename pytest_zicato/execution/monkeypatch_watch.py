"""Notices a fixture that patches the harness in pytest's process, where no run will see it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

from zicato.running.server_pool import ServerPool


class MonkeypatchWatch:
    """Compares the harness's modules before and after an item's fixtures are set up."""

    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool
        self._modules: list[ModuleType] = []
        self._module_count = 0
        self._before: dict[str, object] = {}
        self._reported: set[str] = set()

    def remember(self) -> None:
        """Record the modules' attributes. Call this before the fixtures are set up."""
        self._before = dict(self._attributes())

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each attribute that has been patched, once for each name."""
        for name, value in self._attributes():
            was_replaced = self._before.get(name, value) is not value
            if name not in self._reported and (was_replaced or _is_fake(value)):
                self._reported.add(name)
                yield (
                    f"a fixture patched {name}, but each run has its own process and will use the "
                    "real one. Patch it in the function that harness_setup names in [tool.zicato]."
                )

    def _attributes(self) -> Iterator[tuple[str, object]]:
        """Yield the dotted name and value of each global, and of each attribute of a class."""
        for module in self._harness_modules():
            for name, value in list(vars(module).items()):
                if name.startswith("__"):
                    continue
                dotted = f"{module.__name__}.{name}"
                yield dotted, value
                # `isinstance` would read `__class__`, which runs the code of a lazy proxy.
                if issubclass(type(value), type) and value.__module__ == module.__name__:
                    for key, member in vars(value).items():
                        if not key.startswith("__"):
                            yield f"{dotted}.{key}", member

    def _harness_modules(self) -> list[ModuleType]:
        """Return the mutable modules that this process has imported."""
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            root = self._pool.project.root
            files = {str(root / path) for path in self._pool.working_source}
            self._modules = [
                module
                for module in list(sys.modules.values())
                if type(module) is ModuleType and vars(module).get("__file__") in files
            ]
        return self._modules


def _is_fake(value: object) -> bool:
    """Return whether a value is a mock, or a function from a `conftest.py`.

    This finds patches in a module that the fixture itself imported, which has no earlier state.
    """
    if type(value) is FunctionType:
        return os.path.basename(value.__code__.co_filename) == "conftest.py"
    return type(value).__module__ == "unittest.mock"
