"""Starts pytest for a job, waits for it, and returns its result."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, Unpack

from pydantic import TypeAdapter

from zicato.api.options import CompareOptions, EvalOptions, EvolveOptions, GateOptions
from zicato.api.results import EvalResult, EvolveResult, GateResult
from zicato.errors import ConfigError, suggest
from zicato.flags import as_arguments

R = TypeVar("R", bound=EvalResult | GateResult | EvolveResult)

_PATHS = ("workspace", "json", "markdown", "report", "cache")
"""These are relative to the caller's directory, as any path in Python is, and not to `root`."""
_ONLY_PROGRESS = ("-q", "--no-summary", "--color=no")
_LINES_KEPT = 60
"""How much of pytest's last output an error quotes."""
_SECONDS_TO_STOP = 2
"""Ctrl-C usually reaches pytest too. If it is still running after this long, it is sent one."""


def evaluate(**options: Unpack[EvalOptions]) -> EvalResult:
    """Score the working tree, as `pytest --zicato-eval` does."""
    return _run(EvalResult, EvalOptions, options, eval=True)


def compare(*variants: str, **options: Unpack[CompareOptions]) -> EvalResult:
    """Score the variants and compare each with the first, as `pytest --zicato-compare` does."""
    if not variants or not all(isinstance(name, str) for name in variants):
        raise TypeError('name the variants, as in zicato.compare("worktree", "small")')
    return _run(EvalResult, CompareOptions, options, compare=",".join(variants))


def gate(ref: str, **options: Unpack[GateOptions]) -> GateResult:
    """Decide whether the working tree is worse than a git ref, as `pytest --zicato-gate` does."""
    return _run(GateResult, GateOptions, options, gate=ref)


def evolve(**options: Unpack[EvolveOptions]) -> EvolveResult:
    """Propose changes and promote the better ones, as `pytest --zicato-evolve` does."""
    return _run(EvolveResult, EvolveOptions, options, evolve=True)


def _run(kind: type[R], known: Any, options: Mapping[str, Any], **mode: object) -> R:
    """Run the job that `mode` starts, with the `options` that the TypedDict `known` lists.

    Raises `ConfigError` for bad input, and `RuntimeError` if pytest ends without a result.
    """
    for name in options.keys() - known.__optional_keys__:
        raise TypeError(f'there is no option "{name}". {suggest(name, known.__optional_keys__)}')
    flags = dict(options)
    root = Path(flags.pop("root", "."))
    arguments = flags.pop("pytest_args", ())
    if isinstance(arguments, str):
        raise TypeError('pytest_args is a list, such as ["-k", "refund"]')
    if not root.is_dir():
        raise ConfigError(f"root={root}: no such directory.")
    flags |= {name: os.path.abspath(flags[name]) for name in _PATHS if flags.get(name)}
    if os.path.dirname(flags.get("base_python") or ""):  # a bare name is looked up on PATH
        flags["base_python"] = os.path.abspath(flags["base_python"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        own = as_arguments(mode | flags | {"export": path})
        status, output = _run_pytest([*_ONLY_PROGRESS, *own, *arguments], root)
        exported = json.loads(path.read_bytes()) if path.exists() else None
    if status == 4:
        raise ConfigError(exported["data"]["stopped"] if exported else output)
    if exported is None:
        raise RuntimeError(f"pytest ended with status {status}, and without a result:\n{output}")
    data = exported["data"]
    fields = {**data, "usd": data["usage"]["usd"], "exit_status": status, "_exported": exported}
    return TypeAdapter(kind).validate_python(fields)


def _run_pytest(arguments: list[str], root: Path) -> tuple[int, str]:
    """Run pytest and show its progress on standard error. Return its status and its last lines.

    A notebook does not show what a child process prints, so the output is passed on from here.
    """
    last_lines: deque[str] = deque(maxlen=_LINES_KEPT)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=root,
        env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                last_lines.append(line.removeprefix("ERROR: "))
                print(line, end="", file=sys.stderr, flush=True)
        except KeyboardInterrupt:
            try:
                process.communicate(timeout=_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
                process.communicate()
            raise
    return process.returncode, "".join(last_lines).strip()
