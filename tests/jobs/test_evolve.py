"""The loop from end to end."""

import json

import pytest
from lab import OPEN_AGENT, questions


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
    assert lab.jobs.evolve().challengers[0]["scalar"] == pytest.approx(2 / 3)
    said = {
        side: [json.loads(p.read_text())["transcript"][1]["content"] for p in lab.stored_runs(side)]
        for side in ("v0", "v1")
    }
    assert said["v0"] == said["v1"]
    assert len({text.split()[1] for text in said["v0"]}) == 6


def test_trading_one_entry_for_two_depends_on_the_scope(lab):
    lab.agent(OPEN_AGENT)
    lab.propose({"body": "def answer(m, ctx): return 'yes' if m in '23' else 'no'"})
    assert lab.jobs.evolve().reasons == ["pass-rate regression on q1"]
    lab.scoring(pass_rate_monotonicity_scope="aggregate")
    assert lab.jobs.evolve().decisions == ["promoted"]


def test_the_workspace_holds_the_evidence(lab):
    lab.propose({"level": 3})
    lab.jobs.evolve()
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
