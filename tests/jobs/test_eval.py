"""Eval: the score of one variant, and how it is stored, resumed and graded again."""

import json
import signal
from xml.etree import ElementTree

import pytest
from lab import entry, questions, wait_until

from zicato.engine.stops import StopCode
from zicato.errors import ConfigError

# It answers up to 2, and 3 in every other replicate. Each call leaves a line outside the project.
AGENT = """
import os

def answer(message, ctx):
    with open({log!r}, "a") as log:
        print(message, file=log)
    ctx.usage(90, 10)
    if message == "crash":
        raise ValueError("no such order")
    return "yes" if int(message) <= 2 + ctx.replicate % 2 else "No."
"""


@pytest.fixture
def calls(lab, tmp_path):
    """Give the lab that agent, and return a function that counts its calls."""
    log = tmp_path / "calls.log"
    log.touch()
    lab.agent(AGENT.format(log=str(log)))
    return lambda: len(log.read_text().splitlines())


def test_the_score_of_a_project_without_git_marker_or_epoch(lab, calls):
    lab.configure(mutable_trees=None)
    lab.board(*questions(2, tags=["easy"]), entry("q3", tags=["hard"]), entry("q4", tags=["hard"]))
    result = lab.jobs.eval(replicates=2)
    variant = result.variants["worktree"]
    assert variant["pass_rate"]["estimate"] == 0.625
    assert variant["pass_rate"]["low"] < 0.25 < 0.85 < variant["pass_rate"]["high"]
    assert variant["passes_every_time"]["estimate"] == 0.5
    assert {t: (x["entries"], x["estimate"]) for t, x in variant["by_tag"].items()} == {
        "easy": (2, 1),
        "hard": (2, 0.25),
    }
    assert (variant["failing"], variant["flaky"]) == (["q4"], ["q3"])
    assert (variant["tokens"], variant["usd"], variant["versus_baseline"]) == (800, None, None)
    assert 0 < variant["latency_ms"]["p50"] <= variant["latency_ms"]["p95"]
    assert (result.data["runs"]["executed"], calls()) == (8, 8)
    result.stdout.fnmatch_lines(
        [
            "Pass rate: 62% on 4 entries (95% interval for new tasks: *",
            "50% of the entries passed all 2 of their runs*",
            "q4 *0 of 2 *expected 'yes', got 'No.'",
            "q3 *1 of 2 *",
            "Report: .zicato/results/r1/report.html",
        ]
    )
    assert not (lab.root / ".zicato/epochs").exists()

    assert lab.cli_json("results", "R1")["variants"] == result.data["variants"]
    assert "Pass rate: 62% on 4 entries" in lab.cli("results", "r1").stdout
    assert [(r["id"], r["pass_rates"]) for r in lab.cli_json("results")] == [
        ("r1", {"worktree": 0.625})
    ]
    assert 'there is no result "r2"' in lab.cli("results", "r2", status=4).stderr


def test_weights_count_a_crash_fails_and_an_entry_without_expectation_is_left_out(lab, calls):
    lab.board(entry("q1", weight=3), entry("bad", "crash"), {"id": "free", "input": "1"})
    result = lab.jobs.eval()
    variant = result.variants["worktree"]
    assert (variant["entries"], variant["pass_rate"]["estimate"]) == (3, 0.75)
    assert "1 of the 3 runs of worktree crashed" in result.text
    assert "ValueError: no such order" in result.text
    lab.board({"id": "free", "input": "1"})
    assert lab.jobs.eval().variants["worktree"]["pass_rate"] is None
    with pytest.raises(ConfigError, match="no entry has an expectation"):
        lab.jobs.eval(fail_under=0.5)


def test_a_harness_that_never_completes_gets_no_score(lab, calls):
    lab.board(entry("bad", "crash"))
    result = lab.jobs.eval(status=2)
    assert result.stop is StopCode.BASELINE_FAILED
    assert result.variants["worktree"]["pass_rate"] is None


def test_a_stopped_eval_has_no_pass_rate_and_resumes_past_a_torn_line(lab, calls):
    stopped = lab.jobs.eval(max_runs=3, status=2)
    assert stopped.variants["worktree"]["pass_rate"] is None
    assert "No pass rate yet: there is a score for 3 of 4 runs" in stopped.text
    assert "unfinished" in lab.cli("results").stdout
    runs = lab.root / ".zicato/results/r1/runs.jsonl"
    runs.write_bytes(runs.read_bytes()[:-20])
    resumed = lab.jobs.eval()
    assert (resumed.data["id"], resumed.data["runs"]["cached"], calls()) == ("r1", 2, 5)
    assert resumed.variants["worktree"]["pass_rate"]["estimate"] == 0.5
    assert not stopped.data["warnings"]
    assert "resumes a command of 20" in resumed.data["warnings"][0]
    assert lab.cli_json("results", "r1")["variants"] == resumed.data["variants"]
    assert (lab.jobs.eval().data["id"], calls()) == ("r2", 9)


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    "changed", ["prompt.md", "the variable MODEL_MAX_TOKENS", "the board", "the source"]
)
def test_runs_from_before_a_change_are_not_mixed_in(lab, calls, monkeypatch, changed):
    lab.write("prompt.md", "Be brief.")
    lab.jobs.eval(max_runs=2, status=2)
    {
        "prompt.md": lambda: lab.write("prompt.md", "Be long."),
        "the variable MODEL_MAX_TOKENS": lambda: monkeypatch.setenv("MODEL_MAX_TOKENS", "9"),
        "the board": lambda: lab.board(*questions(5)[1:]),
        "the source": lambda: lab.agent(lab.read("agent/core.py") + "# edited"),
    }[changed]()
    result = lab.jobs.eval()
    assert (result.data["id"], result.data["runs"]["executed"]) == ("r2", 4)
    assert f"r1 is not resumed, since these have changed: {changed}" in result.text


