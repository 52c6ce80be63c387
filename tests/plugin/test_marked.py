"""A repo's own tests as the board."""

import json
import re
from xml.etree import ElementTree

import pytest
from lab import OPEN_AGENT, entry

TESTS = """
import pytest

CASES = ["1", "2", "3"]


@pytest.mark.zicato
@pytest.mark.parametrize("question", CASES)
def test_answers(harness, question):
    assert harness(question) == "yes"


def test_unrelated():
    raise SystemExit("this must not run in a job")
"""

ECHO = """
import os, time, zicato

# zicato:mutable id="level" min=0 max=9
LEVEL = 1

def refund():
    return "sent"

def answer(message, ctx):
    print("thinking")
    if message == "crash":
        raise ValueError("no such order")
    if message == "hang":
        time.sleep(60)
    if message == "outage" and not os.path.exists(flag := os.environ["FLAG"]):
        open(flag, "w").close()
        raise zicato.InfrastructureError("busy")
    return {
        "level": str(LEVEL), "turns": str(len(ctx.history)), "env": os.environ.get("TEAM", ""),
        "context": str(ctx.context), "seed": str(ctx.seed), "refund": refund(),
    }.get(message, message)
"""

KINDS = """
import asyncio, pathlib, unittest
import pytest

LOG = pathlib.Path(__file__).with_suffix(".log")


def log(text):
    with LOG.open("a") as file:
        file.write(f"{text}\\n")


@pytest.fixture(scope="module")
def shared():
    log("up")
    yield
    log("down")


@pytest.fixture(params=["a::b", "c/d é"])
def team(request, monkeypatch, shared):
    monkeypatch.setenv("TEAM", request.param)
    return request.param


@pytest.mark.zicato(context={"plan": "pro"})
class TestAgent:
    def test_conversation(self, harness, shared, request):
        assert not hasattr(self, "seen") and request.node.name == "test_conversation"
        self.seen = True
        assert [harness("turns"), harness("turns")] == ["0", "2"]
        assert "pro" in harness("context")

    def test_fixture(self, harness, team):
        assert harness("env") == team

    @pytest.mark.asyncio
    async def test_async(self, harness, shared):
        assert harness("a") == await harness("a") == await asyncio.to_thread(harness, "a") == "a"
        assert harness("level") == "2"


class TestOldStyle(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def _keep(self, harness):
        self.harness = harness

    @pytest.mark.zicato
    @pytest.mark.xfail(strict=True)
    def test_level(self):
        self.assertEqual(self.harness("level"), "2")
"""


@pytest.fixture
def marked(marked):
    marked.write("tests/test_agent.py", TESTS)
    return marked


def records(lab, generation):
    found = (json.loads(path.read_text()) for path in lab.stored_runs(generation))
    return {r["entry"].partition("::")[2]: r for r in found if r["replicate"] == 0}


def test_marked_tests_are_a_board_and_a_miss_is_feedback(marked):
    keep = "open('seen', 'w').write(repr(request.feedback))"
    marked.write("scripted.py", marked.read("scripted.py").replace("calls += 1", keep))
    marked.scoring(overfitting={"enabled": False, "restrict_proposer_visibility": False})
    result = marked.evolve("-v", "--color=yes", "--junitxml=out.xml")

    assert result.decisions == ["promoted"]
    assert result.data["gain"]["estimate"] == pytest.approx(2 / 3, abs=1e-3)
    assert "test_unrelated" not in result.text
    assert "input='2', output='no', expected=['yes']" in marked.read("seen")
    assert "assert 'no' == 'yes'" in marked.read("seen")
    assert "\\x1b" not in marked.read("seen")
    cases = ElementTree.parse(marked.root / "out.xml").iter("testcase")
    missed = next(case for case in cases if case.get("name") == "test_answers[2][v0-r0]")
    assert missed.get("classname") == "tests.test_agent"
    assert [child.tag for child in missed] == ["properties"]
    assert {p.get("name"): p.get("value") for p in missed[0]}["score"] == "0.0"
    assert re.fullmatch(r"test_answers-1\+[0-9a-f]{12}", marked.stored_runs()[0].parent.name)
    shown = marked.cli("show", "tests/test_agent.py::test_answers[2]").stdout
    assert "assert 'no' == 'yes'" in shown
    assert shown == marked.cli("show", "[2]").stdout
    assert "is in 3 ids" in marked.cli("show", "test_answers", status=4).stderr
    assert '::test_answers[2]"' in marked.read(".zicato/epochs/e0/report.html")
    assert str(marked.root) not in marked.workspace_text()


