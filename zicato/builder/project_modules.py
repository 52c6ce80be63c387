"""Unloads the project's modules, so that a builder that runs for long sees the user's edits.

The copilot's thread may be importing at any time. So the import system's dictionaries are copied or
cleared in one step, and never iterated in place.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

_lock = threading.Lock()
_threads_using: set[int] = set()


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Keep the modules loaded during the block. An import fails if they are unloaded under it."""
    with _lock:
        _threads_using.add(threading.get_ident())
    try:
        yield
    finally:
        _threads_using.remove(threading.get_ident())


def unload(root: Path) -> None:
    """Unload the modules under `root`, unless they are in use, and let imports find new files."""
    sys.path_importer_cache.clear()  # `importlib.invalidate_caches` would iterate over it
    with _lock:
        if _threads_using:
            return
        for name, module in sys.modules.copy().items():
            file = str(vars(module).get("__file__")) if type(module) is ModuleType else ""
            is_ours = name.partition(".")[0] in ("zicato", "pytest_zicato", "__main__")
            if file.startswith(f"{root}/") and "site-packages" not in file and not is_ours:
                del sys.modules[name]
