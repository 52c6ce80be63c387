"""The rule that a challenger must pass the project's own tests."""

from __future__ import annotations

import re

from zicato.contract.scoring import Scoring
from zicato.running.regression_suite import run_suite
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot
from zicato.tournament.gate import rule
from zicato.tournament.verdict import Rule


def suite_rule(pool: ServerPool, candidate: Snapshot, scoring: Scoring) -> Rule:
    """Run the project's tests on a candidate, and return the rule. Raises `Cancelled`."""
    result = run_suite(pool, candidate, scoring)
    reason = f"regression suite failed: `{result.command}` {result.problem}"
    if failed := re.search(r"^(?:FAILED|ERROR) (\S+)", result.output, re.MULTILINE):
        reason += f", first at {failed[1]}"
    return rule("suite", not result.problem, reason, command=result.command, output=result.output)
