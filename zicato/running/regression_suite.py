"""Run the project's own tests against a candidate, in a temporary checkout."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from zicato._util import log
from zicato._util.redaction import Redactor
from zicato.contract.scoring import Scoring
from zicato.isolation.client import Ended, Process, ServerLost
from zicato.running.checkouts.checkout import Checkout
from zicato.running.server_pool import ServerPool, split_environment
from zicato.source.snapshot import Snapshot

logger = logging.getLogger(__name__)

_PROGRAM = "zicato.isolation.command:CommandProgram"
_OUTPUT_CHARACTERS_KEPT = 4000
"""Only the end of the output is stored, since that is where test runners print their summary."""


@dataclass(frozen=True)
class SuiteResult:
    """Says how the project's tests went. Keys and this machine's paths are redacted."""

    problem: str
    """How the command failed, or the empty string if it passed."""
    command: str
    output: str


def run_suite(pool: ServerPool, candidate: Snapshot, scoring: Scoring) -> SuiteResult:
    """Run `regression_test_command` on a candidate's source. Raises `Cancelled`."""
    root = pool.project.root
    command = scoring.regression_test_command
    with tempfile.TemporaryDirectory(dir=pool.folder, ignore_cleanup_errors=True) as name:
        checkout = Checkout(Path(name, "checkout"), root, candidate)
        checkout.build(pool.frozen, hide_answers=False)
        report = Path(name, "report.xml")
        environment = _environment(checkout, report, cache_dir=Path(name, "cache"))
        problem, printed = _run_command(
            pool, command, checkout.folder, environment, scoring.regression_timeout_s
        )
        if not problem and _ran_no_test(report, printed):
            problem = "ran no test"
    logger.debug("the project's tests on %.16s: %s", candidate.digest, problem or "passed")
    redact = Redactor(os.environ, root, folders={checkout.folder: "."})
    output = redact(printed)[-_OUTPUT_CHARACTERS_KEPT:]
    return SuiteResult(problem, redact(shlex.join(command)), output)


def _environment(checkout: Checkout, report: Path, *, cache_dir: Path) -> dict[str, str]:
    """Return the command's variables: ours, less those that configure this pytest or its log."""
    inherited = checkout.environment(
        {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PYTEST_") and name != log.VARIABLE
        }
    )
    return inherited | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), inherited.get("PATH", "")]),
        "PYTHONPATH": checkout.location.python_path(inherited.get("PYTHONPATH", "")),
        "PYTEST_ADDOPTS": shlex.join([f"--junitxml={report}", "-o", f"cache_dir={cache_dir}"]),
        "ZICATO_RUN": "1",
    }


def _run_command(
    pool: ServerPool, command: list[str], cwd: Path, environment: dict[str, str], seconds: float
) -> tuple[str, str]:
    """Run a command under a fork server, and return how it failed and what it printed."""
    server_environment, _ = split_environment(os.environ)
    with contextlib.ExitStack() as stack:
        try:
            server = pool.lease(_PROGRAM, {}, server_environment)
            stack.callback(server.close)
            process = stack.enter_context(server.fork())
        except (ServerLost, OSError) as error:
            return f"could not be started ({error})", ""
        process.send((command, str(cwd), environment))
        problem = _await_command(process, seconds)
        return problem, str(process.printed)


def _await_command(process: Process, seconds: float) -> str:
    """Wait for the command, and return how it failed, or the empty string if it succeeded."""
    try:
        answer = process.receive(process.stopwatch.read() + seconds)
    except TimeoutError:
        return f"took more than {seconds:g} s"
    except Ended as ended:
        return str(ended)
    except ServerLost as error:
        return f"was interrupted ({error})"
    if "error" in answer:
        return f"could not be started ({answer['error']})"
    return f"ended with status {abs(answer['status'])}" if answer["status"] else ""


def _ran_no_test(report: Path, output: str) -> bool:
    """Return whether no test ran, going by pytest's report or else by what was printed."""
    if report.exists():
        cases = ElementTree.parse(report).iter("testcase")
        return all(case.find("skipped") is not None for case in cases)
    return re.search(r"^Ran 0 tests|\bno tests ran\b", output, re.MULTILINE) is not None