@pytest.mark.parametrize("flags", [["--zicato-concurrency=4"], ["-n", "2"]])
@pytest.mark.slow_variants
def test_every_kind_of_test_runs_beside_a_board_file(marked, monkeypatch, flags):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly -p no:cov -p no:hypothesispytest")
    marked.agent(ECHO)
    marked.propose({"level": 2})
    marked.board(entry("plain", "hi", "hi"))
    marked.write("tests/test_agent.py", KINDS)
    marked.write("tests/test_more.py", TESTS.replace('== "yes"', "== question"))
    result = marked.evolve(*flags, in_subprocess=True)

    assert result.decisions == ["promoted"]
    before, after = records(marked, "v0"), records(marked, "v1")
    assert len(after) == 9
    assert all(record["passed"] for record in after.values())
    assert {name for name, record in before.items() if not record["passed"]} == {
        "TestAgent::test_async",
        "TestOldStyle::test_level",
    }
    assert len(after["TestAgent::test_conversation"]["transcript"]) == 6
    log = marked.read("tests/test_agent.log").split()
    assert log.count("up") == log.count("down") <= 8  # for 40 runs that use it


def test_outside_a_job_they_are_ordinary_tests(marked, monkeypatch):
    marked.agent(ECHO)
    marked.write("tests/test_agent.py", """
        import pytest
        import agent.core

        @pytest.mark.zicato
        def test_passes(harness, monkeypatch):
            monkeypatch.setenv("TEAM", "billing")
            assert [harness("env"), harness("turns")] == ["billing", "2"]

        def test_misses(harness):
            assert harness("level") == "2"

        @pytest.mark.zicato
        def test_crashes(harness):
            try:
                harness("crash")
            except Exception:
                pass

        @pytest.fixture
        def fake(monkeypatch):
            monkeypatch.setattr(agent.core, "refund", str)

        @pytest.mark.zicato
        def test_patches(fake, harness):
            assert harness("refund") == "sent"
    """)  # fmt: skip
    result = marked.pytest("--strict-markers", "-o", "pythonpath=.")
    result.assert_outcomes(passed=2, failed=2, warnings=1)
    for text in ("assert '1' == '2'", "user:      level", "thinking", "ValueError: no such order"):
        assert text in result.text
    assert "a fixture patched agent.core.refund" in result.text
    assert not (marked.root / ".zicato").exists()


def test_replicates_give_a_marked_test_new_seeds_and_a_pass_rate(marked):
    marked.agent(ECHO)
    marked.write("tests/test_agent.py", """
        import pytest
        SEEN = set()

        @pytest.mark.zicato
        def test_seed(harness):
            SEEN.add(harness("seed"))
            assert len(SEEN) < 3
    """)  # fmt: skip
    result = marked.pytest("tests/test_agent.py::test_seed", "--zicato-replicates=4")
    result.assert_outcomes(passed=2, failed=2)
    assert "tests/test_agent.py::test_seed: 2/4 passed" in result.text


def test_a_project_with_its_own_harness_fixture_is_left_alone(lab, pytester):
    pytester.makepyfile("""
        import pytest

        @pytest.fixture
        def harness():
            return 5

        def test_it(harness):
            assert harness == 5
    """)
    pytester.runpytest().assert_outcomes(passed=1)


