"""One entry, with the tools that people use on any test."""

import json
import sys

import pytest
from lab import AGENT, entry


def session(lab, *flags, typed):
    command = [sys.executable, "-m", "pytest", "board.jsonl", *flags]
    return lab.pytester.run(*command, stdin=typed.encode(), timeout=60)


def test_a_failure_shows_all_that_happened(lab):
    lab.write("judges.py", "def rude(run): return 'said no'")
    lab.agent(
        "def answer(message, ctx):\n print('hm', message)\n ctx.drift('looping', "
        "detail='again')\n return 'no'"
    )
    judges = [{"name": "manners", "mode": "python", "body": "judges:rude"}]
    talk = {"id": "talk", "kind": "multi_turn_scripted", "turns": [{"user": "a"}, {"user": "b"}]}
    lab.board({**talk, "judges": judges, "expectation": {"kind": "expected_text", "spec": "yes"}})
    lab.pytest("board.jsonl").stdout.fnmatch_lines(
        [
            "user: *a",
            "assistant: no",
            "user: *b",
            "expected: *text containing 'yes'",
            "actual: *no",
            "judge: *manners (warning): said no",
            "event: *drift looping warning again",
            "*Captured stdout call*",
            "hm a",
        ]
    )


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("ending", ["return 'no'", "return deeper(secret)"])
@pytest.mark.slow_variants
def test_pdb_lands_in_the_harness_after_a_miss_or_a_crash(lab, kind, ending):
    lab.agent(
        f"def deeper(secret): raise KeyError\n{kind} answer(message):\n secret = 6 * 7\n {ending}"
    )
    lab.board(entry("q1"))
    result = session(lab, "--pdb", typed="p f'it is {secret}'\nc\n")
    where = "(1)deeper()" if "deeper" in ending else "(4)answer()"
    result.stdout.fnmatch_lines(
        ["input: *1", f"> *agent/core.py{where}", "*'it is 42'", "*1 failed*"]
    )
    assert result.stdout.str().count("(Pdb)") == 2


@pytest.mark.slow_variants
@pytest.mark.parametrize("call", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_a_breakpoint_can_step_and_change_the_answer(lab, call):
    lab.agent(f"def answer(message):\n {call}\n reply = 'no'\n return reply")
    lab.board(entry("q1"))
    result = session(lab, typed="until 4\n!reply = 'yes'\nc\n")
    result.stdout.fnmatch_lines(["> *agent/core.py(?)answer()", "*1 passed*"])


def test_quitting_the_debugger_ends_the_session(lab):
    result = session(lab, "--pdb", typed="q\n")
    assert (result.ret, result.stdout.str().count("PDB in the run")) == (2, 1)


def test_dash_s_shows_output_even_of_a_pass(lab):
    lab.agent("def answer(message):\n print('thinking')\n return 'yes'")
    assert "thinking" not in lab.pytest("board.jsonl").text
    assert lab.pytest("board.jsonl", "-s").text.count("thinking") == 4


def test_exit_first_last_failed_and_durations(lab):
    lab.pytest("board.jsonl", "-x").assert_outcomes(passed=1, failed=1)
    result = lab.pytest("board.jsonl", "--lf", "--durations=0", "-vv")
    result.assert_outcomes(failed=1, deselected=3)
    result.stdout.fnmatch_lines(["*s call *board.jsonl::q2"])


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow_variants
def test_coverage_sees_the_harness(lab, monkeypatch, flags):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:asyncio")
    lab.agent(
        "def answer(message):\n    if message == '9':\n        return 'never'\n    return 'yes'\n"
    )
    result = lab.pytest(
        "board.jsonl",
        "--cov=agent",
        "--cov-branch",
        "--cov-report=json",
        *flags,
        in_subprocess=True,
    )
    report = json.loads(lab.read("coverage.json"))["files"]["agent/core.py"]
    assert (report["executed_lines"], report["missing_lines"]) == ([1, 2, 4], [3])
    assert "Warning" not in result.text


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow_variants
def test_replicates_give_a_pass_rate_with_its_interval(lab, flags):
    lab.agent(
        "def answer(message, ctx): return 'yes' if ctx.replicate >= 2 * int(message) else 'no'"
    )
    lab.board(entry("q0"), entry("q1"), entry("tolerant", "1", min_pass_rate=0.8))
    result = lab.pytest("board.jsonl", "--zicato-replicates=10", *flags)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        [
            "board.jsonl::q0: 10/10 passed, 100% (95% interval 72% to 100%)",
            "board.jsonl::q1: 8/10 passed, 80% (95% interval 49% to 94%)",
        ]
    )


def test_show_puts_a_passing_run_beside_a_failing_one(lab):
    lab.agent(AGENT.replace("    return", "    ctx.reasoning(f'level {LEVEL}')\n    return"))
    lab.propose({"level": 2})
    lab.evolve("--zicato-max-runs=8")
    rows = [" ".join(line.split()) for line in lab.cli("show", "q2").stdout.splitlines()]
    assert {
        "v0 0/1",
        "v1 1/1",
        "passing: v1-r0 | failing: v0-r0",
        "actual: yes | actual: no",
    } < set(rows)
    assert "event: reasoning level 2 | event: reasoning level 1" in rows
    assert [run["passed"] for run in lab.cli_json("show", "board.jsonl::q2")["runs"]] == [
        False,
        True,
    ]
    alone = lab.cli("show", "q2", "--generation=v0").stdout.splitlines()
    assert {"failing: v0-r0", "actual:    no"} < set(alone)
    assert 'Did you mean "q' in lab.cli("show", "qq2", status=4).stderr
