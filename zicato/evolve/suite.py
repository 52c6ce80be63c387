"""The project's own tests, run against a candidate in a throw-away copy."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from zicato import clock
from zicato.contract.scoring import Scoring
from zicato.mutation.snapshot import Snapshot
from zicato.redaction import Redactor
from zicato.running.host import Host
from zicato.running.isolation import reaping, wire
from zicato.running.view import View
from zicato.tournament.gate import rule
from zicato.tournament.verdict import Rule


def suite_rule(host: Host, candidate: Snapshot, scoring: Scoring) -> Rule:
    """Raises `Cancelled`."""
    project, command = host.project, scoring.regression_test_command
    with tempfile.TemporaryDirectory(dir=host.folder, ignore_cleanup_errors=True) as name:
        view, report = View(Path(name, "view"), project.root, candidate), Path(name, "report.xml")
        view.build(host.frozen, hide_answers=False)
        folder = view.folder
        given = view.environment({k: v for k, v in os.environ.items() if k[:7] != "PYTEST_"})
        environment = given | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), given.get("PATH", "")]),
            "PYTHONPATH": view.place.python_path(given.get("PYTHONPATH", "")),
            "PYTEST_ADDOPTS": shlex.join([f"--junitxml={report}", "-o", f"cache_dir={name}/cache"]),
            "ZICATO_RUN": "1",
        }
        printed = wire.Tail()
        problem = _run(host, command, folder, environment, scoring.regression_timeout_s, printed)
        if not problem and _ran_no_test(report, str(printed)):
            problem = "ran no test"
    redact = Redactor(os.environ, project.root, {folder: "."})
    shown, output = redact(shlex.join(command)), redact(str(printed))[-4000:]
    reason = f"regression suite failed: `{shown}` {problem}"
    if failed := re.search(r"^(?:FAILED|ERROR) (\S+)", output, re.MULTILINE):
        reason += f", first at {failed[1]}"
    return rule("suite", not problem, reason, command=shown, output=output)


def _run(
    host: Host,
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
            if host.cancellation.wait(watched, 0.02):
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
