"""The project's own tests, run against a candidate in a throw-away copy."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from zicato.contract.scoring import Scoring
from zicato.mutation.snapshot import Snapshot, source_paths
from zicato.redaction import Redactor
from zicato.running import view
from zicato.running.host import Host
from zicato.running.isolation import reaping, wire
from zicato.tournament.gate import rule
from zicato.tournament.verdict import Rule

# Every Python that the command starts runs this first, so none can import an installed copy.
_SITECUSTOMIZE = "import runpy\nrunpy.run_path({finder!r})['install'](*{arguments!r})\n"


def suite_rule(host: Host, candidate: Snapshot, scoring: Scoring) -> Rule:
    """Raises `Cancelled`."""
    project, command = host.project, scoring.regression_test_command
    paths = {*source_paths(project, ["."]), "pyproject.toml"} - host.working_source
    copy = Snapshot(
        {path: (project.root / path).read_bytes() for path in paths} | {**candidate.files}
    )
    with tempfile.TemporaryDirectory(dir=host.folder, ignore_cleanup_errors=True) as name:
        folder, report = Path(name, "project"), Path(name, "report.xml")
        view.build_view(project, copy, host.working_source, folder)
        search_path = [p for p in view.search_path(project.root, folder) if p.startswith(name)]
        claims = view.claims(candidate.files, folder, search_path)
        finder = str(Path(wire.__file__).with_name("finder.py"))
        Path(name, "sitecustomize.py").write_text(
            _SITECUSTOMIZE.format(
                finder=finder, arguments=(claims, str(project.root), str(folder))
            ),
            "utf-8",
        )
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
            "PYTHONPATH": os.pathsep.join([name, *search_path, os.environ.get("PYTHONPATH", "")]),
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
    deadline = time.monotonic() + seconds
    with process, contextlib.ExitStack() as stack:
        stack.callback(reaping.kill_group, process.pid)
        assert process.stdout is not None
        watched = [process.stdout.fileno()]
        while time.monotonic() < deadline:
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
