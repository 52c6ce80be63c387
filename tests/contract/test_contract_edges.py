"""Keys that are easy to set to no effect, and the corners of the contract's commands."""

import json

import pytest
from lab import NO_HOLDOUT, entry, questions

from zicato.tournament.gate import Score, evaluate_gate


def test_each_weight_of_a_run_can_be_set(lab):
    lab.agent("""
        # zicato:mutable id="level" min=0 max=9
        LEVEL = 1

        def answer(message, ctx):
            ctx.plan_revised(), ctx.task(True), ctx.task(False)
            return {"1": "yes"}[message]
    """)
    lab.write("judges.py", "def strict(run): return 'no'")
    judge = {"name": "j", "mode": "python", "body": "judges:strict", "severity": "info"}
    lab.board(entry("q1", judges=[judge]), entry("q2"))
    weights = {"plan_revision": 2, "task_failure": 6, "not_completed": 7, "default_judge": 4}
    lab.scoring(
        **{f"{name}_weight": value for name, value in weights.items()},
        runtime_weight=0,
        telemetry_dialect="adk",
        namespace_monotonicity={"mine:": True},
        overfitting={"min_board_size_for_split": 2, "holdout_fraction": 0},
    )
    result = lab.jobs.evolve()
    completed, crashed = (lab.run_record("v0", name)["channels"] for name in ("q1", "q2"))
    assert (completed["drift:"], completed["failure:"], completed["judge:"]) == (2, 3, 4)
    assert crashed["failure:"] == 6 + 7
    assert '"telemetry_dialect" has no effect' in result.text
    assert '"mine:" has no weight' in result.text


@pytest.mark.parametrize(
    ("scoring", "arguments", "message"),
    [
        ({"task_failure_weight": 0, "not_completed_weight": 0}, [], "crashing would be free"),
        ({}, ["out.json"], "file or directory not found: out.json"),
        ({}, ["--zicato-tournament-param=field_size=4"], "command line: params.field_size: a gau"),
    ],
)
def test_what_would_mislead_is_refused(lab, scoring, arguments, message):
    lab.scoring(**scoring)
    assert message in lab.refused(*arguments)


def test_a_race_on_held_out_entries_warns(lab):
    lab.board(*questions(2), entry("q3", tags=["holdout"]))
    lab.scoring(tournament={"structure": "Racing", "params": {"board_ids": ["q3"]}})
    assert "the holdout has q3, so the race uses all the train entries" in lab.jobs.evolve().text


def test_a_small_board_is_split_only_if_asked(lab):
    lab.scoring(overfitting={"min_board_size_for_split": 4})
    lab.jobs.evolve()
    assert len(lab.record("config.json")["holdout"]) == 1


def test_a_forecast_of_an_unknown_metric_matches_nothing(lab):
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3})
    moves = [
        {"metric_name": name, "direction": direction, "magnitude": "small"}
        for name, direction in [("typo", "neutral"), ("output:characters", "increase")]
    ]
    forecast = f'"expected_metric_movements": {moves}, "why"'
    lab.write("scripted.py", lab.read("scripted.py").replace('"why"', forecast))
    lab.jobs.evolve()
    outcome = lab.outcome("v1")
    assert [move["hypothesis_match"] for move in outcome["metric_movements"]] == [None, True, True]
    assert outcome["scalar_score_delta"] == -0.5


@pytest.mark.slow
def test_naming_an_auxiliary_model_rolls_no_epoch(lab):
    lab.jobs.evolve()
    lab.model("return proposal(level=2)")
    result = lab.jobs.evolve()
    assert result.data["epoch"] == "e0"
    assert lab.calls()
    assert "To record its goal" in lab.jobs.evolve(proposer="llm").text


def test_a_tag_that_resembles_a_pytest_marker_still_selects(lab):
    lab.board(entry("q1", tags=["missing_parameter", "parameterize"]), entry("q2"))
    lab.pytest("board.jsonl", "-m", "missing_parameter").assert_outcomes(passed=1, deselected=1)


def test_the_gate_takes_its_weights_as_they_are_in_the_file():
    parent, child = Score(scalar=0.5), Score(scalar=0.4)
    assert evaluate_gate(parent, child).decision == "promoted"
    assert evaluate_gate(parent, child, {"promote_margin": 0.2}).decision == "rejected"


def test_an_epoch_made_by_hand_takes_the_files_it_is_given(lab):
    lab.write("proposers/mine/agent.py", "def propose(request): ...")
    lab.cli("register", "--proposer-path", "proposers/mine")
    lab.write("other.md", "Be brief.")
    lab.write("other.json", '{"promote_margin": 0.2}')
    row = lab.cli_json("epoch", "new", "mine", "--brief=other.md", "--scoring=other.json")
    assert [row] == lab.cli_json("epoch", "list")
    assert lab.record("config.json", "mine")["proposer"] == "proposers/mine"
    assert lab.read("brief.md") == lab.read(".zicato/epochs/mine/brief.md") == "Be brief."
    assert json.loads(lab.read("scoring.json")) == {"promote_margin": 0.2}
