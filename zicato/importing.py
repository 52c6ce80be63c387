"""Users' callables, named as `pkg.mod:name` or `pkg.mod.name`."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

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
