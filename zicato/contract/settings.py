"""Reads the `[tool.zicato]` table of `pyproject.toml`."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from zicato._util.text_files import read_text
from zicato.contract.board import MarkedTest
from zicato.contract.points import PointSpec, by_dotted_id
from zicato.contract.prices import Price
from zicato.contract.validation import (
    ModelSpec,
    NonNegative,
    Positive,
    ProjectPath,
    Spec,
    Strict,
    Text,
    explain,
    line_of,
)
from zicato.contract.variants import VariantName, VariantSpec
from zicato.errors import ConfigError

PYPROJECT = "pyproject.toml"
MAX_CONCURRENCY = 256
"""The highest `concurrency`. Each run in flight takes a thread and at least one process."""


def _board_file(text: str) -> str:
    if not text.endswith(".jsonl"):
        raise ValueError(f'"{text}" must end in .jsonl, which is how pytest recognises a board.')
    return text


class Settings(Strict):
    """Holds the keys of `[tool.zicato]`."""

    entrypoint: Spec
    mutable_trees: list[ProjectPath] = Field(default_factory=list)
    mutable_files: list[ProjectPath] = Field(default_factory=list)
    points: Annotated[dict[Text, PointSpec], BeforeValidator(by_dotted_id)] = Field(
        default_factory=dict
    )
    board: Annotated[str, AfterValidator(_board_file)] = "board.jsonl"
    brief: Text = "brief.md"
    scoring: Text = "scoring.json"
    workspace: Text = ".zicato"
    proposer: Text = "auto"
    proposer_timeout_seconds: Positive = 600
    harness_call_llm: ModelSpec | None = None
    auxiliary_call_llm: ModelSpec | None = None
    harness_setup: Spec | None = None
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] | None = None
    outage_patience_seconds: NonNegative = 90
    record_content: bool = True
    ignore: list[ProjectPath] = Field(default_factory=list)
    prices: dict[Text, Price] = Field(default_factory=dict)
    variants: dict[VariantName, VariantSpec] = Field(default_factory=dict)


@dataclass(frozen=True)
class Project:
    """Holds the folder of a `pyproject.toml` and its settings."""

    root: Path
    settings: Settings
    flags: Mapping[str, Any] = field(default_factory=dict)
    """The settings that were given on the command line."""
    tests: Sequence[MarkedTest] = ()
    """The marked tests. Only pytest can find them, so the plugin fills them in."""
    tests_left_out: Sequence[str] = ()
    """A warning for each file that has marked tests but that pytest does not collect."""

    @property
    def board(self) -> Path:
        return self.root / self.settings.board

    @property
    def workspace(self) -> Path:
        return self.root / self.settings.workspace

    def reloaded(self, **flags: Any) -> Project:
        """Return this project with the settings that the file has now, overridden by `flags`."""
        now = load_project(self.root, overrides={**self.flags, **flags})
        return replace(self, settings=now.settings, flags=now.flags)

    def read_optional(self, name: str) -> str:
        """Return the text of a file in the project, or the empty string if it does not exist."""
        return read_text(self.root / name, name) if (self.root / name).exists() else ""

    def where(self, key: str, *inner: str) -> str:
        """Return where a setting, or a key within it, was given, to begin an error message with."""
        if key in self.flags:
            return f"command line: {key}"
        line = line_of(read_text(self.root / PYPROJECT, PYPROJECT), ("tool.zicato", key, *inner))
        return f"{PYPROJECT}:{line}: {'.'.join((key, *inner))}"


def find_pyproject(start: Path) -> Path | None:
    """Return the nearest `pyproject.toml` at or above `start`, if there is one."""
    candidates = (folder / PYPROJECT for folder in (start, *start.parents))
    return next((path for path in candidates if path.is_file()), None)


def load_project(start: Path, *, overrides: Mapping[str, Any] | None = None) -> Project:
    """Load the project at or above `start`. Each override that is not None replaces its setting."""
    remedy = "Run `zicato init --entrypoint pkg.module:function` in the project's folder."
    if (path := find_pyproject(start)) is None:
        raise ConfigError(f"no {PYPROJECT} at or above {start}. {remedy}")
    text = read_text(path, PYPROJECT)
    try:
        table = tomllib.loads(text).get("tool", {}).get("zicato")
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{PYPROJECT}: not valid TOML: {error}.") from None
    if not isinstance(table, dict):
        raise ConfigError(f"{path} has no [tool.zicato] table. {remedy}")
    flags = {key: value for key, value in (overrides or {}).items() if value is not None}
    return Project(path.parent, parse_settings(table, text, flags), flags)


def parse_settings(table: Mapping[str, Any], text: str, flags: Mapping[str, Any]) -> Settings:
    """Validate `table` overridden by `flags`. `text` is the file, for line numbers in errors."""
    try:
        return Settings.model_validate({**table, **flags})
    except ValidationError as error:
        problems = []
        for location, message in explain(error):
            if location and location[0] in flags:
                problems.append(f"command line: {message}")
            else:
                line = line_of(text, ("tool.zicato", *location))
                problems.append(f"{PYPROJECT}:{line}: {message}")
        raise ConfigError(*problems) from None
