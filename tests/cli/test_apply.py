"""`zicato apply` takes the champion's changes, and loses nothing of the user's."""

import subprocess

import pytest
from lab import AGENT


@pytest.fixture
def evolved(lab):
    """The champion v1 has level 2, and the next proposal is level 3."""
    lab.propose({"level": 2}, {"level": 3})
    lab.jobs.evolve(max_runs=8)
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
    assert "has changed since" not in evolved.jobs.evolve().text
    evolved.write("brief.md", "New.")
    evolved.propose({"level": 4})
    evolved.jobs.evolve()
    evolved.cli("apply")
    assert evolved.read("agent/core.py") == AGENT.replace("= 1", "= 4")


def test_a_conflict_changes_nothing_and_names_the_point(lab):
    lab.write("agent/more.py", '# zicato:mutable id="other"\nX = 1\n')
    lab.propose({"level": 2, "other": 2})
    lab.jobs.evolve(max_runs=8)
    lab.agent(AGENT.replace("= 1", "= 7"))
    assert 'agent/core.py:2: point "level": edited' in lab.cli("apply", status=1).stdout
    assert "X = 1" in lab.read("agent/more.py")
    assert "LEVEL = 7" in lab.read("agent/core.py")


@pytest.mark.slow
def test_apply_overwrites_no_ignored_file(evolved):
    evolved.git("init")
    evolved.write("agent/new.py", "WORD = 'yes'")
    evolved.agent("from agent.new import WORD\ndef answer(message): return WORD")
    evolved.evolve("--zicato-candidate=worktree")
    evolved.write(".gitignore", "/agent/new.py")
    evolved.write("agent/new.py", "MINE = 1")
    assert "agent/new.py: you have another file" in evolved.cli("apply", status=1).stdout
    assert evolved.read("agent/new.py") == "MINE = 1"


def test_apply_writes_nothing_from_a_damaged_snapshot(lab):
    lab.propose({"level": 3})
    lab.jobs.evolve()
    for generation in ("v0", "v1"):
        stored = lab.root / f".zicato/epochs/e0/generations/{generation}/snapshot/agent/core.py"
        whole = stored.read_bytes()
        for damaged in (b"", whole[:-12], bytes(len(whole)), None):
            stored.unlink() if damaged is None else stored.write_bytes(damaged)
            assert "is damaged" in lab.cli("apply", status=4).stderr
            assert lab.read("agent/core.py") == AGENT
        stored.write_bytes(whole)
