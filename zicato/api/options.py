"""Lists the keywords of the Python API for type checkers. Each is a flag without `--zicato-`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

StrPath = str | PathLike[str]


class JobOptions(TypedDict, total=False):
    """The keywords that every job takes."""

    root: StrPath
    """A directory of the project. The default is the current one."""
    pytest_args: Sequence[str]
    """Further arguments for pytest, such as `["-k", "refund"]`."""
    max_runs: int | None
    max_tokens: int | None
    max_usd: float | None
    max_seconds: float | None
    concurrency: int | None
    seed: int | None
    harness_call_llm: str | None
    auxiliary_call_llm: str | None
    workspace: StrPath | None
    json: StrPath | None
    markdown: StrPath | None


class CompareOptions(JobOptions, total=False):
    """The keywords of `zicato.compare`."""

    replicates: int | None
    tolerance: float | None
    fail_under: float | None
    mode: Literal["fast", "full"] | None
    report: StrPath | None


class EvalOptions(CompareOptions, total=False):
    """The keywords of `zicato.evaluate`."""

    regrade: str | None


class GateOptions(JobOptions, total=False):
    """The keywords of `zicato.gate`."""

    require: Literal["no-regression", "improvement"] | None
    base_python: StrPath | None
    cache: StrPath | None
    cache_key: str | None
    report: StrPath | None


class EvolveOptions(JobOptions, total=False):
    """The keywords of `zicato.evolve`."""

    rounds: int | None
    mode: Literal["fast", "full"] | None
    proposer: str | None
    candidate: str | Sequence[str] | None
    rebase: bool
    epoch: str | None
    epoch_name: str | None
    no_auto_epoch: bool
    tournament_structure: str | None
    tournament_param: str | Sequence[str] | None
