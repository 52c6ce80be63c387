"""The `zicato` command."""

import json
import subprocess

import pytest
from lab import entry


@pytest.mark.cold_start
def test_init_keeps_the_file_and_leads_to_a_first_verdict(lab):
    original = b'# ours\r\n[project]\r\nname = "x"  # keep\r\n'
    lab.write("pyproject.toml", original)
    (lab.root / "board.jsonl").unlink()
    assert "Give --entrypoint" in lab.cli("init", status=4).stderr
    made = lab.cli_json("init", "--entrypoint", "agent.core:answer")
    assert made["settings"]["mutable_trees"] == ["agent"]
    assert made["created"] == ["board.jsonl", "brief.md", "scoring.json"]
    assert (lab.root / "pyproject.toml").read_bytes().startswith(original)
    assert json.loads(lab.read("scoring.json"))["board_kind"] == "sample"

    lab.cli("board", "add", "q1", "--input", "1", "--expected", "yes")
    lab.cli("board", "add", json.dumps(entry("q2")))
    assert lab.cli_json("init")["created"] == []
    result = lab.cli_json("evolve", "--rounds", "6", "--workspace", "elsewhere", "-q")
    assert result["gain"]["estimate"] == 0.5
    assert lab.cli_json("status", "--workspace", "elsewhere")["champion"] == result["champion"]
    assert lab.cli_json("status")["epoch"] is None


def test_register_changes_keys_and_refuses_bad_ones(lab):
    lab.write("pyproject.toml", '[tool.zicato]\n# why\nentrypoint = "a:b"  # note\n')
    lab.cli("register", "--entrypoint", "agent.core:answer", "--mutable-tree", "agent")
    text = lab.read("pyproject.toml")
    assert '# why\nentrypoint = "agent.core:answer"  # note\nmutable_trees = ["agent"]' in text
    lab.cli("register", "--entrypoint", "nonsense", status=4)
    assert lab.read("pyproject.toml") == text


def test_status_and_diff(lab):
    assert "no epoch yet" in lab.cli("diff", status=4).stderr
    lab.propose({"level": 3}, {"level": 2})
    lab.evolve("--zicato-rounds=2")
    assert "Champion: v1 after 2 rounds" in lab.cli("status").stdout
    assert "+LEVEL = 2" in lab.cli_json("diff", "v2")["diff"]
    assert 'no generation "v9"' in lab.cli("diff", "v9", status=4).stderr
    subprocess.run(["git", "apply"], input=lab.cli("diff").stdout, text=True, check=True)
    lab.pytest("board.jsonl").assert_outcomes(passed=3, failed=1)


def test_mutations(lab):
    lab.write("prompts/a.md", "Be kind.")
    lab.write("brief.md", "# Forbidden\n- `level`")
    lab.configure(mutable_files=["prompts/*.md"])
    listed = [(p["id"], p["kind"], p["line"], p["forbidden"]) for p in lab.cli_json("mutations")]
    assert listed == [("level", "span", 2, True), ("prompts/a.md", "file", 1, False)]
    assert "agent/core.py:2" in lab.cli("mutations").stdout


def test_a_board_edit_touches_one_line_or_nothing(lab):
    first = b'{"board_meta": true}\r\n\r\n{"id":  "a", "input": "1", "budget_s": 2}\r\n'
    lab.write("board.jsonl", first)
    lab.cli("board", "add", "b", "--input", "é", "--contains", "x", "--tag", "t")
    assert [item["id"] for item in lab.cli_json("board", "list")] == ["a", "b"]
    assert "same id" in lab.cli("board", "add", "A", "--input", "2", status=4).stderr
    assert 'no entry "c"' in lab.cli("board", "remove", "b", "c", status=4).stderr
    lab.cli("board", "remove", "b")
    assert (lab.root / "board.jsonl").read_bytes() == first


def test_validate(lab):
    assert "Valid: 4 entries, 1 mutation point" in lab.cli("validate").stdout
    assert not (lab.root / ".zicato").exists()
    lab.evolve()
    lab.write("brief.md", "New.")
    assert lab.cli_json("validate")["changed"] == ["brief"]
    lab.scoring(nonsense=1)
    result = lab.cli("validate", "--json", status=4)
    assert json.loads(result.stdout)["errors"][0].startswith("scoring.json:2: unknown key")


def test_bad_usage_is_not_mistaken_for_no_verdict(lab):
    assert "No such option" in lab.cli("status", "--nope", status=4).stderr


def test_a_pattern_that_ends_in_two_stars_finds_files(lab):
    lab.write("prompts/deep/a.md", "Be kind.")
    lab.configure(mutable_files=["prompts/**"])
    assert [point["id"] for point in lab.cli_json("mutations")] == ["level", "prompts/deep/a.md"]
