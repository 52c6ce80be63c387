"""What the benchmarks share: running pytest on a scratch project, and printing a table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate


def run_pytest(project: Path, *arguments: str, statuses: Sequence[int] = (0,)) -> tuple[float, str]:
    """Wall seconds and output."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *arguments],
        cwd=project,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in statuses:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def evolve(project: Path, *arguments: str) -> tuple[float, dict[str, Any]]:
    """Wall seconds and the JSON result."""
    seconds, _ = run_pytest(project, "--zicato-evolve", "--zicato-json=result.json", *arguments)
    return seconds, json.loads((project / "result.json").read_text(encoding="utf-8"))


def write_board(project: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Each row is an input, and the reply that it must get."""
    entries = (
        {"id": f"e{number}", "input": text, "expectation": {"kind": "equals", "spec": expected}}
        for number, (text, expected) in enumerate(rows)
    )
    (project / "board.jsonl").write_text("".join(json.dumps(e) + "\n" for e in entries), "utf-8")


def show(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}", flush=True)
