"""A changed contract opens a new epoch, which carries the champion."""

import json

import pytest
from lab import AGENT, entry, questions


@pytest.fixture
def evolved(lab):
    """One round has made v1 champion of e0."""
    lab.write("checks.py", "def ok(run):\n    return run.final_output == 'yes'\n")
    lab.write("plugins.py", "def scalar(ctx):\n    return ctx.builtin_scalar\n")
    lab.write("brief.md", "# Aim\nHigher.\n")
    lab.scoring(scalar_fn="plugins:scalar")
    lab.board(*questions(4, expected="checks:ok", kind="predicate"))
    lab.propose({"level": 2}, {"level": 0})
    lab.jobs.evolve(max_runs=8)
    return lab


def test_how_files_are_saved_rolls_nothing(evolved):
    evolved.write("board.jsonl", "\n\n".join(reversed(evolved.read("board.jsonl").split("\n"))))
    for name in ("board.jsonl", "brief.md", "scoring.json", "checks.py", "plugins.py"):
        evolved.write(name, ("\ufeff" + evolved.read(name)).replace("\n", "\r\n").encode())
    data = evolved.jobs.evolve(auto_epoch=False).data
    assert (data["epoch"], data["rounds"][0]["round_index"]) == ("e0", 1)


@pytest.mark.parametrize(
    ("name", "added", "component"),
    [
        ("board.jsonl", json.dumps(entry("q9")), "board"),
        ("checks.py", "STRICT = True", "board"),
        ("brief.md", "Much higher.", "brief"),
        ("plugins.py", "SCALE = 2", "scoring"),
        ("scripted.py", "BOLD = True", "proposer"),
        ("pyproject.toml", 'mutable_files = ["agent/__init__.py"]', "harness"),
    ],
)
@pytest.mark.slow_variants
def test_a_real_change_rolls_and_carries_the_champion(evolved, name, added, component):
    evolved.write(name, evolved.read(name) + added)
    assert (
        f"contract changed ({component})" in evolved.evolve("--zicato-no-auto-epoch", status=4).text
    )
    result = evolved.jobs.evolve(max_runs=1)
    assert f"contract changed ({component}) - rolled e0 -> e1" in result.text
    assert "LEVEL = 2" in evolved.read(".zicato/epochs/e1/generations/v0/snapshot/agent/core.py")
    assert evolved.record("config.json")["closed_at"]
    assert "+LEVEL = 2" in evolved.read(".zicato/epochs/e0/analysis.md")
    assert json.loads(evolved.read(".zicato/lineage.json"))["epochs"][1]["v0_parent"] == "e0:v1"


def test_a_carried_champion_survives_an_idle_epoch_and_a_new_tree(evolved):
    evolved.write("brief.md", "Second.")
    evolved.evolve("--zicato-max-runs=1")
    evolved.write("tools/a.py", "")
    evolved.configure(mutable_trees=["agent", "tools"])
    assert (
        evolved.evolve("--zicato-max-runs=1", "--zicato-epoch-name=third").data["epoch"] == "third"
    )
    assert (evolved.root / ".zicato/epochs/third/generations/v0/snapshot/tools/a.py").exists()
    assert evolved.cli_json("diff")["files"] == ["agent/core.py"]
    assert "-LEVEL = 1\n+LEVEL = 2" in evolved.cli("diff").stdout


def test_an_untouched_baseline_is_taken_afresh(lab):
    lab.propose({"level": 0})
    lab.jobs.evolve()
    lab.agent(AGENT.replace("= 1", "= 3"))
    lab.write("brief.md", "New.")
    assert lab.jobs.evolve().challengers[0]["champion_scalar"] == 0.25


@pytest.mark.slow
def test_a_named_epoch_runs_its_frozen_contract(evolved):
    evolved.board(entry("other", "1"))
    data = evolved.evolve("--zicato-epoch=e0", "-n", "2").data
    assert (data["epoch"], data["runs"]["executed"] - data["runs"]["for_gain"]) == ("e0", 4)
    assert 'no epoch "e7"' in evolved.evolve("--zicato-epoch=e7", status=4).text


def test_without_auto_epoch_the_first_must_be_made_by_hand(lab):
    assert "zicato epoch new" in lab.refused("--zicato-no-auto-epoch")
    assert "cannot name an epoch" in lab.refused("--zicato-epoch-name=../x")


def test_the_tournament_flags_write_scoring_only_when_valid(lab):
    lab.scoring(promote_margin=0.1)
    lab.refused("--zicato-tournament-structure=swiss", "--zicato-tournament-param=eta=2")
    assert json.loads(lab.read("scoring.json")) == {"promote_margin": 0.1}
    lab.evolve("--zicato-tournament-structure=racing", "--zicato-tournament-param=field_size=3")
    tournament = {"structure": "racing", "params": {"field_size": 3}}
    assert json.loads(lab.read("scoring.json")) == {"promote_margin": 0.1, "tournament": tournament}
    assert lab.evolve().data["epoch"] == "e0"


def test_the_epoch_commands(evolved):
    old_board = evolved.read("board.jsonl")
    evolved.write("new.jsonl", json.dumps(entry("q9")))
    evolved.cli("epoch", "new", "wider", "--board", "new.jsonl", "--goal", "a | b")
    assert evolved.read("board.jsonl") == evolved.read("new.jsonl")
    assert evolved.read(".zicato/epochs/wider/replaced.board.jsonl") == old_board
    assert evolved.jobs.evolve().data["epoch"] == "wider"
    evolved.cli("epoch", "set-goal", "--epoch", "wider", "--goal", "c | <d>")
    assert r"c \| \<d\>" in evolved.cli("epoch", "list").stdout
    listed = [
        (e["id"], e["promoted"], e["parent"], e["current"])
        for e in evolved.cli_json("epoch", "list")
    ]
    assert listed == [("e0", 1, None, False), ("wider", 0, "e0", True)]

    evolved.cli("epoch", "switch", "e0")
    assert evolved.cli_json("status")["closed"]
    evolved.cli("epoch", "close", "wider")
    frozen = {p: p.read_bytes() for p in (evolved.root / ".zicato/epochs").rglob("*.*")}
    assert "read-only" in evolved.evolve("--zicato-epoch=wider", status=4).text
    assert "read-only" in evolved.cli("epoch", "set-goal", "--goal", "x", status=4).stderr
    assert evolved.jobs.evolve().data["epoch"] == "e2"
    assert {path: path.read_bytes() for path in frozen} == frozen


def test_hypothesis_match_follows_the_measured_direction(lab):
    lab.agent(AGENT.replace("    return", "    LEVEL == 1 and ctx.drift('looping')\n    return"))
    lab.propose({"level": 3})
    movements = [("looping", "decrease_or_neutral"), ("off_topic", "decrease")]
    stated = [{"kind": kind, "direction": way, "magnitude": "small"} for kind, way in movements]
    lab.write(
        "scripted.py",
        lab.read("scripted.py").replace('"why"', f'"expected_drift_movements": {stated}, "why"'),
    )
    lab.jobs.evolve()
    outcome = lab.outcome("v1")
    assert [movement["hypothesis_match"] for movement in outcome["drift_movements"]] == [
        True,
        False,
    ]
    assert outcome["hypothesis_match"] is False
