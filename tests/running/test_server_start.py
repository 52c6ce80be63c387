"""A harness's server skips slow imports, and behaves as if it had made them."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

import pytest
from lab import entry

from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.contract.settings import Project, Settings
from zicato.isolation.client import socket_parent
from zicato.running.executor import Executor
from zicato.running.harness.program import calling_convention
from zicato.running.record import RunRequest
from zicato.running.server_pool import ServerPool


@pytest.mark.cold_start
def test_a_plain_harness_pays_for_no_slow_module(lab):
    lab.agent(
        """
        import gc, sys

        def answer(message, ctx):
            assert not {"dataclasses", "inspect", "pathlib"} & set(sys.modules)
            assert gc.isenabled()
            assert ctx.scratch_dir.is_dir()
            return "yes"
        """
    )
    project = Project(lab.root, Settings.model_validate(lab.settings))
    with (
        tempfile.TemporaryDirectory(dir=socket_parent()) as folder,
        contextlib.closing(ServerPool(project, Path(folder))) as pool,
    ):
        executor = Executor(pool, Board([Entry(id="q1", input="1")]), Scoring())
        record = executor.run(RunRequest("worktree", "q1", 0, 0), os.environ)
    assert (record.error, record.final_output) == ("", "yes")


@pytest.mark.cold_start
def test_a_project_cannot_shadow_a_module_that_is_imported_on_demand(lab):
    lab.board(entry("q1"))
    for name in ("ast", "ipaddress"):  # inspect and pathlib import these
        lab.write(f"{name}.py", "raise RuntimeError('the project was imported')")
    lab.agent("def answer(message, ctx=None): return ctx.scratch_dir.is_dir() and 'yes'")
    lab.pytest("board.jsonl").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "parameters",
    [
        "message",
        "message, other",
        "message, other, /",
        "message=None",
        "message, temperature=0",
        "message, context=None",
        "message, *, ctx",
        "message, *, other=0",
        "message, *rest, **named",
        "message, other, *, ctx=None",
        "*rest",
    ],
)
def test_the_shortcut_for_plain_functions_agrees_with_their_signature(parameters):
    plain = eval(f"lambda {parameters}: None")
    wrapped = functools.wraps(plain)(lambda *arguments, **named: None)
    assert calling_convention(plain) is calling_convention(wrapped)
