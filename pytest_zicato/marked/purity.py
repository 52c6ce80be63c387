"""Tells whether a function can look at anything besides its arguments and constants."""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

_DATA = (str, bytes, int, float, tuple, list, dict, set, frozenset, re.Pattern, type(None))
_PURE_MODULES = ("json", "re", "math", "string", "pytest")
_IMPURE_BUILTINS = ("open", "eval", "exec", "__import__", "globals", "input")


@functools.cache
def is_pure(function: Callable[..., Any]) -> bool:
    """Return whether a function, and each that it names, uses only data and harmless libraries."""
    pending, seen = [function], {function}
    while pending:
        current = pending.pop()
        if not isinstance(current, FunctionType) or current.__closure__:
            return False
        for name in _global_names(current.__code__):
            value = current.__globals__.get(name, vars(builtins).get(name))
            if name in _IMPURE_BUILTINS:
                return False
            if name not in current.__globals__ or _is_harmless(value):
                continue
            if not inspect.isfunction(value):
                return False
            if value not in seen:
                seen.add(value)
                pending.append(value)
    return True


def _is_harmless(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _PURE_MODULES
    return isinstance(value, _DATA) or (isinstance(value, type) and issubclass(value, BaseModel))


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that code reads, without those that pytest's rewriting adds."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield "__import__"
        elif instruction.opname == "LOAD_GLOBAL" and not instruction.argval.startswith("@"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
