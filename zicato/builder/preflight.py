"""Measures a draft by running the ordinary preflight job in a scratch copy of the workspace."""

from __future__ import annotations

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from zicato._util.text import shorten
from zicato.builder.assessment import PREFLIGHT_POINTS, PREFLIGHT_SWEEPS
from zicato.builder.draft import Draft, Json
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.flags import AUDIT_COMMAND
from zicato.workspace import files

logger = logging.getLogger(__name__)

_NOT_NEEDED = ("drafts", "epochs/*/screen", "epochs/*/report.html", "epochs/*/generations/*/runs")
"""The parts of the workspace that are not copied, because they may be large."""


def preflight(project: Project, draft: Draft, max_runs: int) -> Json:
    """Run the preflight in a pytest subprocess, and return its results. Raises `ConfigError`.

    The job needs the workspace for its champion. It gets a copy, because the draft may roll the
    epoch.
    """
    with tempfile.TemporaryDirectory(prefix="zicato-") as folder:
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
        job = {"runs": PREFLIGHT_SWEEPS, "points": PREFLIGHT_POINTS, "draft": str(texts)}
        flags = {
            "command": json.dumps([AUDIT_COMMAND, job]),
            "workspace": workspace,
            "proposer": draft.proposer,
            "max-runs": max_runs,
            "json": result,
        }
        arguments = [f"--zicato-{name}={value}" for name, value in flags.items()]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *arguments],
            cwd=project.root,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        logger.debug("the preflight's pytest exited with status %d", done.returncode)
        found = json.loads(result.read_bytes()) if result.exists() else {}
    if found.get("verdict") is None:
        cause = found.get("stopped") or done.stderr.strip() or done.stdout.strip()
        raise ConfigError(f"the preflight could not measure the draft: {shorten(cause, 2_000)}")
    kept = ("verdict", "delta_std", "max_abs_delta", "recommended_margin", "signal", "probes")
    return {key: found[key] for key in (*kept, "findings", "runs", "usage")}
