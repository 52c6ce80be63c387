"""Defines the tables of `[tool.zicato.variants]`, each of which names a version to compare."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from zicato.contract.validation import ModelSpec, Spec, Strict, Text

WORKTREE = "worktree"
"""The name of the working tree, wherever a version can be named."""


def _variant_name(name: str) -> str:
    if name == WORKTREE:
        raise ValueError(f'"{WORKTREE}" means your files as they are. Choose another name.')
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError('a name may hold only letters, digits, "_", "-" and ".".')
    return name


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[^=\s\0]+", name):
        raise ValueError("is not the name of an environment variable.")
    return name


def _variable_value(value: str) -> str:
    if "\0" in value:
        raise ValueError("an environment variable cannot hold a null character.")
    return value


def _as_texts(table: Any) -> Any:
    """Return a table with its numbers and booleans as text, and its dotted keys joined again.

    TOML reads `router.prompt = "..."` as a table within the table, unless the key is quoted.
    """

    def pairs(inner: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in inner.items():
            if isinstance(value, dict):
                yield from pairs(value, f"{prefix}{key}.")
            else:
                yield prefix + key, json.dumps(value) if isinstance(value, int | float) else value

    return dict(pairs(table, "")) if isinstance(table, dict) else table


VariantName = Annotated[str, AfterValidator(_variant_name)]
_Variables = dict[
    Annotated[str, AfterValidator(_variable_name)], Annotated[str, AfterValidator(_variable_value)]
]


class VariantSpec(Strict):
    """Says how a variant differs from its source."""

    source: Text = WORKTREE
    """The working tree, a git ref or a generation."""
    env: Annotated[_Variables, BeforeValidator(_as_texts)] = Field(default_factory=dict)
    points: Annotated[dict[str, str], BeforeValidator(_as_texts)] = Field(default_factory=dict)
    """The new content of mutation points, by id."""
    harness_call_llm: ModelSpec | None = None
    entrypoint: Spec | None = None
