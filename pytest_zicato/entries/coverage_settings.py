"""Passes the settings of coverage.py on to runs, so that pytest-cov measures the harness."""

from __future__ import annotations

import os
import sys
from typing import Any


def coverage_settings() -> dict[str, Any] | None:
    """Return the arguments for a run's own `Coverage`, or None if nothing is being measured."""
    if (running := _running_coverage()) is None:
        return None
    names = ("branch", "include", "omit", "source_pkgs", "concurrency")
    settings = {name: running.get_option(f"run:{name}") or None for name in names}
    # Paths must be absolute, since a run works in the project's directory and pytest may not.
    settings["source"] = [
        os.path.abspath(name) if os.path.isdir(name) else name
        for name in running.get_option("run:source") or []
    ] or None
    settings["data_file"] = os.path.abspath(running.get_option("run:data_file"))
    return settings


def expect_no_coverage_here() -> None:
    """Silence coverage's warnings that this process, unlike its runs, never imports the harness."""
    if running := _running_coverage():
        disabled = running.get_option("run:disable_warnings")
        running.set_option(
            "run:disable_warnings", [*disabled, "no-data-collected", "module-not-imported"]
        )


def _running_coverage() -> Any:
    return sys.modules["coverage"].Coverage.current() if "coverage" in sys.modules else None
