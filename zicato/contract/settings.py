"""`[tool.zicato]` in `pyproject.toml`."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from zicato._util.importing import is_spec
from zicato._util.text import read_text
from zicato.contract.board import MarkedTest
from zicato.contract.models import parse_provider, provider_of
from zicato.contract.validation import NonNegative, Positive, Spec, Strict, Text, explain, line_of
from zicato.errors import ConfigError

PYPROJECT = "pyproject.toml"
MOST_IN_FLIGHT = 256


def _inside_project(text: str) -> str:
    path = posixpath.normpath(text.replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f'"{text}" is outside the project. Give a path relative to {PYPROJECT}.')
    return path


def _board_file(text: str) -> str:
    if not text.endswith(".jsonl"):
        raise ValueError(f'"{text}" must end in .jsonl, which is how pytest recognises a board.')
    return text


def _model(text: str) -> str:
    if re.search(r"://[^/]*@", text):
        raise ValueError("the URL holds a password. Put the key in the provider's variable.")
    if provider_of(text):
        parse_provider(text)
    elif not is_spec(text):
        raise ValueError('write "openai:MODEL[@URL]", "anthropic:MODEL" or "pkg.module:callable".')
    return text


ProjectPath = Annotated[Text, AfterValidator(_inside_project)]
ModelSpec = Annotated[str, AfterValidator(_model)]


class Settings(Strict):
    entrypoint: Spec
    mutable_trees: list[ProjectPath] = Field(default_factory=list)
    mutable_files: list[ProjectPath] = Field(default_factory=list)
    board: Annotated[str, AfterValidator(_board_file)] = "board.jsonl"
    brief: Text = "brief.md"
    scoring: Text = "scoring.json"
    workspace: Text = ".zicato"
    proposer: Text = "auto"
    proposer_timeout_seconds: Positive = 600
    harness_call_llm: ModelSpec | None = None
    auxiliary_call_llm: ModelSpec | None = None
    harness_setup: Spec | None = None
    concurrency: Annotated[int, Field(ge=1, le=MOST_IN_FLIGHT)] | None = None
    outage_patience_seconds: NonNegative = 90


@dataclass(frozen=True)
class Project:
    """The folder of a `pyproject.toml`, and its settings."""

    root: Path
    settings: Settings
    flags: Mapping[str, Any] = field(default_factory=dict)
    """The keys that the command line gave."""
    tests: Sequence[MarkedTest] = ()
    """Only pytest can find them, so the plugin fills them in."""
    tests_left_out: Sequence[str] = ()
    """A warning for each file of them that pytest does not collect."""

    @property
    def board(self) -> Path:
        return self.root / self.settings.board

    @property
    def workspace(self) -> Path:
        return self.root / self.settings.workspace

    def reloaded(self, **flags: Any) -> Project:
        """With the settings as the file has them now."""
        now = load_project(self.root, {**self.flags, **flags})
        return replace(self, settings=now.settings, flags=now.flags)

    def read_optional(self, name: str) -> str:
        """A file that is absent is empty."""
        return read_text(self.root / name, name) if (self.root / name).exists() else ""

    def where(self, key: str) -> str:
        """File and line of a key, for an error message."""
        if key in self.flags:
            return f"command line: {key}"
        text = read_text(self.root / PYPROJECT, PYPROJECT)
        return f"{PYPROJECT}:{line_of(text, ('tool.zicato', key))}: {key}"


def find_pyproject(start: Path) -> Path | None:
    candidates = (folder / PYPROJECT for folder in (start, *start.parents))
    return next((path for path in candidates if path.is_file()), None)


def load_project(start: Path, overrides: Mapping[str, Any] | None = None) -> Project:
    """The project at or above `start`. An override that is not None replaces its key."""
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
    try:
        return Settings.model_validate({**table, **flags})
    except ValidationError as error:
        raise ConfigError(
            *(
                f"command line: {message}"
                if location and location[0] in flags
                else f"{PYPROJECT}:{line_of(text, ('tool.zicato', *location))}: {message}"
                for location, message in explain(error)
            )
        ) from None