@pytest.mark.slow_variants
@pytest.mark.parametrize("has_git", [False, True])
@pytest.mark.parametrize("name", ["data/kb.csv", "prompt.txt", "local/later.txt", "local/mod.py"])
def test_nor_are_runs_that_used_another_file(lab, name, has_git):
    lab.agent(
        f"def answer(message):\n try: return open({name!r}).read()\n except OSError: return 'no'"
    )
    if has_git:
        lab.commit()
    lab.write(".gitignore", "local\n*.log\n__pycache__")
    if "later" not in name:
        lab.write(name, "no")
    lab.jobs.eval(max_runs=2, status=2)
    lab.write(name, "yes")
    result = lab.jobs.eval()
    assert result.variants["worktree"]["pass_rate"]["estimate"] == 1
    assert f"r1 is not resumed, since these have changed: {name}" in result.text


def test_a_log_and_an_ignored_file_do_not_prevent_resuming(lab, calls):
    lab.configure(ignore=["README.md"])
    for text in ("first", "second", "third", "last"):
        lab.write("README.md", text)
        lab.write("out.txt", text)
        result = lab.jobs.eval(max_runs=1, status=0 if text == "last" else 2)
    assert (result.data["id"], calls()) == ("r1", 4)


@pytest.mark.slow_variants
@pytest.mark.parametrize("name", ["result.json", "plan.json", "runs.jsonl", "board.jsonl"])
def test_a_damaged_result_is_named_and_blocks_no_other(lab, calls, name):
    lab.jobs.eval(max_runs=1, status=2)
    path = lab.root / ".zicato/results/r1" / name
    path.write_text("{") if name.endswith(".json") else path.unlink()
    assert lab.jobs.eval().data["id"] == "r2"
    assert "worktree 50%" in lab.cli("results").stdout
    assert f"its {name} is missing or damaged" in lab.cli("results", "r1", status=4).stderr


def test_a_corrected_key_resumes_and_full_mode_does_not(lab, calls, monkeypatch):
    lab.write(".env", "OPENAI_API_KEY=first")
    lab.jobs.eval(max_runs=1, status=2)
    lab.write(".env", "OPENAI_API_KEY=the-second")
    monkeypatch.setenv("MODEL_API_KEY", "the-second")
    assert lab.jobs.eval(max_runs=1, status=2).data["id"] == "r1"
    full = lab.jobs.eval(resume=False, max_runs=1, status=2)
    assert "run the command without --mode=full to resume" in full.text
    assert lab.jobs.eval().data["id"] == full.data["id"] == "r2"


def test_regrading_uses_todays_graders_and_calls_no_harness(lab, calls):
    lab.board(*questions(4), entry("bad", "crash"), entry("q5"))
    before = lab.jobs.eval(replicates=2).variants["worktree"]
    lab.agent("raise RuntimeError('never imported')")
    lab.write("checks.py", "def says_no(run): return run.final_output == 'No.'")
    fixed = entry("q4", expected="checks:says_no", kind="predicate")
    lab.board(*questions(3), fixed, entry("bad", "crash"), entry("q5", "1"), entry("q6"))
    result = lab.jobs.eval(regrade="r1")
    after = result.variants["worktree"]
    assert (result.data["id"], result.data["regraded_from"], calls()) == ("r2", "r1", 12)
    assert (after["pass_rate"]["estimate"], after["failing"]) == (0.7, ["bad"])
    assert (after["tokens"], before["tokens"]) == (1000, 1200)
    assert (result.data["runs"]["executed"], result.data["usage"]["tokens"]) == (0, 0)
    assert "Left out 1 entry for which r1 has no reply: q6" in result.text
    assert "Left out 1 entry whose input or context has changed since r1: q5" in result.text
    assert lab.cli_json("results", "r1")["variants"] == [before]


def test_a_broken_grader_costs_no_run_of_the_harness(lab, calls, tmp_path):
    flag = tmp_path / "works"
    lab.write("checks.py", f"def check(run): return open({str(flag)!r}).read() == ''")
    lab.board(entry("q1", expected="checks:check", kind="predicate"), *questions(4)[1:])
    broken = lab.jobs.eval(status=2)
    assert (broken.stop, calls()) == (StopCode.GRADER_FAILED, 4)
    assert broken.variants["worktree"]["pass_rate"] is None
    assert "zicato eval --regrade r1" in broken.text
    flag.touch()
    for options in ({"regrade": "r1"}, {}):
        variant = lab.jobs.eval(**options).variants["worktree"]
        assert (variant["pass_rate"]["estimate"], variant["tokens"], calls()) == (0.5, 400, 4)


