"""The audit and the preflight, which measure a board's noise and signal."""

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
    """Return the findings, except that every entry of the lab's board expects "yes"."""
    return [one["code"] for one in data["findings"] if one["code"] != "constant_reply_passes"]


def preflight(lab):
    return lab.jobs.audit(runs=3, points=3).data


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
    result = lab.jobs.evolve()
    assert "identical sides differ by about" in result.text
    assert codes(audit) == codes(lab.cli_json("health")) == ["margin_below_floor"]


def test_a_margin_verdict_without_an_audit_says_so(lab):
    assert "by margin alone, with no noise floor measured" in lab.jobs.evolve().text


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
@pytest.mark.slow_variants
def test_preflight_findings(lab, source, scoring, verdict, found):
    lab.agent(source)
    lab.board(*questions(30 if "promote_margin" in scoring else 8))
    lab.scoring(**scoring)
    result = preflight(lab)
    assert (result["verdict"], codes(result)) == (verdict, found)


def test_an_audit_that_a_cap_cannot_pay_for_spends_nothing(lab):
    done = lab.cli("board", "audit", "--max-runs", "19", status=2)
    assert "nothing was spent" in done.stdout


def test_a_degraded_copy_that_breaks_a_grader_is_passed_over(lab):
    lab.agent('# zicato:mutable id="word"\nWORD = "yes"\ndef answer(m): return WORD')
    lab.write("checks.py", "def ok(run): return {'yes': True}[run.final_output]")
    lab.board(entry("q1", "1", "checks:ok", "predicate"))
    assert codes(preflight(lab)) == ["no_signal_measured"]
