"""Rebasing onto the working tree, and the user's own change as a challenger."""

import json

import pytest
from lab import AGENT


@pytest.fixture
def evolved(lab):
    """The champion v1 has level 2, and the next proposal is level 3."""
    lab.propose({"level": 2}, {"level": 3})
    lab.jobs.evolve(max_runs=8)
    return lab


def test_a_rebase_starts_from_the_tree_and_enters_the_champion(evolved):
    evolved.agent(AGENT.replace("<= LEVEL", "<= LEVEL or message == '4'"))
    assert "--zicato-rebase" in evolved.evolve("--zicato-max-runs=1").text
    evolved.write(
        "scripted.py",
        evolved.read("scripted.py").replace(
            "    global calls",
            "    open('memory.json', 'w').write(json.dumps([m.generation for m in "
            "request.memory]))\n    global calls",
        ),
    )
    assert evolved.evolve("--zicato-rebase", "--zicato-max-runs=5").decisions == ["pending"]
    result = evolved.evolve("--zicato-rebase", "--zicato-rounds=2")
    assert result.data["epoch"] == "e1"
    assert [(c["champion_scalar"], c["scalar"]) for c in result.challengers] == [
        (0.5, 0.25),
        (0.25, 0),
    ]
    assert json.loads(evolved.read("memory.json")) == ["e0:v1", "v1"]
    evolved.cli("apply")
    evolved.pytest("board.jsonl").assert_outcomes(passed=4)


def test_the_users_change_enters_as_a_challenger(evolved):
    evolved.write(".gitignore", "std*\n")
    evolved.git("init")
    evolved.agent("def answer(message): return 'no'")
    evolved.git("add", "-A")
    evolved.git("commit", "-m", "worse")
    evolved.write("agent/new.py", "WORD = 'yes'")
    evolved.agent("from agent.new import WORD\ndef answer(message): return WORD")
    assert evolved.evolve("--zicato-candidate=HEAD").reasons[0].startswith("challenger regressed")
    assert "v2, which was rejected" in evolved.evolve("--zicato-candidate=HEAD", status=4).text
    result = evolved.evolve("--zicato-candidate=worktree", "-n", "2")
    assert (result.decisions, result.challengers[0]["scalar"]) == (["promoted"], 0)
    assert "already has" in evolved.cli("apply").stdout


@pytest.mark.slow
def test_each_of_several_candidates_gets_its_duel(lab):
    lab.commit()
    lab.evolve("--zicato-max-runs=1")
    for level in (2, 3):
        lab.agent(AGENT.replace("LEVEL = 1", f"LEVEL = {level}"))
        lab.commit()
    result = lab.evolve("--zicato-candidate=HEAD^", "--zicato-candidate=HEAD")
    assert result.decisions == ["promoted", "promoted"]


def test_a_candidate_needs_a_champion(lab):
    assert "no champion to challenge" in lab.refused("--zicato-candidate=worktree")
    assert lab.cli_json("status")["epoch"] is None