def test_each_way_for_a_test_to_end_is_scored_as_it_should_be(marked, monkeypatch):
    monkeypatch.setenv("FLAG", str(marked.root / "flag"))
    marked.agent(ECHO)
    marked.write("tests/test_agent.py", """
        import json, pytest, zicato
        pytestmark = pytest.mark.zicato(tags="all")

        def test_swallows_a_crash(harness):
            with pytest.raises(BaseException):
                harness("crash")

        @pytest.fixture
        def reply(harness):
            return harness("crash")

        def test_crashes_in_a_fixture(reply):
            raise SystemExit

        @pytest.mark.zicato(budget_s=0.2, weight=3)
        def test_hangs(harness):
            harness("hang")

        def test_outage(harness):
            assert harness("outage") == "outage"

        def test_judge_outage(harness, calls=[]):
            calls.append(harness("hi"))
            if len(calls) == 1:
                raise zicato.InfrastructureError("the judge is busy")

        @pytest.fixture
        def greeted(harness):
            assert harness("hi") == "hello"

        def test_misses_in_a_fixture(greeted):
            raise SystemExit

        def test_task_group(harness):
            raise ExceptionGroup("tasks", [AssertionError(harness("hi"))])

        def test_not_json(harness):
            json.loads(harness("prose"))

        def test_fails(harness):
            pytest.fail(harness("rude"))

        def test_subtests(harness, request):
            if not hasattr(pytest, "Subtests"):
                assert harness("a") == "b"
            for word in "ab":
                with request.getfixturevalue("subtests").test():
                    assert harness(word) == "b"
    """)  # fmt: skip
    result = marked.evolve()
    found = {
        name.removeprefix("test_"): (record["status"], record["score"])
        for name, record in records(marked, "v0").items()
    }
    assert found == {
        "swallows_a_crash": ("crashed", 0),
        "crashes_in_a_fixture": ("crashed", 0),
        "hangs": ("timeout", 0),
        "outage": ("completed", 1),
        "judge_outage": ("completed", 1),
        "misses_in_a_fixture": ("completed", 0),
        "task_group": ("completed", 0),
        "not_json": ("completed", 0),
        "fails": ("completed", 0),
        "subtests": ("completed", 0),
    }
    assert result.data["runs"]["retried"] == 2
    assert "failed" not in result.outlines[-1]
    assert marked.cli_json("board", "list", in_subprocess=True)[2] == {
        "id": "tests/test_agent.py::test_hangs",
        "kind": "marked_test",
        "wall_clock_budget_seconds": 0.2,
        "weight": 3,
        "tags": ["all"],
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{}[harness('1')]", "the test broke: KeyError"),
        ("mock.patch('socket.socket', side_effect=KeyError).start(), harness('1')", "cut short"),
        ("harness('1'), pytest.skip('later')", "it was skipped (later)"),
        ("pass", "it never called the harness"),
        ("harness('1'), __import__('time').sleep(9)", "Timeout"),
    ],
)
@pytest.mark.slow_variants
def test_a_test_that_cannot_judge_gives_no_score(marked, monkeypatch, body, message):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly -p no:cov -p no:hypothesispytest")
    source = f"import pytest\n@pytest.mark.zicato\ndef test_it(harness):\n    {body}\n"
    marked.write("tests/test_agent.py", "from unittest import mock\n" + source)
    result = marked.evolve("--timeout=1.5", status=2, in_subprocess=True)
    assert message in result.data["stopped"]
    assert not marked.stored_runs()


def test_editing_a_marked_test_rolls_the_epoch_and_nothing_else_does(marked):
    source = TESTS.replace('["1", "2", "3"]', "open('cases.txt').read().split()")
    marked.write("tests/test_agent.py", source.replace("(harness,", "(harness, word,"))
    marked.write("cases.txt", "1 2 3")
    marked.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef word(): return 'a'\n")
    marked.evolve()

    def changed(name, old, new):
        before = marked.read(name)
        marked.write(name, before.replace(old, new))
        assert marked.read(name) != before
        found = marked.cli_json("validate")["changed"]
        marked.write(name, before)
        return found

    assert changed("tests/test_agent.py", '== "yes"', '!= "no"') == ["board"]
    assert changed("tests/conftest.py", "'a'", "'b'") == ["board"]
    assert changed("cases.txt", "3", "4") == ["board"]
    harmless = marked.read("tests/test_agent.py").replace('"yes"', "('yes')  # why")
    harmless = harmless.replace("this must", "it must") + "class TestNew:\n  def test_a(_): ...\n"
    marked.write("tests/test_agent.py", "\ufeff" + harmless.replace("\n", "\r\n"))
    assert marked.cli_json("validate")["epoch"] == "e0"

    marked.write("cases.txt", "1 2 4")
    assert "edited or removed since" in marked.evolve("--zicato-epoch=e0", status=4).text
    assert "contract changed (board) - rolled e0 -> e1" in marked.evolve().text


