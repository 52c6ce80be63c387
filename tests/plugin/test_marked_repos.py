"""Marked tests in repos as they really are: case files, settings, and other plugins."""

import json

import pytest
from lab import NO_HOLDOUT, entry

ONE = """
import pytest

@pytest.mark.zicato
def test_it(harness):
    assert harness("2") == "yes"
"""

CASE_FILES = """
import glob, json, pathlib, pytest
HERE = pathlib.Path(__file__).parent
PREFIX = (HERE / "prefix.txt").read_text()

@pytest.mark.zicato
@pytest.mark.parametrize("name", sorted(glob.glob(f"{HERE}/cases/*.json")), ids=str)
def test_case(harness, name, suffix):
    question, answer = json.loads(pathlib.Path(name).read_text())
    with open(HERE / "own.log", "a+") as log:
        log.write(question)
    assert harness(question) == PREFIX + answer + suffix
"""


@pytest.fixture
def cases(marked):
    marked.write("tests/test_agent.py", CASE_FILES)
    marked.write("tests/conftest.py", """
        import pathlib, pytest
        SUFFIX = pathlib.Path(__file__).with_name("suffix.txt").read_text()
        @pytest.fixture
        def suffix(): return SUFFIX
    """)  # fmt: skip
    for name in ("prefix", "suffix"):
        marked.write(f"tests/{name}.txt", "")
    for number in "123":
        marked.write(f"tests/cases/{number}.json", json.dumps([number, "maybe"]))
    return marked


@pytest.mark.slow
def test_the_champion_runs_again_when_a_file_that_a_test_reads_changes(cases):
    cases.propose(*({"level": level} for level in range(4, 10)))
    cases.evolve()
    assert cases.evolve().data["runs"]["cached"] == 3
    assert "test_case[tests/cases/1.json]" in cases.read(".zicato/epochs/e0/tests.json")
    assert str(cases.root) not in cases.workspace_text()
    for name, text in [("cases/1.json", '["1", "yes"]'), ("prefix.txt", "a"), ("suffix.txt", "b")]:
        cases.write(f"tests/{name}", text)
        result = cases.evolve()
        assert (result.decisions, result.data["runs"]["cached"]) == (["rejected"], 0)
        assert f"tests/{name}" in result.text


def test_the_champion_runs_again_when_a_file_that_a_predicate_reads_changes(lab):
    lab.write("graders.py", "def right(result): return result.final_output == open('key').read()")
    lab.write("key", "no")
    lab.board(entry("q1", expected="graders:right", kind="predicate"))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 2}, {"level": 3})
    lab.evolve()
    lab.write("key", "yes")
    assert lab.evolve().decisions == ["rejected"]


def test_the_gate_names_case_files_that_were_edited_or_deleted(cases):
    cases.commit()
    cases.write("tests/cases/1.json", '["1", "yes"]')
    cases.write("tests/suffix.txt", "!")
    (cases.root / "tests/cases/2.json").unlink()
    assert cases.job("--zicato-gate=HEAD").data["contract_changes"] == [
        "Marked tests changed: tests/suffix.txt",
        "Graders changed: tests/cases/1.json, tests/cases/2.json",
    ]


def test_a_run_cannot_change_the_case_of_the_next(marked):
    marked.write("tests/test_agent.py", """
        import dataclasses, pytest
        MISSING = object()

        @dataclasses.dataclass
        class Case:
            turns: list

        @pytest.mark.zicato
        @pytest.mark.parametrize("case", [{"turns": ["2"], "mark": MISSING, "more": Case(["2"])}])
        def test_it(harness, case):
            assert case.pop("mark") is MISSING
            assert harness(case["turns"].pop()) == harness(case["more"].turns.pop()) == "yes"
    """)  # fmt: skip
    assert marked.evolve().decisions == ["promoted"]


@pytest.mark.slow
def test_no_marked_test_leaves_the_board_in_silence(marked, monkeypatch):
    marked.write("pytest.ini", "[pytest]\naddopts = --ignore=costly\n")
    marked.write("costly/test_agent.py", ONE)
    assert "costly/test_agent.py: its marked tests are not on the board" in marked.refused()

    marked.write("tests/test_agent.py", ONE)
    marked.write("tests/eval_agent.py", ONE)
    marked.write("tests/test_unit.py", "import pytest\npytest.importorskip('gone')\n")
    assert "tests/test_unit.py has no test that is on the board" in marked.refused(
        "tests/test_unit.py"
    )
    marked.write("tests/test_heir.py", "import missing\nfrom test_agent import test_it\n")
    assert "test_heir.py:1: its marked tests cannot be collected" in marked.refused()

    marked.write("tests/test_heir.py", "")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-m 'not zicato'", prepend=" ")
    result = marked.evolve()
    assert "tests/eval_agent.py: its marked tests are not on the board" in result.text
    assert result.decisions == ["promoted"]
    removal = marked.cli("board", "remove", "tests/test_agent.py::test_it", status=4)
    assert "Remove its marker" in removal.stderr


