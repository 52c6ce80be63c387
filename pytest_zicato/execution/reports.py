"""Reports a test that no item ran, so that the terminal and JUnit XML still show it."""

from __future__ import annotations

from typing import Any, Literal

import pytest

Outcome = Literal["passed", "failed", "skipped"]

_PHASES: list[Literal["setup", "call", "teardown"]] = ["setup", "call", "teardown"]


def report_test(
    config: pytest.Config, path: str, name: str, outcome: Outcome, text: str, **attributes: Any
) -> None:
    """Log all three phases of the test `path::name`. `text` says why it failed or was skipped."""
    nodeid = f"{path}::{name}"
    location = (path, 0, name)
    explanation: Any = {"passed": None, "failed": text, "skipped": (path, 0, text)}[outcome]
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in _PHASES:
        report = pytest.TestReport(
            nodeid,
            location,
            keywords={},
            outcome=outcome if when == "call" else "passed",
            longrepr=explanation if when == "call" else None,
            when=when,
            **attributes,
        )
        config.hook.pytest_runtest_logreport(report=report)
