"""What ZICATO_DEBUG shows, and that nothing is shown without it."""

import logging
import os
import re
import subprocess
import sys

import pytest
from lab import entry, wait_until

KEY = "a-dummy-value-for-this-test"

SCRIPT = """
import logging, os
from zicato._util.log import enable_if_requested

enable_if_requested()
os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # as pytest's capture does
enable_if_requested()
for name in ("zicato.engine", "pytest_zicato.plugin", "other"):
    logging.getLogger(name).debug("hello")
"""


def logged_with(value):
    environment = os.environ | {"ZICATO_DEBUG": value}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_our_records_reach_standard_error_once_with_time_and_process():
    line = r"\d\d:\d\d:\d\d\.\d{3} \[\d+\] (\S+): hello"
    names = [re.fullmatch(line, text)[1] for text in logged_with("1").stderr.splitlines()]
    assert names == ["zicato.engine", "pytest_zicato.plugin"]


@pytest.mark.parametrize("value", ["", "0"])
def test_nothing_is_logged_without_the_switch(value):
    assert logged_with(value).stderr == ""


@pytest.fixture
def server_output(lab, monkeypatch, caplog):
    """Returns what the fork servers have printed to the log so far."""
    lab.board(entry("q1"))
    monkeypatch.setenv("ZICATO_DEBUG", "1")
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    # The plugin must not leave this process's loggers switched on for later tests.
    monkeypatch.setattr("zicato._util.log._LOGGERS", ("unused-in-tests",))
    caplog.set_level(logging.DEBUG, "zicato.isolation.server_output")
    return lambda: caplog.text


@pytest.mark.cold_start
def test_what_a_harness_prints_at_import_is_logged_without_keys(lab, server_output):
    lab.agent(
        """
        import os
        print("connecting with", os.environ["SERVICE_API_KEY"])
        def answer(message): return "yes"
        """
    )
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    wait_until(lambda: "connecting with [redacted]" in server_output())
    assert KEY not in server_output()


@pytest.mark.cold_start
def test_the_traceback_of_a_failed_import_is_logged(lab, server_output):
    lab.agent("answer = None\nraise ValueError('no such model')")
    assert lab.pytest("board.jsonl").ret != 0
    wait_until(lambda: "ValueError: no such model" in server_output())
