"""What the terminal shows while a job runs, and of a change."""

import os
import pty
import re
import subprocess
import sys

import pytest
from lab import questions

from zicato.report.terminal.text import diff_lines


@pytest.mark.slow
def test_a_terminal_has_one_status_line_that_is_redrawn_and_then_erased(lab):
    lab.agent(
        """
        import time
        def answer(message, ctx):
            ctx.usage(1000, 10, model="gpt-4o")
            return time.sleep(0.12) or "yes"
        """
    )
    lab.board(*questions(8))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "--zicato-eval", "--color=no"]
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    subprocess.run(command, cwd=lab.root, stdout=theirs, env=variables, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        *_, running, _, after = screen.read(65536).decode().split("\r\x1b[K")
    assert re.match(
        r"[5-7] of 8 runs \| \$0\S+ \| about \d+ s left \| passing so far: \w+ 100%", running
    )
    assert "Pass rate: 100%" in after


def test_a_log_has_no_dots_and_verbose_lists_each_run(lab):
    text = lab.job("--zicato-eval").text
    assert not re.search(r"(?m)^\S*\s*[.m]{2,}|\x1b", text)
    verbose = lab.job("--zicato-eval", "-v").text
    assert (verbose.count("PASSED"), verbose.count("MISSED")) == (1, 3)


def test_the_end_of_a_long_line_is_shown_if_it_changed():
    start = "Be brief. " * 90
    old, new = diff_lines(f"-{start}Say yes.\n+{start}Say no.\n", most=25)
    assert (old.text[-8:], new.text[-7:]) == ("Say yes.", "Say no.")
    assert "characters left out" in new.text
