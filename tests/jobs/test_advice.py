"""Audit, preflight, the placebo and health."""

import json

import pytest
from lab import AGENT, NO_HOLDOUT, OPEN_AGENT, entry, questions

COIN = """
import random

# zicato:mutable id="skill" min=0.0 max=0.5
SKILL = 0.5


def answer(message):
    return "yes" if random.random() < {}  else "no"
"""


def codes(data):
    return [finding["code"] for finding in data["findings"]]


def preflight(lab, **arguments):
    return lab.job(
        f"--zicato-command={json.dumps(['calibrate', {'runs': 3, 'points': 3, **arguments}])}"
    ).data


@pytest.mark.slow
def test_the_audit_measures_stores_and_recommends(lab):
    lab.agent(COIN.format("SKILL"))
    lab.board(*questions(20))
    lab.scoring(**NO_HOLDOUT)
    done = lab.cli("board", "audit", "--json")
    audit = json.loads(done.stdout)
    assert "spends 100 runs" in done.stderr
    assert audit["runs"]["executed"] == 100
    assert audit["delta_std"] == pytest.approx((2 * 0.25 / 20) ** 0.5, rel=0.15)
    assert audit["recommended_margin"] == 2.5 * audit["delta_std"]
    assert lab.record("config.json")["noise_floor"]["delta_std"] == audit["delta_std"]
    result = lab.evolve()
    assert "identical sides differ by about" in result.text
    assert codes(audit) == codes(lab.cli_json("health")) == ["margin_below_floor"]


def test_a_margin_verdict_without_an_audit_says_so(lab):
    assert "by margin alone, with no noise floor measured" in lab.evolve().text


@pytest.mark.slow
def test_preflight_degrades_points_one_at_a_time_and_keeps_no_copy(lab):
    lab.agent(AGENT + '\n# zicato:mutable id="unused"\nUNUSED = "Be kind, {name}."')
    result = lab.cli_json("board", "preflight", "--runs", "2")
    assert {probe["point"]: probe["delta"] for probe in result["probes"]} == {
        "unused": 0,
        "level": -0.75,
    }
    assert (result["verdict"], result["runs"]["executed"]) == ("ok", 24)
    assert [path.name for path in (lab.root / ".zicato/epochs/e0/generations").iterdir()] == ["v0"]


@pytest.mark.parametrize(
    ("source", "scoring", "verdict", "found"),
    [
        (COIN.format("0.5"), {}, "refuse", ["margin_below_floor", "empty_window", "holdout_note"]),
        (
            COIN.format("SKILL"),
            NO_HOLDOUT | {"promote_margin": 0.9},
            "warn",
            ["margin_above_achievable"],
        ),
        (OPEN_AGENT, NO_HOLDOUT, "warn", ["no_signal_measured"]),
    ],
    ids=["blind", "strict", "crashing"],
)
def test_preflight_findings(lab, source, scoring, verdict, found):
    lab.agent(source)
    lab.board(*questions(30 if "promote_margin" in scoring else 8))
    lab.scoring(**scoring)
    result = preflight(lab)
    assert (result["verdict"], codes(result)) == (verdict, found)


def test_an_audit_that_a_cap_cannot_pay_for_spends_nothing(lab):
    done = lab.cli("board", "audit", "--max-runs", "19", status=2)
    assert "nothing was spent" in done.stdout


def test_a_placebo_is_fielded_and_rejected(lab):
    lab.scoring(overfitting={"random_baseline_every_n": 2})
    lab.propose({"level": 0}, {"level": 3})
    first, second = lab.evolve("--zicato-rounds=2").data["rounds"]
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
    result = lab.evolve()
    assert "ALARM" in result.text
    assert (result.data["champion"], codes(result.data)) == ("v0", ["placebo_crowned"])


def test_a_healthy_loop_has_no_findings(lab):
    lab.propose({"level": 2})
    lab.evolve()
    assert "No findings" in lab.cli("health").stdout


def test_findings_of_a_loop_that_measures_nothing(lab):
    lab.write("unused/tools.py", '# zicato:mutable id="n" min=0 max=99\nN = 1')
    lab.write("judges.py", "def calm(run): return None")
    lab.write("brief.md", "# Forbidden\n- `level`")
    lab.configure(mutable_trees=["agent", "unused"])
    lab.board(*questions(2, judges=[{"name": "calm", "mode": "python", "body": "judges:calm"}]))
    lab.scoring(overfitting={"max_generations_per_contract": 3})
    result = lab.evolve("--zicato-rounds=3")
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
    (finding,) = lab.evolve(status=2).data["findings"]
    assert finding["summary"] == "The judge loops broke on 1 run: KeyError: 'events'"


@pytest.mark.slow
def test_gains_that_miss_the_holdout_are_a_finding(lab):
    lab.board(*questions(4), *(entry(f"h{n}", "9", tags=["holdout"]) for n in range(3)))
    lab.propose({"level": 2}, {"level": 4})
    assert codes(lab.evolve("--zicato-rounds=2").data) == ["generalization_gap"]


def test_a_degraded_copy_that_breaks_a_grader_is_passed_over(lab):
    lab.agent('# zicato:mutable id="word"\nWORD = "yes"\ndef answer(m): return WORD')
    lab.write("checks.py", "def ok(run): return {'yes': True}[run.final_output]")
    lab.board(entry("q1", "1", "checks:ok", "predicate"))
    assert codes(preflight(lab)) == ["no_signal_measured"]