def test_a_fixture_that_hides_harness_is_refused_unless_it_wraps_it(marked):
    marked.write("tests/test_agent.py", ONE + "@pytest.fixture\ndef harness(): return str\n")
    assert "a fixture of yours that is also named harness" in marked.refused()
    wrapper = "@pytest.fixture\ndef harness(harness): return lambda text: harness(text).lower()\n"
    marked.write("tests/test_agent.py", ONE + wrapper)
    assert marked.evolve().decisions == ["promoted"]


@pytest.mark.slow
def test_the_board_is_the_same_from_any_folder_and_under_a_projects_own_option(marked, monkeypatch):
    marked.board(entry("q1"))
    marked.write("pytest.ini", "[pytest]\ntestpaths = checks\n")
    marked.write("checks/conftest.py", "def pytest_addoption(parser): parser.addoption('--tier')")
    marked.write("checks/test_agent.py", ONE)
    assert marked.evolve("--tier", "gold").decisions == ["promoted"]
    monkeypatch.chdir(marked.root / "agent")
    assert marked.evolve("--tier=gold").data["epoch"] == "e0"


def test_parameters_that_differ_between_processes_are_named(marked):
    marked.write("tests/test_agent.py", """
        import os, pytest

        @pytest.mark.zicato
        @pytest.mark.parametrize("number", [os.getpid()], ids=["any"])
        def test_it(harness, number):
            assert harness(str(number))
    """)  # fmt: skip
    assert "test_it[any] differ between processes" in marked.evolve().text


def test_a_frozen_clock_does_not_stop_the_budget(marked):
    marked.write("agent/core.py", marked.read("agent/core.py") + "import time\nnap = time.sleep\n")
    marked.agent(marked.read("agent/core.py").replace("    return", "    nap(60)\n    return"))
    marked.write("tests/test_agent.py", """
        import freezegun, pytest

        @pytest.mark.zicato(budget_s=0.2)
        @freezegun.freeze_time("2020-01-01")
        def test_it(harness):
            harness("1")
    """)  # fmt: skip
    assert "used up its budget of 0.2 s" in marked.pytest(in_subprocess=True).text


def test_a_proposer_is_told_the_right_answers_and_nothing_of_the_holdout(marked):
    marked.configure(mutable_files=["agent/*.md"], proposer="llm")
    marked.write("agent/system.md", "no")
    marked.agent("""
        import pathlib
        PROMPT = pathlib.Path(__file__).with_name("system.md").read_text()
        def answer(message): return PROMPT
    """)
    marked.write("test_agent.py", """
        import pytest
        import agent.core
        KEY = {"first question": "alpha", "SECRETCASE": "b"}

        @pytest.mark.zicato(tags="holdout")
        def test_held(harness):
            assert harness("SECRETCASE is held out") == "b"

        @pytest.mark.zicato
        def test_shows_its_key(harness):
            assert harness("first question") == KEY.get("first question")

        @pytest.mark.zicato
        def test_quotes(harness):
            assert not harness("second"), "be brief\\nunlike SECRETCASE is held out"

        @pytest.mark.zicato
        @pytest.mark.parametrize("case", [{"order": 7, "team": "Cards", "banned": "an apology"}])
        def test_fields(harness, case):
            reply = harness(f"order {case['order']}")
            assert case["banned"] not in reply and reply == case["team"].lower()
    """)  # fmt: skip
    marked.scoring(
        proposer_quality={"best_of_n": 1}, overfitting={"restrict_proposer_visibility": False}
    )
    marked.model('return proposal(**{"agent/system.md": "yes"})')
    result = marked.evolve()
    told = json.dumps(marked.calls())
    assert "be brief" in told
    assert "SECRETCASE" not in told
    assert "seems to read" not in result.text
    fields = marked.record("tests.json")["tests"][-1]
    assert (fields["likely_inputs"], fields["likely_answers"]) == (["order 7"], ["Cards"])


def test_a_projects_coverage_settings_make_no_noise_in_a_job(marked, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:asyncio --cov=agent --cov-fail-under=90 -W error")
    marked.write("tests/test_agent.py", ONE)
    result = marked.evolve(in_subprocess=True)
    assert "Coverage" not in result.text
    assert "Warning" not in result.text
