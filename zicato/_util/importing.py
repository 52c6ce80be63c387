"""Imports users' callables. The name of one is a "spec": `pkg.mod:name` or `pkg.mod.name`."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"


def is_spec(text: str) -> bool:
    """Return whether `text` has the form of a spec, without importing anything."""
    return re.fullmatch(rf"{_DOTTED}[:.]{_DOTTED}", text) is not None


def split_spec(spec: str) -> tuple[str, str]:
    """Return the module that a spec names, and the name inside that module."""
    module, _, name = spec.rpartition(":" if ":" in spec else ".")
    return module, name


def load(spec: str) -> Callable[..., Any]:
    """Import and return the callable that a spec names."""
    module, name = split_spec(spec)
    found: object = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(found):
        raise TypeError(f"{spec} is a {type(found).__name__}, which cannot be called")
    return found


def load_file(path: Path) -> ModuleType:
    """Import a Python file under a name of zicato's own, so that it shadows no other module.

    Its folder goes last on `sys.path` for the same reason.
    """
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"zicato_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module