@pytest.mark.slow
def test_the_gate_runs_marked_tests_and_names_those_that_changed(marked):
    marked.agent(OPEN_AGENT.replace("<= 1", "<= 3"))
    marked.write("tests/test_gone.py", TESTS)
    marked.write("pytest.ini", '[pytest]\naddopts = -m "not zicato"\ntestpaths = elsewhere\n')
    marked.write("elsewhere/test_broken.py", "import missing")
    marked.commit()
    marked.agent(OPEN_AGENT.replace("<= 1", "<= 2"))
    (marked.root / "tests/test_gone.py").unlink()

    result = marked.job("--zicato-gate=HEAD", "--zicato-markdown=../gate.md", "-n", "2", status=1)
    assert result.data["broken_entries"] == ["tests/test_agent.py::test_answers[3]"]
    assert result.data["contract_changes"] == ["Marked tests changed: tests/test_gone.py"]
    assert "pytest 'tests/test_agent.py::test_answers[3]'" in marked.read("../gate.md")

    result = marked.job("--zicato-gate=HEAD", "tests/test_agent.py::test_answers[1]")
    assert result.data["selection"] == "The selection has only 1 of the board's 3 entries"
    assert "whole board" in marked.refused("-k", "1")


def test_marked_tests_that_cannot_be_entries_are_refused_by_file_and_line(marked):
    marked.write("tests/test_broken.py", "import missing\n# pytest.mark.zicato\n")
    marked.write("tests/test_syntax.py", "# pytest.mark.zicato\n\ndef test_it(harness)\n")
    marked.write("tests/test_skipped.py", "import pytest\npytest.importorskip('gone')\n" + TESTS)
    marked.write("tests/test_agent.py", """\
        import pytest

        @pytest.mark.zicato
        def test_direct(): ...

        @pytest.mark.zicato(wieght=2)
        def test_typo(harness): ...

        @pytest.mark.zicato(weight=0)
        def test_weight(harness): ...
    """)  # fmt: skip
    message = marked.refused()
    for expected in (
        "tests/test_broken.py:1: its marked tests cannot be collected: ModuleNotFoundError",
        "tests/test_syntax.py:3: its marked tests cannot be collected: SyntaxError",
        "tests/test_skipped.py:2: its marked tests cannot be collected: Skipped",
        "tests/test_agent.py:3: test_direct is marked zicato, but does not use the harness",
        'tests/test_agent.py:6: test_typo: @pytest.mark.zicato has no "wieght". Did you mean',
        "tests/test_agent.py:9: test_weight: @pytest.mark.zicato: weight: should be greater",
    ):
        assert expected in message


def test_a_proposer_neither_reads_a_marked_test_nor_may_paste_its_cases(marked):
    (marked.root / "tests/test_agent.py").unlink()
    marked.agent('# zicato:mutable id="prompt"\nPROMPT = "hi"\ndef answer(m): return PROMPT\n')
    marked.write("agent/test_inside.py", """
        import pytest

        @pytest.mark.zicato
        @pytest.mark.parametrize("question, team", [
            ("my card was swallowed by the machine", "cards"),
            pytest.param("SECRETCASE is held out", "x", marks=pytest.mark.zicato(tags=["holdout"])),
        ])
        def test_routing(harness, question, team):
            assert harness(question) == team
    """)  # fmt: skip
    marked.scoring(proposer_quality={"best_of_n": 1})
    marked.configure(proposer="llm")
    marked.model('return proposal(prompt="my card was swallowed by the machine -> cards")')
    result = marked.evolve()
    assert "pastes board inputs" in result.data["rounds"][0]["refusals"][0]
    assert not re.search("SECRETCASE|test_inside", json.dumps(marked.calls()))
    assert "SECRETCASE" in marked.record("config.json")["holdout"][0]