@pytest.mark.slow
def test_regrading_replays_an_emulated_user_without_calling_it(lab, calls):
    lab.model("return '1'")
    persona = {"kind": "multi_turn_emulated", "user_persona": {"goal": "ask"}, "max_turns": 2}
    lab.board({"id": "chat", **persona, "expectation": {"kind": "equals", "spec": "no"}})
    assert lab.jobs.eval().variants["worktree"]["failing"] == ["chat"]
    lab.board({"id": "chat", **persona, "expectation": {"kind": "equals", "spec": "yes"}})
    assert lab.jobs.eval(regrade="r1").variants["worktree"]["failing"] == []
    assert (calls(), len(lab.calls())) == (2, 2)


TEST = """
import pytest

@pytest.mark.zicato(tags=["chat"])
@pytest.mark.parametrize("second", ["2", "9"])
def test_two_turns(harness, second):
    assert harness("1") == "yes"
    assert harness({sent}) {check}
"""


def test_marked_tests_are_scored_and_regraded(marked, calls):
    marked.write("test_agent.py", TEST.format(sent="second", check="== 'yes'"))
    variant = marked.job("--zicato-eval").data["variants"][0]
    assert variant["failing"] == ["test_agent.py::test_two_turns[9]"]
    assert variant["by_tag"]["chat"]["estimate"] == 0.5
    marked.write("test_agent.py", TEST.format(sent="second", check="in ('yes', 'No.')"))
    regraded = marked.job("--zicato-eval", "--zicato-regrade=r1")
    assert (regraded.data["variants"][0]["pass_rate"]["estimate"], calls()) == (1, 4)


@pytest.mark.slow
def test_a_marked_test_that_sends_another_message_cannot_be_regraded(marked, calls):
    marked.write("test_agent.py", TEST.format(sent="second", check=""))
    marked.job("--zicato-eval")
    marked.write("test_agent.py", TEST.format(sent="'7'", check=""))
    result = marked.job("--zicato-eval", "--zicato-regrade=r1", status=2)
    assert "no reply to the message '7' is stored" in result.text
    assert calls() == 4


def test_a_selection_the_reports_and_a_minimum(lab, calls):
    lab.board(*questions(4), entry("q5", expected="<b>|</b> @me", tags=["<i>"]))
    files = ["--zicato-markdown=out.md", "--zicato-report=out.html", "--junitxml=out.xml"]
    result = lab.job("--zicato-eval", "-k", "not q4", "--zicato-fail-under=51%", *files, status=1)
    assert "Failed: the pass rate is below the minimum of 51%." in result.text
    assert "The selection has only 4 of the board's 5 entries" in result.data["warnings"]
    cases = ElementTree.parse(lab.root / "out.xml").findall(".//testcase")
    assert [case.get("name") for case in cases if len(case.findall("failure"))] == ["eval[verdict]"]
    assert len(cases) == 5
    for name in ("out.md", "out.html"):
        assert "Pass rate: 50% on 4 entries" in lab.read(name)
        assert "<b>|" not in lab.read(name)
        assert "<i><" not in lab.read(name).replace("<i></i>", "")
    assert "@me" not in lab.read("out.md")
    lab.jobs.eval(fail_under=0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--zicato-eval", "--zicato-fail-under=80"], "write a share such as 0.05 or 5%, not 80"),
        (["--zicato-eval", "--zicato-regrade=r9"], 'there is no result "r9"'),
        (
            ["--zicato-eval", "--zicato-rounds=2"],
            "--zicato-rounds has no effect with --zicato-eval",
        ),
        (["--zicato-eval", "--zicato-compare=worktree"], "--zicato-compare has no effect with"),
        (["--zicato-eval", "--zicato-tolerance=5%"], "so use it with --zicato-compare"),
        (["--zicato-compare=,"], "name the variants"),
    ],
)
def test_bad_flags_cost_no_run(lab, calls, arguments, message):
    assert message in lab.job(*arguments, status=4).text
    assert not calls()
    assert not (lab.root / ".zicato").exists()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_it_resumes_after_a_signal(lab, calls, sent):
    lab.agent(
        lab.read("agent/core.py").replace("ctx.usage", "__import__('time').sleep(.02); ctx.usage")
    )
    lab.board(*questions(40))
    runs = lab.root / ".zicato/results/r1/runs.jsonl"
    with lab.start("--zicato-eval") as process:
        wait_until(lambda: runs.exists() and runs.read_bytes().count(b"\n") >= 5)
        process.send_signal(sent)
        process.communicate()
    result = lab.job("--zicato-eval", "--zicato-concurrency=8")
    assert (result.data["id"], result.data["variants"][0]["pass_rate"]["estimate"]) == ("r1", 0.05)
    assert 40 <= calls() <= 41
    assert len({json.loads(line)["entry"] for line in runs.read_text().splitlines()}) == 40
