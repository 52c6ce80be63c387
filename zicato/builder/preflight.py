"""Measures a draft by running the ordinary preflight job in a scratch copy of the workspace."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from zicato._util.text import shorten
from zicato.builder import run_counter
from zicato.builder.comparing import effective_scoring
from zicato.builder.draft import Draft, Json, Rejected
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.flags import AUDIT_COMMAND, as_arguments
from zicato.jobs.audit.job import PROBE_SWEEPS
from zicato.workspace import files

logger = logging.getLogger(__name__)

_SIZES = [(5, 3), (5, 2), (4, 2), (4, 1), (3, 1), (2, 1)]
"""The passes that measure noise, and the points that are made worse, from best to cheapest."""
FULL_SWEEPS = _SIZES[0][0] + PROBE_SWEEPS * _SIZES[0][1]
_POLL_SECONDS = 0.2
_NOT_NEEDED = ("drafts", "epochs/*/screen", "epochs/*/report.html", "epochs/*/generations/*/runs")
"""The parts of the workspace that are not copied, because they may be large."""


class PreflightSize(NamedTuple):
    """Says how much a preflight measures, and the most runs that this takes."""

    sweeps: int
    points: int
    runs: int

    @classmethod
    def within(cls, max_runs: int, *, full_runs: int) -> PreflightSize:
        """Return the best size that fits a limit, or raise `Rejected`."""
        entries = full_runs // FULL_SWEEPS
        sizes = [cls(a, b, (a + PROBE_SWEEPS * b) * entries) for a, b in _SIZES]
        if max_runs < sizes[-1].runs:
            needs = f"the smallest preflight takes {sizes[-1].runs:,} runs"
            raise Rejected.at("max_runs", f"{needs}, so nothing was spent. Raise the limit.")
        return next(size for size in sizes if size.runs <= max_runs)


@dataclass
class Progress:
    """Lets another thread watch a preflight, and cancel it."""

    done: int = 0
    planned: int = 0
    cancelled: threading.Event = field(default_factory=threading.Event)


def preflight(project: Project, draft: Draft, size: PreflightSize, progress: Progress) -> Json:
    """Run the preflight in a pytest subprocess, and return its results. Raises `ConfigError`.

    The job needs the workspace for its champion. It gets a copy, because the draft may roll the
    epoch.
    """
    progress.planned = size.runs
    with _alone(project), tempfile.TemporaryDirectory(prefix="zicato-") as folder:
        workspace = Path(folder, "w")
        texts = Path(folder, "draft.json")
        result = Path(folder, "result.json")
        unwanted = {path for pattern in _NOT_NEEDED for path in project.workspace.glob(pattern)}
        shutil.copytree(
            project.workspace,
            workspace,
            ignore=lambda where, names: [name for name in names if Path(where, name) in unwanted],
        )
        files.write_text(texts, json.dumps(asdict(draft.texts)))
        job = {"runs": size.sweeps, "points": size.points, "draft": str(texts)}
        flags = {
            "command": json.dumps([AUDIT_COMMAND, job]),
            "workspace": workspace,
            "proposer": draft.proposer,
            "max_runs": size.runs,
            "json": result,
        }
        printed = _run_pytest(as_arguments(flags), project.root, Path(folder), progress)
        found = json.loads(result.read_bytes()) if result.exists() else {}
    if progress.cancelled.is_set():
        raise ConfigError(f"the preflight was cancelled after {progress.done:,} runs.")
    if found.get("verdict") is None:
        cause = found.get("stopped") or printed
        raise ConfigError(f"the preflight could not measure the draft: {shorten(cause, 2_000)}")
    kept = ("verdict", "delta_std", "max_abs_delta", "recommended_margin", "signal", "probes")
    replicates = effective_scoring(draft)["tournament"]["params"]["replicates"]
    return {key: found[key] for key in (*kept, "findings", "runs", "usage")} | {
        "replicates": replicates
    }


@contextlib.contextmanager
def _alone(project: Project) -> Iterator[None]:
    """Hold a lock for the block, so that a second click or a second client does not pay twice."""
    lock = FileLock(project.workspace / "drafts" / ".preflight.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ConfigError("a preflight is already running. Wait for it, or cancel it.") from None
    try:
        yield
    finally:
        lock.release()


def _run_pytest(arguments: list[str], root: Path, scratch: Path, progress: Progress) -> str:
    """Run pytest until it ends or is cancelled, and return what it printed."""
    counter, log = scratch / "runs", scratch / "log"
    counter.touch()
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-m", "pytest", "-q", "-p", run_counter.__name__, *arguments],
            cwd=root,
            env=os.environ | {"PYTHONIOENCODING": "utf-8", run_counter.VARIABLE: str(counter)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        while process.poll() is None and not progress.cancelled.wait(_POLL_SECONDS):
            progress.done = counter.stat().st_size
        process.send_signal(signal.SIGINT)  # It does nothing to a process that has ended.
    progress.done = counter.stat().st_size
    logger.debug("the preflight's pytest exited with status %d", process.returncode)
    return log.read_text("utf-8", errors="replace").strip()
