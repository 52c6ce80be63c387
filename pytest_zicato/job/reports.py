"""Tests that the controller reports itself, so that the terminal and JUnit tell the whole story."""

from __future__ import annotations

from typing import Any, Literal

import pytest

_PHASES: list[Literal["setup", "call", "teardown"]] = ["setup", "call", "teardown"]


def report_test(
    config: pytest.Config,
    path: str,
    name: str,
    outcome: Literal["passed", "failed", "skipped"],
    text: str,
    **extra: Any,
) -> None:
    nodeid, location = f"{path}::{name}", (path, 0, name)
    explanation = {"passed": None, "failed": text, "skipped": (path, 0, text)}[outcome]
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in _PHASES:
        result: Any = (outcome, explanation) if when == "call" else ("passed", None)
        report = pytest.TestReport(nodeid, location, {}, result[0], result[1], when, **extra)
        config.hook.pytest_runtest_logreport(report=report)
