"""`zicato apply`, rebasing, and the user's own change as a challenger."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import AGENT

from zicato.mutation.merge import transplant
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot


@pytest.fixture
def evolved(lab):
    """The champion v1 has level 2, and the next proposal is level 3."""
    lab.propose({"level": 2}, {"level": 3})
    lab.evolve("--zicato-max-runs=8")
    return lab


def test_apply_keeps_unrelated_edits_line_ends_and_mode(evolved):
    edited = f"\ufeff# mine{AGENT}X = 1\n".replace("LEVEL = 1", "LEVEL = 1  # why").replace(
        "\n", "\r\n"
    )
    path = evolved.write("agent/core.py", edited.encode())
    path.chmod(0o750)
    patch = subprocess.run([*evolved.command, "diff"], capture_output=True).stdout
    subprocess.run(["git", "apply", "--check"], input=patch, check=True)
    assert evolved.cli_json("apply")["files"] == ["agent/core.py"]
    assert path.read_bytes().decode() == edited.replace("LEVEL = 1", "LEVEL = 2")
    assert path.stat().st_mode & 0o777 == 0o750
    assert "already has" in evolved.cli("apply").stdout


@pytest.mark.slow
def test_a_later_champion_applies_over_an_earlier_one_even_across_epochs(evolved):
    evolved.cli("apply")
    assert "moved on" not in evolved.evolve().text
    evolved.write("brief.md", "New.")
    evolved.propose({"level": 4})
    evolved.evolve()
    evolved.cli("apply")
    assert evolved.read("agent/core.py") == AGENT.replace("= 1", "= 4")


def test_a_conflict_changes_nothing_and_names_the_point(lab):
    lab.write("agent/more.py", '# zicato:mutable id="other"\nX = 1\n')
    lab.propose({"level": 2, "other": 2})
    lab.evolve("--zicato-max-runs=8")
    lab.agent(AGENT.replace("= 1", "= 7"))
    assert 'agent/core.py:2: point "level": edited' in lab.cli("apply", status=1).stdout
    assert "X = 1" in lab.read("agent/more.py")
    assert "LEVEL = 7" in lab.read("agent/core.py")


def prompt(*lines):
    return Snapshot({"p.md": "".join(lines).encode()})


def test_a_whole_file_is_merged_by_line():
    line, surface = [prompt("a\nb\nc\nd\n"), prompt("A\nb\nc\nd\n")], Surface(["p.md"])
    assert transplant(line, prompt("a\r\nb\r\nc\r\nD\r\n"), surface) == (
        prompt("A\r\nb\r\nc\r\nD\r\n"),
        [],
    )
    for tree in (prompt("x\nb\nc\nd\n"), Snapshot({})):
        (conflict,) = transplant(line, tree, surface).conflicts
        assert 'point "p.md"' in conflict


@given(*[st.lists(st.integers(0, 2), min_size=3, max_size=3)] * 3)
def test_each_point_is_taken_kept_or_in_conflict(origin, champion, mine):
    def source(values):
        return Snapshot(
            {
                "a.py": "".join(
                    f'# zicato:mutable id="p{n}"\nX{n} = {v}\n' for n, v in enumerate(values)
                ).encode()
            }
        )

    result, conflicts = transplant([source(origin), source(champion)], source(mine), Surface())
    triples = list(zip(origin, champion, mine, strict=True))
    assert result == source([new if own == old else own for old, new, own in triples])
    assert len(conflicts) == sum(len(set(triple)) == 3 for triple in triples)


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_a_tree_that_resembles_the_champion_does_not_pass_for_it():
    line = [prompt("a\nb\nc\nd\ne\nlimit 20\n"), prompt("a\ne\nlimit 100\n")]
    assert transplant(line, prompt("a\ne\nlimit 35\n"), Surface(["p.md"])).conflicts


def test_a_step_that_was_applied_and_edited_around_is_the_merge_base():
    line = [prompt(first, "b\nc\nd\n") for first in ("0\n", "1\n", "2\n")]
    assert transplant(line, prompt("1\nb\nc\nD\n"), Surface(["p.md"])) == (
        prompt("2\nb\nc\nD\n"),
        [],
    )


def test_apply_overwrites_no_ignored_file(evolved):
    evolved.git("init")
    evolved.write("agent/new.py", "WORD = 'yes'")
    evolved.agent("from agent.new import WORD\ndef answer(message): return WORD")
    evolved.evolve("--zicato-candidate=worktree")
    evolved.write(".gitignore", "/agent/new.py")
    evolved.write("agent/new.py", "MINE = 1")
    assert "agent/new.py: you have another file" in evolved.cli("apply", status=1).stdout
    assert evolved.read("agent/new.py") == "MINE = 1"


def test_each_of_several_candidates_gets_its_duel(lab):
    lab.commit()
    lab.evolve("--zicato-max-runs=1")
    for level in (2, 3):
        lab.agent(AGENT.replace("LEVEL = 1", f"LEVEL = {level}"))
        lab.commit()
    result = lab.evolve("--zicato-candidate=HEAD^", "--zicato-candidate=HEAD")
    assert result.decisions == ["promoted", "promoted"]


def test_a_pattern_that_ends_in_two_stars_finds_files(lab):
    lab.write("prompts/deep/a.md", "Be kind.")
    lab.configure(mutable_files=["prompts/**"])
    assert [point["id"] for point in lab.cli_json("mutations")] == ["level", "prompts/deep/a.md"]


def test_a_candidate_needs_a_champion(lab):
    assert "no champion to challenge" in lab.refused("--zicato-candidate=worktree")
    assert lab.cli_json("status")["epoch"] is None
