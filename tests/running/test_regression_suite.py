"""The project's own tests run under a fork server, which cleans up after them."""

import contextlib
import sys
import tempfile
from pathlib import Path

import pytest
from lab import alive, wait_until

from zicato.contract.scoring import Scoring
from zicato.contract.settings import Project, Settings
from zicato.isolation.client import socket_parent
from zicato.running.regression_suite import run_suite
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot


@pytest.fixture
def run_script(lab):
    project = Project(lab.root, Settings.model_validate(lab.settings))
    with (
        tempfile.TemporaryDirectory(dir=socket_parent()) as folder,
        contextlib.closing(ServerPool(project, Path(folder))) as pool,
    ):

        def run(script):
            scoring = Scoring(regression_test_command=[sys.executable, "-c", script])
            return run_suite(pool, Snapshot({"agent/core.py": b""}), scoring)

        yield run


def test_a_daemon_that_the_tests_start_is_killed(run_script):
    result = run_script(
        "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid)"
    )
    assert result.problem == ""
    wait_until(lambda: not alive(int(result.output)))


def test_the_end_of_a_long_output_is_kept(run_script):
    result = run_script("print('x' * 500_000); raise SystemExit('the last words')")
    assert result.problem == "ended with status 1"
    assert "the last words" in result.output


def test_a_command_that_is_killed_fails(run_script):
    assert run_script("import os; os.kill(os.getpid(), 9)").problem == "ended with status 9"
