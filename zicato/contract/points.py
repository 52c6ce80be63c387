"""Defines the tables of `[tool.zicato.points]`, each of which declares a mutation point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zicato.contract.validation import ProjectPath, Strict, Text


class PointSpec(Strict):
    """Says which lines of a file are a point. The other keys are the attributes of a marker."""

    file: ProjectPath
    after: Text | None = None
    """The point starts below the line that has this text, or else at the top of the file."""
    before: Text | None = None
    """The point ends above the next line that has this text, or else at the end of the file."""
    min: int | float | None = None
    max: int | float | None = None
    enum: str | None = None
    required_placeholders: str | None = None
    role: str | None = None
    examples: str | None = None
    format: str | None = None

    @property
    def attributes(self) -> dict[str, str]:
        given = self.model_dump(exclude={"file", "after", "before"}, exclude_none=True)
        return {name: str(value) for name, value in given.items()}


def by_dotted_id(tables: Any) -> Any:
    """Return the tables by their whole ids. TOML reads `[points.a.b]` as a table in a table."""

    def pairs(inner: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, table in inner.items():
            if (
                isinstance(table, dict)
                and table
                and all(isinstance(v, dict) for v in table.values())
            ):
                yield from pairs(table, f"{prefix}{key}.")
            else:
                yield prefix + key, table

    return dict(pairs(tables, "")) if isinstance(tables, dict) else tables
