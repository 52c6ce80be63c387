"""Best of N, the critic, the screen, recombination, and slots that are filled side by side."""

import json

import pytest
from lab import AGENT, NO_HOLDOUT, entry, proposal, questions

# Round 0's three samples take the first three angles.
BY_ANGLE = """
if is_critic:
    {critic}
return proposal(level={levels}[["Fix ", "Say ", "Give"].index(angle[:4])])
"""
PICKS_4 = """return json.dumps({"choice": user.partition("+LEVEL = 4")[0].count("<candidate")})"""


def level(lab, generation="v1"):
    return lab.record(f"generations/{generation}/experiment.json")["patches"][0]["new_content"]


def test_the_critic_picks_among_samples_and_knows_no_more_than_they_did(lab):
    lab.model(BY_ANGLE.format(levels=[2, 4, 3], critic=PICKS_4))
    result = lab.jobs.evolve()
    assert (level(lab), len(result.challengers)) == ("4", 1)
    *samples, (_, judged) = lab.calls()
    assert len({user for _, user in samples}) == 3
    assert judged.partition("# Candidates")[0] == samples[0][1].partition("# Your angle")[0]
    assert lab.record("generations/v1/proposer.json")["chosen"] == 1


@pytest.mark.parametrize(
    ("quality", "critic", "calls"),
    [({}, "return '{\"choice\": 7}'", 4), ({"critique_enabled": False}, PICKS_4, 3)],
)
@pytest.mark.slow_variants
def test_without_a_working_critic_the_first_is_taken(lab, quality, critic, calls):
    lab.scoring(proposer_quality=quality)
    lab.model(BY_ANGLE.format(levels=[2, 4, 3], critic=critic))
    result = lab.jobs.evolve()
    assert (level(lab), len(lab.calls())) == ("2", calls)
    assert ("the critic failed" in result.text) == (calls == 4)


def test_equal_samples_need_no_critic(lab):
    lab.model("return proposal(level=4)")
    assert lab.jobs.evolve().decisions == ["promoted"]
    assert len(lab.calls()) == 3


@pytest.mark.slow
def test_slots_are_proposed_side_by_side_and_a_twin_spends_no_run(lab):
    lab.scoring(tournament={"structure": "swiss", "params": {"field_size": 3}})
    lab.write(
        "mine.py",
        f"""
        import glob, time

        def propose(request):
            open(f"arrived{{request.slot}}", "w")
            while len(glob.glob("arrived*")) < 3:
                time.sleep(0.01)
            time.sleep(0.2 * (request.slot == 0))
            return {[proposal(level=n) for n in range(5)]}[2 + request.slot * bool(request.error)]
        """,
    )
    lab.configure(proposer="mine:propose", proposer_timeout_seconds=20)
    result = lab.jobs.evolve()
    assert [level(lab, name) for name in ("v1", "v2", "v3")] == ["2", "3", "4"]
    assert all("same candidate as v1" in text for text in result.data["rounds"][0]["refusals"])


def screened(lab):
    runs = lab.root.glob(".zicato/epochs/e0/screen/*/*/loss*.json")
    return sorted(json.loads(path.read_text())["entry"] for path in runs)


def test_the_screen_vetoes_a_confirmed_failure_once_and_for_all(lab):
    lab.scoring(proposer_quality={"screen_entries": 2}, **NO_HOLDOUT)
    lab.propose({"level": 0}, {"level": 2}, {"level": 0}, {"level": 3}, step="(calls - 1)")
    cost = lab.cli_json("cost")
    screen = next(term for term in cost["breakdown"] if term["term"] == "screen")
    assert (screen["min_runs"], screen["max_runs"]) == (0, 12)
    result = lab.jobs.evolve(rounds=2)
    assert [level(lab, "v1"), level(lab, "v2")] == ["2", "3"]
    first, second = (played["refusals"] for played in result.data["rounds"])
    assert first == ["vetoed by the screen: it failed 1 entry that the champion passes, twice."]
    assert "same candidate as one that the screen vetoed" in second[0]
    assert screened(lab) == ["q1"] * 4 + ["q2"]
    lab.jobs.evolve(rounds=1)
    assert screened(lab) == ["q1"] * 4 + ["q2"]


