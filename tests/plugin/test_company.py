"""Beside the plugins that a repo is likely to have, with warnings as errors."""

import shutil

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions

pytestmark = pytest.mark.slow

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
def crowd(lab, monkeypatch):
    lab.agent(NOISY)
    lab.write("runs.log", "")
    lab.board(*questions(7), entry("q8", tags=["flaky", "timeout", "asyncio", "anyio"]))
    lab.scoring(**NO_HOLDOUT, pass_rate_monotonicity_scope="aggregate")
    lab.propose({"level": 8})

    def gather():
        shutil.rmtree(lab.root / ".zicato", ignore_errors=True)
        monkeypatch.delenv("PYTEST_ADDOPTS")

    return gather


@pytest.mark.parametrize("way", WAYS)
def test_they_change_no_result(lab, crowd, way):
    alone = lab.evolve().data
    crowd()
    result = lab.evolve(*ALL, *way, apart=True)
    for name in ("cov", "timeout", "asyncio", "anyio", "randomly", "rerunfailures"):
        result.stdout.fnmatch_lines([f"plugins: *{name}*"])
    assert alone["gain"]
    assert result.data == alone
    assert len(lab.read("runs.log")) == 2 * alone["runs"]["executed"]


@pytest.mark.parametrize("way", WAYS[1:3])
def test_the_gate_and_ordinary_entries(lab, crowd, way):
    crowd()
    lab.agent(NOISY.replace("LEVEL = 1", "LEVEL = 9"))
    lab.pytest("board.jsonl", *ALL, *way, apart=True).assert_outcomes(passed=8)
    lab.git("init")
    lab.git("add", "agent", "board.jsonl", "pyproject.toml", "scoring.json", "scripted.py")
    lab.git("commit", "-m", "base")
    lab.agent(NOISY.replace("LEVEL = 1", "LEVEL = 0"))
    result = lab.job("--zicato-gate=HEAD", *ALL, *way, status=1, apart=True)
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
def test_a_run_is_never_rerun(lab, crowd, when, way):
    crowd()
    lab.write("conftest.py", FAILS_ONCE.format(when=when))
    result = lab.evolve("--reruns=2", *way, status=2, apart=True)
    assert f"q2[v1-r0] has no result, so there can be no verdict: its {when}" in result.text
    assert "rerun" not in result.parseoutcomes()


@pytest.mark.parametrize("way", WAYS[:3])
def test_pytest_timeout_times_each_run_and_not_the_session(lab, crowd, way):
    crowd()
    lab.agent(f"{AGENT}\nimport time\ndef answer(message):\n    time.sleep(0.4)")
    assert lab.evolve("--timeout=3", *way, apart=True).decisions == ["rejected"]


@pytest.mark.parametrize("way", WAYS[::2])
def test_a_run_that_pytest_timeout_ends_is_missing_and_not_a_miss(lab, crowd, way):
    crowd()
    lab.agent(f"{AGENT}\nimport time\ndef answer(message):\n    time.sleep(99)")
    assert "Timeout" in lab.evolve("--timeout=1", *way, status=2, apart=True).data["stopped"]
    assert not lab.stored_runs()


def test_entries_that_time_out_hold_up_no_healthy_one(lab, crowd):
    crowd()
    lab.agent("import time\ndef answer(m): return time.sleep(99 * (m in '12')) or 'yes'")
    result = lab.pytest("board.jsonl", "--timeout=3", "--zicato-concurrency=2", apart=True)
    result.assert_outcomes(failed=2, passed=6)


HANGS_AFTER_THE_CALL = """
import time

def pytest_runtest_call(item):
    item.addfinalizer(lambda: time.sleep(20))
"""


def test_waiting_for_runs_in_flight_is_not_timed_but_the_teardown_is(lab, crowd):
    crowd()
    lab.agent("import time\ndef answer(m): return time.sleep(0.5) or 'yes'")
    lab.write("conftest.py", HANGS_AFTER_THE_CALL)
    flags = ("--timeout=2", "--zicato-concurrency=2", "--zicato-replicates=10")
    result = lab.pytest("board.jsonl::q1", *flags, apart=True)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*ERROR at teardown of*", "*Timeout (>2.0s)*"])
