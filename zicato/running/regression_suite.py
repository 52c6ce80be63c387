"""The project's own tests, run against a candidate in a throw-away copy."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from zicato._util import clock
from zicato._util.redaction import Redactor
from zicato.contract.scoring import Scoring
from zicato.isolation import reaping, wire
from zicato.running.checkouts.checkout import Checkout
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot


@dataclass(frozen=True)
class SuiteResult:
    """How the project's tests went. Keys and this machine's paths are redacted."""

    problem: str
    """How the command failed, or the empty string if it passed."""
    command: str
    output: str


def run_suite(pool: ServerPool, candidate: Snapshot, scoring: Scoring) -> SuiteResult:
    """Run `regression_test_command` on a candidate's source. Raises `Cancelled`."""
    project, command = pool.project, scoring.regression_test_command
    with tempfile.TemporaryDirectory(dir=pool.folder, ignore_cleanup_errors=True) as name:
        checkout, report = (
            Checkout(Path(name, "view"), project.root, candidate),
            Path(name, "report.xml"),
        )
        checkout.build(pool.frozen, hide_answers=False)
        folder = checkout.folder
        given = checkout.environment({k: v for k, v in os.environ.items() if k[:7] != "PYTEST_"})
        environment = given | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), given.get("PATH", "")]),
            "PYTHONPATH": checkout.place.python_path(given.get("PYTHONPATH", "")),
            "PYTEST_ADDOPTS": shlex.join([f"--junitxml={report}", "-o", f"cache_dir={name}/cache"]),
            "ZICATO_RUN": "1",
        }
        printed = wire.Tail()
        problem = _run(pool, command, folder, environment, scoring.regression_timeout_s, printed)
        if not problem and _ran_no_test(report, str(printed)):
            problem = "ran no test"
    redact = Redactor(os.environ, project.root, {folder: "."})
    return SuiteResult(problem, redact(shlex.join(command)), redact(str(printed))[-4000:])


def _run(
    pool: ServerPool,
    command: list[str],
    folder: Path,
    environment: dict[str, str],
    seconds: float,
    printed: wire.Tail,
) -> str:
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return f"could not be started ({error.strerror})"
    stopwatch = clock.Stopwatch()
    with process, contextlib.ExitStack() as stack:
        stack.callback(reaping.kill_group, process.pid)
        assert process.stdout is not None
        watched = [process.stdout.fileno()]
        while stopwatch.read() < seconds:
            if pool.cancellation.wait(watched, 0.02):
                printed.add(chunk := os.read(watched[0], 2**16))
                watched = watched if chunk else []
            elif ended := os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return f"ended with status {ended.si_status}" if ended.si_status else ""
    return f"took more than {seconds:g} s"


def _ran_no_test(report: Path, output: str) -> bool:
    if report.exists():
        cases = ElementTree.parse(report).iter("testcase")
        return all(case.find("skipped") is not None for case in cases)
    return re.search(r"^Ran 0 tests|\bno tests ran\b", output, re.MULTILINE) is not None
