"""Many runs in flight. Runs wait for one another through files, so no test depends on a clock."""

import resource
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions
from model_server import error

SPREAD = pytest.mark.parametrize("spread", [(), ("-n", "2")])

WAITS = """{agent}
import os, time
sound = answer

def answer(message, ctx):
    open(f"{folder}/{{LEVEL}}-{{message}}-{{ctx.replicate}}", "w").close()
    while {condition}:
        time.sleep(0.02)
    return sound(message, ctx)
"""


def wait_while(lab, condition):
    (folder := lab.root / "began").mkdir()
    condition = condition.replace("BEGAN", f"len(os.listdir('{folder}'))")
    lab.agent(WAITS.format(agent=AGENT, folder=folder, condition=condition))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 0})


@SPREAD
@pytest.mark.slow_variants
def test_all_are_in_flight_at_once_and_each_is_a_test(lab, spread):
    wait_while(lab, "BEGAN < 32")
    lab.board(*questions(32, budget_s=60))
    lab.configure(concurrency=32)
    result = lab.evolve("--junitxml=runs.xml", "-W", "error", *spread)
    assert result.challengers[0]["champion_scalar"] == 31 / 32
    names = [c.get("name") for c in ElementTree.parse(lab.root / "runs.xml").iter("testcase")]
    assert sorted(names) == sorted(f"q{n}[v{g}-r0]" for n in range(1, 33) for g in (0, 1))


@SPREAD
@pytest.mark.slow_variants
def test_a_slow_run_holds_up_no_other(lab, spread):
    wait_while(lab, "message == '1' and BEGAN < 12")
    lab.board(*questions(12, budget_s=60))
    result = lab.evolve("--zicato-concurrency=4", *spread)
    assert result.challengers[0]["champion_scalar"] == 11 / 12


@pytest.mark.slow
def test_it_changes_no_decision(lab):
    lab.agent(
        f"{AGENT}\nimport random\n"
        "def answer(message): return 'yes' if random.random() < LEVEL / 9 else 'no'"
    )
    lab.board(*questions(12))
    lab.scoring(
        sequential_gate={"enabled": True, "max_sweeps": 4}, tournament={"structure": "racing"}
    )
    results = []
    for flags in [(), ("--zicato-concurrency=8",), ("--zicato-concurrency=7", "-n", "2")]:
        shutil.rmtree(lab.root / ".zicato", ignore_errors=True)
        results.append(lab.evolve("--zicato-rounds=2", *flags).data)
    assert results[0]["gain"]
    assert results[0] == results[1] == results[2]


FIXTURE = """
import os, pytest

@pytest.fixture(autouse=True, scope={scope!r})
def answer_key():
    with open("log", "a") as log:
        log.write("+")
    os.environ["ANSWER"] = "yes"
    yield
    del os.environ["ANSWER"]
"""


@pytest.mark.parametrize(
    ("scope", "setups"), [("session", 1), ("module", 1), ("class", 8), ("function", 8)]
)
@pytest.mark.slow_variants
def test_fixtures_keep_their_meaning(lab, scope, setups):
    lab.agent(f"{AGENT}\nimport os\ndef answer(message): return os.environ['ANSWER']")
    lab.write("conftest.py", FIXTURE.format(scope=scope))
    result = lab.evolve("--zicato-concurrency=4")
    assert (result.challengers[0]["scalar"], lab.read("log")) == (0, "+" * setups)
    assert ('the fixture "answer_key" is set up for each run' in result.text) == (setups > 1)


@SPREAD
@pytest.mark.slow_variants
def test_a_skipped_entry_is_never_started(lab, spread):
    wait_while(lab, "False")
    lab.board(*questions(3), entry("q4", tags=["costly"]))
    skip = "if item.get_closest_marker('costly'): pytest.skip('not today')"
    lab.write("conftest.py", f"import pytest\ndef pytest_runtest_setup(item):\n    {skip}")
    assert "not today" in lab.evolve("--zicato-concurrency=4", *spread, status=2).data["stopped"]
    assert sorted(path.name for path in lab.root.glob("began/*")) == ["1-1-0", "1-2-0", "1-3-0"]


@pytest.mark.slow
def test_the_runs_of_a_worker_that_dies_are_made_again(lab):
    lab.propose({"level": 3})
    lab.write(
        "conftest.py",
        """
        import os

        def pytest_runtest_call(item):
            if item.name == "q2[v1-r0]" and not os.path.exists("died"):
                open("died", "w")
                os._exit(1)
        """,
    )
    result = lab.evolve("--zicato-concurrency=8", "-n", "2")
    assert (lab.root / "died").exists()
    assert result.challengers[0]["scalar"] == 0.25


def test_the_gate_and_its_cap(lab):
    wait_while(lab, "BEGAN < 8")
    lab.git("init")
    lab.git("add", ".")
    lab.git("commit", "-m", "base")
    lab.agent(lab.read("agent/core.py").replace("LEVEL = 1", "LEVEL = 2"))
    flags = ("--zicato-gate=HEAD", "--zicato-concurrency=8")
    assert lab.job(*flags, "--zicato-max-runs=27", status=2).data["runs"]["executed"] == 27


