"""Users' callables, named as `pkg.mod:name` or `pkg.mod.name`."""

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
    return re.fullmatch(rf"{_DOTTED}[:.]{_DOTTED}", text) is not None


def split_spec(spec: str) -> tuple[str, str]:
    module, _, name = spec.rpartition(":" if ":" in spec else ".")
    return module, name


def load(spec: str) -> Callable[..., Any]:
    module, name = split_spec(spec)
    found: object = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(found):
        raise TypeError(f"{spec} is a {type(found).__name__}, which cannot be called")
    return found


def load_file(path: Path) -> ModuleType:
    """Under a name of ours, and with its folder last on the path, so that it shadows nothing."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"zicato_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
