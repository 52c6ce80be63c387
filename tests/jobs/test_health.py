"""The placebo, and the findings of `zicato health`."""

from lab import AGENT, entry, questions


def codes(data):
    """Return the findings, except that every entry of the lab's board expects "yes"."""
    return [one["code"] for one in data["findings"] if one["code"] != "constant_reply_passes"]


def test_a_placebo_is_fielded_and_rejected(lab):
    lab.scoring(overfitting={"random_baseline_every_n": 2})
    lab.propose({"level": 0}, {"level": 3})
    first, second = lab.jobs.evolve(rounds=2).data["rounds"]
    assert first["placebo"] is None
    assert (second["placebo"]["id"], second["placebo"]["decision"]) == ("v3", "rejected")
    assert [c["decision"] for c in second["challengers"]] == ["promoted"]


def test_a_gate_that_would_crown_the_placebo_raises_an_alarm(lab):
    counter = str(lab.root / "calls")
    lab.agent(
        AGENT
        + f"\ndef answer(m):\n with open({counter!r}, 'a') as f:\n  f.write('.')\n"
        + "  return 'yes' if 4 < f.tell() <= 8 else 'no'"
    )
    lab.scoring(overfitting={"random_baseline_every_n": 1})
    result = lab.jobs.evolve()
    assert "ALARM" in result.text
    assert (result.data["champion"], codes(result.data)) == ("v0", ["placebo_crowned"])


def test_a_healthy_loop_has_no_findings(lab):
    lab.board(*questions(2), entry("q3", expected="no"), entry("q4", expected="no"))
    lab.propose({"level": 2})
    lab.jobs.evolve()
    assert "No findings" in lab.cli("health").stdout


def test_findings_of_a_loop_that_measures_nothing(lab):
    lab.write("unused/tools.py", '# zicato:mutable id="n" min=0 max=99\nN = 1')
    lab.write("judges.py", "def calm(run): return None")
    lab.write("brief.md", "# Forbidden\n- `level`")
    lab.configure(mutable_trees=["agent", "unused"])
    lab.board(*questions(2, judges=[{"name": "calm", "mode": "python", "body": "judges:calm"}]))
    lab.scoring(overfitting={"max_generations_per_contract": 3})
    result = lab.jobs.evolve(rounds=3)
    assert codes(result.data) == [
        "tree_not_imported",
        "flat_scoring",
        "stalled_loop",
        "max_generations_reached",
        "entries_never_discriminate",
        "judge_never_fires",
    ]
    assert result.data["findings"] == lab.cli_json("health")["findings"]
    assert all(finding["remedy"] in result.text for finding in result.data["findings"])


def test_a_judge_that_always_breaks_is_a_finding(lab):
    lab.write("judges.py", "def broken(run): raise KeyError('events')")
    lab.board(entry("q1", judges=[{"name": "loops", "mode": "python", "body": "judges:broken"}]))
    (finding,) = lab.jobs.evolve(status=2).data["findings"]
    assert finding["summary"] == "The judge loops broke on 1 run: KeyError: 'events'"


def test_gains_that_miss_the_holdout_are_a_finding(lab):
    lab.board(*questions(4), *(entry(f"h{n}", "9", tags=["holdout"]) for n in range(3)))
    lab.propose({"level": 2}, {"level": 4})
    assert codes(lab.jobs.evolve(rounds=2).data) == ["generalization_gap"]
