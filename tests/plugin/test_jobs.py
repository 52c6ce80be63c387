"""A job as a pytest session: its runs are tests, with fixtures, hooks and workers."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from lab import NO_HOLDOUT, entry, questions

NOISY = """
import random

# zicato:mutable id="skill" min=0.0 max=1.0
SKILL = 0.3


def answer(message, ctx):
    return "yes" if random.random() < SKILL else "no"
"""


@pytest.mark.slow
def test_decisions_do_not_depend_on_how_the_runs_are_spread(lab):
    lab.agent(NOISY)
    lab.board(*questions(8))
    lab.scoring(pass_rate_monotonicity_scope="aggregate")
    results = []
    for flags in [(), ("-n", "2"), ("-p", "no:xdist"), ("--zicato-seed=1",)]:
        shutil.rmtree(lab.root / ".zicato", ignore_errors=True)
        results.append(lab.evolve("--zicato-rounds=4", *flags).data)
    assert results[0] == results[1] == results[2] != results[3]
    assert results[0]["champion"] != "v0"


@pytest.mark.parametrize("flags", [(), pytest.param(("-n", "2"), marks=pytest.mark.cold_start)])
@pytest.mark.slow_variants
def test_each_run_is_a_test_with_fixtures_and_a_junit_case(lab, flags):
    lab.propose({"level": 0})
    lab.write("test_other.py", "def test_never(): assert False")
    lab.write(
        "conftest.py",
        """
        import os, pytest

        def note(text):
            with open("fixtures.log", "a") as log:
                log.write(f"{text} {os.getpid()}\\n")

        @pytest.fixture(autouse=True, scope="session")
        def once():
            note("open")
            yield
            note("close")

        @pytest.fixture(autouse=True)
        def each(request):
            note(request.node.nodeid)
        """,
    )
    lab.evolve("-x", "--junitxml=runs.xml", *flags)
    names = {f"q{n}[{side}-r0]" for n in range(1, 5) for side in ("v0", "v1")}
    suite = ElementTree.parse(lab.root / "runs.xml").find("testsuite")
    assert sorted(case.get("name") for case in suite.iter("testcase")) == sorted(names)
    assert suite.get("failures") == suite.get("errors") == "0"
    notes, processes = zip(*map(str.split, lab.read("fixtures.log").splitlines()), strict=True)
    workers = 2 if flags else 1
    assert len(set(processes)) == notes.count("open") == notes.count("close") == workers
    assert set(notes) == {"open", "close", *(f"board.jsonl::{name}" for name in names)}


def test_a_miss_has_its_own_word(lab):
    lab.propose({"level": 0})
    lab.evolve("-v").stdout.fnmatch_lines(
        ["board.jsonl::q2[[]v0-r0[]] MISSED*", "*1 passed, 7 missed*"]
    )


OBSTACLES = {
    "skip": "pytest.skip('no database')",
    "setup": "raise RuntimeError('no database')",
    "teardown": "request.addfinalizer(lambda: pytest.fail('no database'))",
}


@pytest.mark.parametrize(
    ("obstacle", "flags"),
    [("skip", ()), ("setup", ("-x",)), ("teardown", ()), ("setup", ("-n", "2"))],
)
@pytest.mark.slow_variants
def test_a_skip_or_fixture_error_is_missing_data(lab, obstacle, flags):
    lab.propose({"level": 4})
    lab.write(
        "conftest.py",
        f"""
        import pytest

        @pytest.fixture(autouse=True)
        def database(request):
            if request.node.name == "q2[v1-r0]":
                {OBSTACLES[obstacle]}
        """,
    )
    result = lab.evolve(*flags, status=2)
    assert result.decisions == ["pending"]
    assert "q2[v1-r0] has no result" in result.data["stopped"]
    assert "no database" in result.data["stopped"]
    assert not [path for path in lab.stored_runs("v1") if path.parent.name == "q2"]
    lab.write("conftest.py", "")
    assert lab.evolve().decisions == ["promoted"]


@pytest.mark.parametrize(
    "selection",
    [
        ("-k", "q1"),
        ("-m", "smoke"),
        ("board.jsonl::q1",),
        ("--lf",),
        ("-k", "q1", "-n", "2"),
        ("-k", "none", "-n", "2"),
    ],
)
@pytest.mark.slow_variants
def test_a_selection_is_refused(lab, selection):
    lab.board(entry("q1", tags=["smoke"]), entry("q2"))
    assert "evolve runs the whole board" in lab.refused(*selection)
    assert not (lab.root / ".zicato").exists()


def test_the_hypothesis_is_stored_before_any_run(lab):
    lab.propose({"level": 3})
    lab.write(
        "conftest.py",
        """
        import json, pathlib, pytest

        @pytest.fixture(autouse=True)
        def look(request):
            if request.node.name.endswith("[v1-r0]"):
                path = pathlib.Path(".zicato/epochs/e0/generations/v1/experiment.json")
                stored = json.loads(path.read_text())
                assert stored["hypothesis"]["core_idea"] == "scripted" and not stored["outcome"]
        """,
    )
    assert lab.evolve().decisions == ["promoted"]


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow_variants
def test_hooks_are_called_on_the_controller_and_cannot_change_a_result(lab, flags):
    lab.propose({"level": 3})
    (lab.root / "evals").mkdir()
    (lab.root / "board.jsonl").rename(lab.root / "evals/board.jsonl")
    lab.configure(board="evals/board.jsonl")
    lab.write(
        "evals/conftest.py",
        """
        import os, threading

        def note(text):
            assert threading.current_thread() is threading.main_thread()
            with open("hooks.log", "a") as log:
                log.write(f"{text} {os.environ.get('PYTEST_XDIST_WORKER')}\\n")

        def pytest_zicato_run_finished(run):
            note("run")
            raise RuntimeError("the dashboard is down")

        def pytest_zicato_duel_decided(duel): note(f"duel {duel.challenger} {duel.decision}")
        def pytest_zicato_promoted(generation): note(f"promoted {generation.id}")
        def pytest_zicato_round_finished(round): note(f"round {round.round_index}")
        """,
    )
    result = lab.evolve(*flags)
    notes = lab.read("hooks.log").splitlines()
    assert notes.count("run None") == result.data["runs"]["executed"]
    assert notes[8:11] == ["duel v1 promoted None", "promoted v1 None", "round 0 None"]
    assert result.text.count("the dashboard is down") == 1


def test_a_worker_that_dies_changes_no_score(lab):
    lab.propose({"level": 3})
    lab.write(
        "conftest.py",
        """
        import os, pathlib, pytest

        @pytest.fixture(autouse=True)
        def die_once(request):
            if request.node.name == "q2[v1-r0]" and not os.path.exists("died"):
                pathlib.Path("died").touch()
                os._exit(1)
        """,
    )
    result = lab.evolve("-n", "2", "--junitxml=runs.xml")
    assert (lab.root / "died").exists()
    assert result.challengers[0]["scalar"] == 0.25
    assert all(
        case.get("name") for case in ElementTree.parse(lab.root / "runs.xml").iter("testcase")
    )


def test_it_works_from_another_folder_and_without_optional_plugins(lab, monkeypatch):
    lab.propose({"level": 3})
    monkeypatch.chdir(lab.root.parent)
    flags = ("-p", "no:cacheprovider", "-p", "no:terminal", "--strict-markers", "-W", "error")
    assert lab.evolve(str(lab.root), *flags).decisions == ["promoted"]


def test_collect_only_spends_and_writes_nothing(lab):
    assert "<EntryItem q4>" in lab.evolve("--collect-only").text
    assert not (lab.root / ".zicato").exists()


@pytest.mark.slow
def test_a_console_that_is_not_utf8_is_no_obstacle(lab, monkeypatch):
    lab.agent('# zicato:mutable id="word"\nWORD = "no"\ndef answer(message): return WORD')
    lab.board(entry("問1", "x", "是"))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"word": "是"})
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert lab.evolve("-v", in_subprocess=True).decisions == ["promoted"]
    assert b"\\u554f1" in subprocess.check_output([*lab.command, "board", "list"])
