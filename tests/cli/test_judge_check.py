"""`zicato judge check`. The grader is a script."""

import random

import pytest
from lab import entry

from zicato.stats.agreement import measure_agreement

CHECK = ("judge", "check", "a.csv", "--input=q", "--output=reply", "--label=ok")
GRADER = """
work = json.loads(user)
if work.get("output") == "down":
    raise __import__("zicato").InfrastructureError("no route", retry=False)
reply = work.get("output") or work["conversation"][-1]["content"]
grade = {"reason": f"Saw {work.get('context')}.", "score": reply, "violated": reply == "8"}
return json.dumps(grade)
"""


@pytest.fixture
def labelled(lab):
    def write(*rows):
        lab.write("a.csv", "q,reply,ok,doc\n" + "".join(f"x,{a},{b},d\n" for a, b in rows))

    lab.pytester.syspathinsert()
    lab.model(GRADER)
    return write


def test_it_measures_the_grader_and_shows_where_it_disagrees(lab, labelled):
    labelled(*[(9, "Pass")] * 20, *[(1, "yes")] * 5, *[(9, 0)] * 10, *[(1, "FALSE")] * 15, ("?", 1))
    found = lab.cli_json(*CHECK, "--rubric=Kind?", "--context=doc")
    measures = [found[key] for key in ("agreement", "kappa", "false_pass", "false_fail")]
    assert [one["estimate"] for one in measures] == pytest.approx([0.7, 0.4, 0.4, 0.2])
    assert all(one["low"] < one["estimate"] < one["high"] for one in measures)
    assert [row["line"] for row in found["disagreements"]] == list(range(22, 37))
    assert found["disagreements"][0]["reason"] == "graded 1 of 10. Saw {'doc': 'd'}."
    assert ([row["line"] for row in found["ungraded"]], found["usage"]["calls"]) == ([52], 53)
    text = lab.cli(*CHECK, "--rubric=Kind?").stdout
    assert "a.csv:22: you passed this reply, and the grader failed it" in text
    assert "It passes 10 of the 25 replies that you failed: 40% (23% to 59%)." in text


def test_an_entry_lends_its_rubric_its_judge_and_its_context(lab, labelled):
    judges = [{"name": "j", "mode": "inline", "body": "No eights."}]
    rubric = {"rubric": "Kind?", "threshold": 3}
    lab.board(entry("q1", "x", rubric, "rubric", judges=judges, context={"a": 1}), entry("q2"))
    labelled((4, "pass"), (8, "pass"))
    found = lab.cli_json(*CHECK, "--entry=q1")
    assert [row["reason"] for row in found["disagreements"]] == ["Saw {'a': 1}."]
    assert (found["kappa"], found["false_pass"]) == (None, None)
    assert "neither a rubric" in lab.cli(*CHECK, "--entry=q2", status=4).stderr


def test_a_bad_label_costs_no_call_and_an_outage_gives_no_figures(lab, labelled):
    labelled((9, "pass"), (9, "3"))
    assert "a.csv:3: \"ok\" is '3'" in lab.cli(*CHECK, "--rubric=Kind?", status=4).stderr
    assert not lab.calls()
    labelled((9, "pass"), ("down", "fail"))
    found = lab.cli_json(*CHECK, "--rubric=Kind?", status=2)
    assert (found["agreement"], found["graded"]) == (None, 1)
    assert "no route" in found["stopped"]


@pytest.mark.slow
def test_the_interval_of_kappa_contains_the_true_value():
    draw = random.Random(1).random
    labels = [[draw() < 0.5 for _ in range(40)] for _ in range(150)]
    found = [measure_agreement((one, one == (draw() < 0.85)) for one in some) for some in labels]
    assert sum(one.kappa.low <= 0.7 <= one.kappa.high for one in found) >= 0.92 * len(found)
