"""Stored runs may choose and reject, but they never promote."""

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions

# The provider is a file outside the project, which nothing can watch.
PROVIDED = """
# zicato:mutable id="level" min=0 max=9
LEVEL = 1


def answer(message, ctx):
    skill, tokens = map(int, open({path!r}).read().split())
    ctx.usage(tokens, 0)
    if skill < 0 and message == "4":
        raise KeyError(message)
    return "yes" if int(message) <= max(int(LEVEL), abs(skill)) else "no"
"""


@pytest.fixture
def provider(lab):
    path = lab.root.with_name(f"{lab.root.name}.provider")
    lab.agent(PROVIDED.format(path=str(path)))
    path.write_text("1 0")
    return lambda skill, tokens=0: path.write_text(f"{skill} {tokens}")


@pytest.mark.parametrize(("before", "after"), [((1, 0), (3, 0)), ((1, 9000), (1, 0))])
@pytest.mark.slow_variants
def test_a_change_of_provider_promotes_no_bystander(lab, provider, before, after):
    lab.propose({"level": 1.1}, {"level": 1.2}, {"level": 1.3})
    provider(*before)
    lab.jobs.evolve()
    provider(*after)
    said, result = lab.cli_json("cost"), lab.jobs.evolve(rounds=1)
    assert result.decisions == ["rejected"]
    assert "earlier runs gave other results when repeated" in result.challengers[0]["evidence"]
    assert result.data["runs"]["executed"] <= said["max_runs"]
    assert lab.jobs.evolve().data["runs"] == {
        "executed": 8,
        "cached": 0,
        "retried": 0,
        "for_gain": 0,
    }


def test_a_change_of_provider_between_two_rounds_promotes_no_bystander(lab, provider):
    lab.propose({"level": 1.1}, {"level": 1.2})
    update = f"    if request.round_index: open('{lab.root}.provider', 'w').write('3 0')\n"
    lab.write("scripted.py", lab.read("scripted.py").replace("    calls += 1\n", update))
    assert lab.jobs.evolve(rounds=2).decisions == ["rejected", "rejected"]


def test_a_real_gain_costs_only_the_entries_that_decide_it(lab, provider):
    lab.propose({"level": 0}, {"level": 3})
    lab.jobs.evolve()
    result = lab.jobs.evolve()
    runs = result.data["runs"]
    assert (result.decisions, runs["cached"]) == (["promoted"], 4)
    assert runs["executed"] - runs["for_gain"] == 4 + 3


def test_a_stale_holdout_hides_no_regression(lab, provider):
    lab.agent(lab.read("agent/core.py").replace("else", "and (LEVEL, message) != (3, '9') else"))
    lab.board(*questions(3), entry("q9", tags=["holdout"]))
    lab.propose({"level": 2}, {"level": 3})
    assert lab.jobs.evolve().decisions == ["promoted"]
    provider(9)
    assert lab.jobs.evolve().decisions == ["rejected"]


def test_a_duel_that_was_cut_between_its_two_sides_promotes_no_bystander(lab, provider):
    lab.propose({"level": 1.1})
    assert lab.jobs.evolve(max_runs=5).decisions == ["pending"]
    provider(4)
    assert lab.jobs.evolve().decisions == ["rejected"]


def test_a_crash_of_the_champion_is_never_reused(lab, provider):
    lab.propose({"level": 0}, {"level": 0.5})
    provider(-1)
    lab.jobs.evolve()
    provider(1)
    result = lab.jobs.evolve()
    assert (result.data["runs"]["cached"], round(result.challengers[0]["champion_scalar"], 2)) == (
        0,
        0.75,
    )


@pytest.mark.slow
@pytest.mark.parametrize("sequential", [False, True])
def test_crashes_in_a_passing_outage_promote_no_later_bystander(lab, sequential):
    over = lab.root.with_name(f"{lab.root.name}.over")
    outage = (
        f"    if LEVEL == 1.2: open({str(over)!r}, 'w')\n"
        f"    assert int(message) < 9 or __import__('os').path.exists({str(over)!r})\n    return"
    )
    lab.agent(AGENT.replace("    return", outage))
    lab.board(*questions(12))
    lab.scoring(**NO_HOLDOUT, sequential_gate={"enabled": sequential})
    lab.propose({"level": 1.1}, {"level": 1.2})
    assert "promoted" not in lab.jobs.evolve(rounds=2).decisions
