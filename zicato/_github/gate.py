"""Runs the gate as a step of GitHub Actions, and writes the step's summary and outputs."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

_NO_VERDICT = 2
_BAD_INPUT = 4
_STATUSES = {
    "better": (0,),
    "no_regression_shown": (0, 1),  # these two block if an improvement is required
    "unchanged": (0, 1),
    "worse": (1,),
    "undecided": (_NO_VERDICT, _BAD_INPUT),
}
"""The exit statuses that go with each verdict. Any other means that pytest failed afterwards."""


def main(cache: str) -> int:
    """Run the gate with its verdicts in the directory `cache`, and return its exit status."""
    folder = Path(tempfile.mkdtemp(prefix="zicato-gate-", dir=os.environ["RUNNER_TEMP"]))
    kept_before = set(Path(cache).rglob("*"))
    status = _run_gate(cache, folder)
    verdict = "undecided"
    summary = (
        "### zicato gate stopped: no verdict\n\n"
        f"The gate's command ended with status {status}. The job's log says why.\n"
    )
    with contextlib.suppress(OSError, ValueError, KeyError):
        found = json.loads((folder / "gate.json").read_bytes())["verdict"]
        if status in _STATUSES[found]:
            verdict, summary = found, (folder / "gate.md").read_text("utf-8")
    (folder / "summary.md").write_text(summary, "utf-8")
    outputs = {
        "verdict": verdict,
        "is-new": json.dumps(bool(set(Path(cache).rglob("*")) - kept_before)),
        "summary-file": folder / "summary.md",
    }
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    _append("GITHUB_STEP_SUMMARY", summary)
    return _NO_VERDICT if verdict == "undecided" and status <= 0 else status


def _run_gate(cache: str, folder: Path) -> int:
    """Run the user's command with the gate's flags, and return its exit status."""
    try:
        command = shlex.split(os.environ["INPUT_COMMAND"]) or ["pytest"]
        # An option that a conftest.py defines may choose the model, and the gate cannot know that.
        key = json.dumps([command, os.environ["INPUT_CACHE_KEY"]])
        flags = {
            "gate": os.environ["INPUT_BASE"],
            "cache": cache,
            "cache-key": key,
            "json": folder / "gate.json",
            "markdown": folder / "gate.md",
        }
        return subprocess.call([*command, *(f"--zicato-{k}={v}" for k, v in flags.items())])
    except (OSError, ValueError) as error:
        print(
            f"::error::The action's command cannot be run: {' '.join(str(error).split())}. "
            "Check it, and install pytest-zicato in an earlier step."
        )
        return _BAD_INPUT


def _append(variable: str, text: str) -> None:
    """Add text to the file that one of GitHub's variables names."""
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
