"""Beside the plugins that a repo is likely to have, with warnings as errors."""

import shutil

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions

STRICT = ("--strict-markers", "-W", "error", "-o", "asyncio_default_fixture_loop_scope=function")
ALL = (*STRICT, "--cov=agent", "--timeout=60", "--reruns=2", "--asyncio-mode=auto")
WAYS = [(), ("-n", "2"), ("--zicato-concurrency=4",), ("--zicato-concurrency=4", "-n", "2")]
NOISY = f"""{AGENT}
import asyncio, random

async def answer(message):
    open("runs.log", "a").write(".")
    await asyncio.sleep(0)
    return "yes" if random.random() < LEVEL / 9 else "no"
"""


@pytest.fixture
def enable_plugins(lab, monkeypatch):
    """A noisy project, and a function that switches the other plugins on for it."""
    lab.agent(NOISY)
    lab.write("runs.log", "")
    lab.board(*questions(7), entry("q8", tags=["flaky", "timeout", "asyncio", "anyio"]))
    lab.scoring(**NO_HOLDOUT, pass_rate_monotonicity_scope="aggregate")
    lab.propose({"level": 8})

    def enable():
        shutil.rmtree(lab.root / ".zicato", ignore_errors=True)
        monkeypatch.delenv("PYTEST_ADDOPTS")

    return enable


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow_variants
def test_they_change_no_result(lab, enable_plugins, way):
    alone = lab.evolve().data
    enable_plugins()
    result = lab.evolve(*ALL, *way, in_subprocess=True)
    for name in ("cov", "timeout", "asyncio", "anyio", "randomly", "rerunfailures"):
        result.stdout.fnmatch_lines([f"plugins: *{name}*"])
    assert alone["gain"]
    assert result.data == alone
    assert len(lab.read("runs.log")) == 2 * alone["runs"]["executed"]


@pytest.mark.parametrize("way", WAYS[1:3])
@pytest.mark.slow
def test_the_gate_and_ordinary_entries(lab, enable_plugins, way):
    enable_plugins()
    lab.agent(NOISY.replace("LEVEL = 1", "LEVEL = 9"))
    lab.pytest("board.jsonl", *ALL, *way, in_subprocess=True).assert_outcomes(passed=8)
    lab.git("init")
    lab.git("add", "agent", "board.jsonl", "pyproject.toml", "scoring.json", "scripted.py")
    lab.git("commit", "-m", "base")
    lab.agent(NOISY.replace("LEVEL = 1", "LEVEL = 0"))
    result = lab.job("--zicato-gate=HEAD", *ALL, *way, status=1, in_subprocess=True)
    assert result.data["verdict"] == "worse"


FAILS_ONCE = """
import os, pytest

@pytest.fixture(autouse=True)
def shaky(request):
    first = request.node.name == "q2[v1-r0]" and not os.path.exists("failed")
    if first:
        open("failed", "w").close()
    assert not (first and {when!r} == "setup")
    yield
    assert not (first and {when!r} == "teardown")
"""


@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("when", ["setup", "teardown"])
@pytest.mark.slow_variants
def test_a_run_is_never_rerun(lab, enable_plugins, when, way):
    enable_plugins()
    lab.write("conftest.py", FAILS_ONCE.format(when=when))
    result = lab.evolve("--reruns=2", *way, status=2, in_subprocess=True)
    assert f"q2[v1-r0] has no result, so there can be no verdict: its {when}" in result.text
    assert "rerun" not in result.parseoutcomes()


@pytest.mark.parametrize("way", WAYS[:3])
@pytest.mark.slow
def test_pytest_timeout_times_each_run_and_not_the_session(lab, enable_plugins, way):
    enable_plugins()
    lab.agent(f"{AGENT}\nimport time\ndef answer(message):\n    time.sleep(0.4)")
    assert lab.evolve("--timeout=3", *way, in_subprocess=True).decisions == ["rejected"]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS[::2])
def test_a_run_that_pytest_timeout_ends_is_missing_and_not_a_miss(lab, enable_plugins, way):
    enable_plugins()
    lab.agent(f"{AGENT}\nimport time\ndef answer(message):\n    time.sleep(99)")
    assert (
        "Timeout" in lab.evolve("--timeout=1", *way, status=2, in_subprocess=True).data["stopped"]
    )
    assert not lab.stored_runs()


@pytest.mark.slow
def test_entries_that_time_out_hold_up_no_healthy_one(lab, enable_plugins):
    enable_plugins()
    lab.agent("import time\ndef answer(m): return time.sleep(99 * (m in '12')) or 'yes'")
    result = lab.pytest("board.jsonl", "--timeout=3", "--zicato-concurrency=2", in_subprocess=True)
    result.assert_outcomes(failed=2, passed=6)


HANGS_AFTER_THE_CALL = """
import time

def pytest_runtest_call(item):
    item.addfinalizer(lambda: time.sleep(20))
"""


@pytest.mark.slow
def test_waiting_for_runs_in_flight_is_not_timed_but_the_teardown_is(lab, enable_plugins):
    enable_plugins()
    lab.agent("import time\ndef answer(m): return time.sleep(0.5) or 'yes'")
    lab.write("conftest.py", HANGS_AFTER_THE_CALL)
    flags = ("--timeout=2", "--zicato-concurrency=2", "--zicato-replicates=10")
    result = lab.pytest("board.jsonl::q1", *flags, in_subprocess=True)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*ERROR at teardown of*", "*Timeout (>2.0s)*"])
