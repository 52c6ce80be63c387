"""The loop from end to end."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from lab import NO_HOLDOUT, OPEN_AGENT, entry, questions

NOISY = """
import random

# zicato:mutable id="skill" min=0.0 max=1.0
SKILL = 0.3


def answer(message, ctx):
    return "yes" if random.random() < SKILL else "no"
"""


def test_a_better_challenger_is_promoted_and_a_worse_one_is_not(lab):
    lab.propose({"level": 3}, {"level": 2}, {"level": "3.5"})
    source = lab.read("agent/core.py")
    result = lab.evolve("--zicato-rounds=3")
    assert result.decisions == ["promoted", "rejected", "rejected"]
    assert result.reasons[1].startswith("challenger regressed:")
    assert result.reasons[2].startswith("insufficient improvement:")
    assert [(c["champion_scalar"], c["scalar"]) for c in result.challengers] == [
        (0.75, 0.25),
        (0.25, 0.5),
        (0.25, 0.25),
    ]
    assert [played["champion_before"] for played in result.data["rounds"]] == ["v0", "v1", "v1"]
    assert result.data["runs"] == {"executed": 40, "cached": 8, "retried": 0, "for_gain": 24}
    assert result.data["gain"]["estimate"] == 0.5
    assert (result.data["mode"], result.data["champion"]) == ("evolve", "v1")
    assert lab.read("agent/core.py") == source
    result.stdout.fnmatch_lines(["0*v1*0.750 -> 0.250*promoted*", "+LEVEL = 3", "Next: *zicato*"])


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


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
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
@pytest.mark.slow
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
@pytest.mark.slow
def test_a_selection_is_refused(lab, selection):
    lab.board(entry("q1", tags=["smoke"]), entry("q2"))
    assert "evolve runs the whole board" in lab.refused(*selection)
    assert not (lab.root / ".zicato").exists()


def test_fast_mode_reuses_the_champion_and_full_mode_never_replays(lab):
    lab.propose({"level": 0}, {"level": 0.5}, {"level": 0.25})
    modes, runs = [], []
    for flags in [(), (), ("--zicato-mode=full",)]:
        data = lab.evolve(*flags).data
        modes += [(r["round_index"], r["champion_eval_mode"]) for r in data["rounds"]]
        runs.append((data["runs"]["executed"], data["runs"]["cached"]))
    assert modes == [(0, "fast-degraded"), (1, "fast"), (2, "full")]
    assert runs == [(8, 0), (4, 4), (8, 0)]
    champion = [json.loads(path.read_text()) for path in lab.stored_runs("v0")]
    assert len({run["seed"] for run in champion}) == len(champion) == 8
    assert lab.outcome("v3")["champion_eval_mode"] == "full"


def test_replicates_reach_the_harness_and_both_sides_share_seeds(lab):
    lab.agent(
        OPEN_AGENT.replace('"yes" if int(message) <= 1 else "no"', "f'{ctx.replicate} {ctx.seed}'")
    )
    lab.propose({"body": "def answer(message, ctx): return f'{ctx.replicate} {ctx.seed}'"})
    lab.board(*questions(2, expected="0 ", kind="expected_text"))
    lab.scoring(tournament={"params": {"replicates": 3}})
    assert lab.evolve().challengers[0]["scalar"] == pytest.approx(2 / 3)
    said = {
        side: [json.loads(p.read_text())["transcript"][1]["content"] for p in lab.stored_runs(side)]
        for side in ("v0", "v1")
    }
    assert said["v0"] == said["v1"]
    assert len({text.split()[1] for text in said["v0"]}) == 6


def test_trading_one_entry_for_two_depends_on_the_scope(lab):
    lab.agent(OPEN_AGENT)
    lab.propose({"body": "def answer(m, ctx): return 'yes' if m in '23' else 'no'"})
    assert lab.evolve().reasons == ["pass-rate regression on q1"]
    lab.scoring(pass_rate_monotonicity_scope="aggregate")
    assert lab.evolve().decisions == ["promoted"]


def test_the_workspace_holds_the_evidence(lab):
    lab.propose({"level": 3})
    lab.evolve()
    epoch = lab.root / ".zicato/epochs/e0"
    assert lab.read(".zicato/current_epoch").strip() == "e0"
    for name in (
        "config.json",
        "board.jsonl",
        "brief.md",
        "scoring.json",
        "generations/v1/runs/q1/events.jsonl",
    ):
        assert (epoch / name).is_file()
    experiment = lab.record("generations/v1/experiment.json")
    assert (experiment["parent_generation_id"], experiment["round_index"]) == ("v0", 0)
    assert experiment["patches"][0]["new_content"] == "3"
    assert experiment["outcome"]["tournament_decision"] == "promoted"
    assert experiment["outcome"]["hypothesis_match"] is True
    assert lab.record("generations/v0/gen_score.json")["scalar"] == 0.75
    assert "LEVEL = 3" in (epoch / "generations/v1/snapshot/agent/core.py").read_text()
    assert "v1 replaces v0" in (epoch / "journal.md").read_text()
    (line,) = json.loads(lab.read(".zicato/lineage.json"))["epochs"]
    assert [(g["id"], g["parent_id"]) for g in line["generations"]] == [("v0", None), ("v1", "v0")]
    records = set((lab.root / ".zicato").rglob("*.json")) - {epoch / "scoring.json"}
    assert {json.loads(path.read_text())["format_version"] for path in records} == {1}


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
@pytest.mark.slow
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


@pytest.mark.slow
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


def test_a_console_that_is_not_utf8_is_no_obstacle(lab, monkeypatch):
    lab.agent('# zicato:mutable id="word"\nWORD = "no"\ndef answer(message): return WORD')
    lab.board(entry("問1", "x", "是"))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"word": "是"})
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert lab.evolve("-v", apart=True).decisions == ["promoted"]
    assert b"\\u554f1" in subprocess.check_output([*lab.command, "board", "list"])
