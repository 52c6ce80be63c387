"""Measuring a draft: the real preflight, in a scratch copy of the workspace."""

from __future__ import annotations

import json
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
from zicato.workspace import files

_NOT_NEEDED = ("drafts", "epochs/*/screen", "epochs/*/report.html", "epochs/*/generations/*/runs")


def preflight(project: Project, draft: Draft, max_runs: int) -> Json:
    """The copy holds the champion, and may roll its epoch without any harm."""
    with tempfile.TemporaryDirectory(prefix="zicato-") as folder:
        workspace, texts, result = (
            Path(folder, name) for name in ("w", "draft.json", "result.json")
        )
        unwanted = {path for pattern in _NOT_NEEDED for path in project.workspace.glob(pattern)}
        shutil.copytree(
            project.workspace,
            workspace,
            ignore=lambda where, names: [name for name in names if Path(where, name) in unwanted],
        )
        files.write_text(texts, json.dumps(asdict(draft.texts)))
        job = {"runs": PREFLIGHT_SWEEPS, "points": PREFLIGHT_POINTS, "draft": str(texts)}
        flags = {
            "command": json.dumps(["calibrate", job]),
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
        found = json.loads(result.read_bytes()) if result.exists() else {}
    if found.get("verdict") is None:
        cause = found.get("stopped") or done.stderr.strip() or done.stdout.strip()
        raise ConfigError(f"the preflight could not measure: {shorten(cause, 2_000)}")
    kept = ("verdict", "delta_std", "max_abs_delta", "recommended_margin", "signal", "probes")
    return {key: found[key] for key in (*kept, "findings", "runs", "usage")}