@pytest.mark.slow
def test_refused_calls_lower_the_number_in_flight(lab, server):
    lab.agent(f"{AGENT}\ndef answer(message, ctx): return ctx.call_llm('', message)")
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    server.reply = lambda system, user, number: error(429) if number <= 8 else "yes"
    result = lab.evolve("--zicato-concurrency=8", f"--zicato-harness-call-llm={server.spec()}")
    assert "so zicato now makes 4 runs at a time" in result.text
    assert result.challengers[0]["champion_scalar"] == pytest.approx(0.00101)


@SPREAD
def test_ordinary_entries_and_their_replicates_are_in_flight_together(lab, spread):
    wait_while(lab, "BEGAN < 12")
    lab.board(*questions(6, budget_s=60))
    lab.write("test_other.py", "def test_other(): pass")
    flags = ("--zicato-concurrency=24", "--zicato-replicates=2", "-W", "error", *spread)
    result = lab.pytest("test_other.py", "board.jsonl", *flags)
    result.assert_outcomes(passed=2, failed=5)
    assert "q1: 2/2 passed" in result.text
    assert len(list(lab.root.glob("began/*"))) == 12


def test_ordinary_entries_that_are_skipped_or_deselected_are_never_started(lab):
    wait_while(lab, "False")
    skip = "if item.name == 'q3': pytest.skip('not today')"
    lab.write("conftest.py", f"import pytest\ndef pytest_runtest_setup(item):\n    {skip}")
    result = lab.pytest("board.jsonl", "--zicato-concurrency=4", "-k", "not q4")
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    assert sorted(path.name for path in lab.root.glob("began/*")) == ["1-1-0", "1-2-0"]


@pytest.mark.parametrize("scope", ["session", "function"])
def test_ordinary_entries_see_their_fixtures(lab, scope):
    lab.agent("import os\ndef answer(message): return os.environ['ANSWER']")
    lab.write("conftest.py", FIXTURE.format(scope=scope))
    result = lab.pytest("board.jsonl", "--zicato-concurrency=4", "-W", "error")
    result.assert_outcomes(passed=4)
    assert ('the fixture "answer_key"' in result.text) == (scope == "function")


def test_a_breakpoint_in_a_run_made_ahead_says_what_to_do(lab):
    lab.agent("def answer(message): breakpoint()")
    result = lab.pytest("board.jsonl", "--zicato-concurrency=4")
    result.assert_outcomes(failed=4)
    assert "Add -s, or run this entry alone" in result.text


@pytest.mark.parametrize("sets_variables", [True, False])
def test_an_installed_plugins_fixture_holds_runs_back_if_they_could_need_it(lab, sets_variables):
    lab.agent("import os\ndef answer(m): return open(os.environ.get('DB', 'kept')).read()")
    lab.write("kept", "yes")
    lab.write(
        "site-packages/acme.py",
        f"""
        import pathlib, pytest

        @pytest.fixture(autouse=True)
        def database(monkeypatch):
            pathlib.Path("db").write_text("yes")
            if {sets_variables}:
                monkeypatch.setenv("DB", "db")
            yield
            pathlib.Path("db").unlink()
        """,
    )
    lab.pytester.syspathinsert(lab.root / "site-packages")
    result = lab.pytest("board.jsonl", "-p", "acme", "--zicato-concurrency=4")
    result.assert_outcomes(passed=4)
    assert ('the fixture "database"' in result.text) == sets_variables


def test_entries_with_different_environments_keep_an_import_each(lab, monkeypatch):
    monkeypatch.setenv("TENANT", "")
    log = lab.write("imports", "")
    lab.agent(f"{AGENT}\nwith open('{log}', 'a') as file: file.write('.')\ndel file")
    lab.board(*questions(16))
    lab.propose({"level": 0})
    hook = "def pytest_runtest_setup(item): os.environ['TENANT'] = str(item.line % 2)"
    lab.write("conftest.py", f"import os\n{hook}")
    assert lab.evolve("--zicato-concurrency=8").data["runs"]["retried"] == 0
    assert log.read_text() == "...."


def test_nothing_is_spent_far_past_a_failure_or_on_a_dry_run(lab):
    wait_while(lab, "False")
    lab.evolve("--zicato-concurrency=4", "--setup-only", status=2)
    assert not list(lab.root.glob("began/*"))
    lab.board(entry("q0", expected="never"), *questions(20))
    lab.pytest("board.jsonl", "-x", "--zicato-concurrency=2").assert_outcomes(failed=1)
    assert len(list(lab.root.glob("began/*"))) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("hard", [100, 1024])
def test_the_limit_on_open_files_is_raised_or_respected(lab, hard):
    lab.agent(AGENT.replace("    return", "    __import__('time').sleep(0.1)\n    return"))
    lab.board(*questions(30))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 0})
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--zicato-evolve", "--zicato-concurrency=30"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (80, hard)),
        capture_output=True,
        text=True,
    )
    assert "Runs: 60 executed\n" in done.stdout
    assert ("raise `ulimit -n`" in done.stdout) == (hard == 100)