def test_one_unlucky_run_is_no_veto(lab):
    lab.write("luck", "")
    lab.agent(
        f"""{AGENT}
import os
sound = answer
def answer(message, ctx):
    if LEVEL > 1 and os.path.exists({str(lab.root / "luck")!r}):
        return os.remove({str(lab.root / "luck")!r})
    return sound(message, ctx)
"""
    )
    lab.scoring(proposer_quality={"screen_entries": 1})
    lab.propose({"level": 3})
    assert lab.jobs.evolve().decisions == ["promoted"]
    assert screened(lab) == ["q1", "q1"]


def test_the_panel_rotates_and_holds_train_entries_only(lab):
    lab.board(*(entry(name, "1") for name in "abcd"), entry("held", "1", tags=["holdout"]))
    lab.scoring(proposer_quality={"screen_entries": 2})
    lab.propose({"level": 2}, {"level": 3})
    lab.jobs.evolve(rounds=2)
    assert screened(lab) == list("abcd")


@pytest.mark.parametrize(("veto_only", "chosen"), [(False, "2"), (True, "4")])
@pytest.mark.slow_variants
def test_the_screen_orders_survivors_unless_it_may_only_veto(lab, veto_only, chosen):
    lab.agent(AGENT.replace("    return", "    ctx.metric('latency:ms', LEVEL)\n    return"))
    quality = {"screen_entries": 1, "screen_veto_only": veto_only, "critique_enabled": False}
    lab.scoring(proposer_quality=quality)
    lab.model(BY_ANGLE.format(levels=[4, 0, 2], critic="pass"))
    assert "the screen vetoed 1 candidate" in lab.jobs.evolve().text
    assert level(lab) == chosen


SWITCHES = """
# zicato:mutable id="a"
A = ""
# zicato:mutable id="b"
B = ""
def answer(message): return "yes" if message in A + B else "no"
"""


@pytest.mark.parametrize(
    ("second", "united"), [({"b": "2"}, True), ({"a": "2"}, False), ({"b": "1"}, False)]
)
@pytest.mark.slow_variants
def test_two_losers_that_fix_different_entries_at_different_points_unite(lab, second, united):
    lab.agent(SWITCHES)
    lab.board(*questions(4))
    lab.scoring(promote_margin=0.4, proposer_quality={"recombine": True})
    lab.propose({"a": "1"}, second, {"a": "x"})
    result = lab.jobs.evolve(rounds=3)
    assert result.decisions == ["rejected", "rejected", "promoted" if united else "rejected"]
    assert (
        sorted(lab.record("generations/v3/experiment.json")["recombines"]) == ["v1", "v2"] * united
    )


@pytest.mark.slow
@pytest.mark.parametrize("across", [True, False])
def test_memory_crosses_epochs_only_when_asked(lab, across):
    lab.scoring(proposer_quality={"best_of_n": 1}, experiment_memory={"cross_epoch": across})
    lab.model("return proposal(level=0)")
    lab.jobs.evolve()
    lab.write("brief.md", "New.")
    lab.jobs.evolve()
    line = "e0:v1 [level] {'level': 0}: rejected (challenger regressed); the loss rose"
    assert (line in lab.calls()[-1][1]) == across


@pytest.mark.slow
def test_a_later_stage_knows_what_an_earlier_one_tried(lab):
    params = {"field_size": 1, "stages": 2}
    lab.scoring(
        proposer_quality={"best_of_n": 1}, tournament={"structure": "climb", "params": params}
    )
    lab.model("return proposal(level=4 if 'v1 [level]' in user else 2)")
    assert lab.jobs.evolve().data["champion"] == "v2"


@pytest.mark.parametrize(("size", "share"), [(4, " (+300%)"), (40, "")])
def test_growth_is_shown_beside_the_gain(lab, size, share):
    lab.agent(SWITCHES.replace('A = ""', 'A = "1"'))
    lab.propose({"a": "1234".ljust(size, "x")})
    result = lab.jobs.evolve()
    line = f"Prompt growth: 1 -> {size} characters in the mutation points{share}"
    assert line in result.text.splitlines()
    assert result.data["prompt_growth"] == {"before": 1, "after": size}
