"""What the first prompt says about how runs failed, and about what earlier attempts changed."""

import pytest
from lab import NO_HOLDOUT, ONE_SAMPLE, entry

AGENT = """
# zicato:mutable id="level" min=0 max=9
LEVEL = 1

def answer(message, ctx):
    if message.startswith("crash"):
        ctx.tool_call("open_case", {"id": 3}, error="locked")
        raise KeyError(message)
    if message.startswith("refund"):
        ctx.tool_call("refund", {"order": 8}, result="done")
    return "yes" if message == f"level {LEVEL}" else "no"
"""
SHOWN = {"restrict_proposer_visibility": False}
REFUND_7 = {"calls": [{"name": "refund", "arguments": {"order": 7}}]}


@pytest.fixture
def failing(lab):
    lab.agent(AGENT)
    lab.board(
        *(entry(f"r{n}", f"refund {n}", REFUND_7, "tool_calls") for n in range(14)),
        entry("c", "crash now"),
        entry("one", "level 1"),
        entry("two", "level 2"),
    )
    lab.scoring(**ONE_SAMPLE, overfitting={**NO_HOLDOUT["overfitting"], **SHOWN})
    lab.model("return proposal(level=3 if 'v1 [' in user else 2)")


def test_each_cause_is_shown_once_with_its_trace_and_attempts_with_their_changes(lab, failing):
    lab.jobs.evolve(rounds=2)
    first, second = (call[1] for call in lab.calls())
    assert first.count('\n  tool: refund(order=8) -> "done"') == 1
    assert "\n  tool: open_case(id=3) failed: locked" in first
    assert "KeyError: 'crash now'" in first
    assert first.count('{"input"') == 12
    assert " ms]" not in first
    assert 'fixed 1, such as "level 2"; broke 1, such as "level 1"' in second


def test_each_challenger_of_a_round_starts_with_another_group_of_failures(lab, failing):
    teams = {"billing": 8, "legal": 3}
    lab.board(
        *(entry(f"{team}{n}", f"For {team}", team) for team in teams for n in range(teams[team]))
    )
    field = {"structure": "racing", "params": {"field_size": 2}}
    lab.scoring(**ONE_SAMPLE, tournament=field, overfitting={**NO_HOLDOUT["overfitting"], **SHOWN})
    lab.jobs.evolve(rounds=1)
    starts = {call[1].split("# Start here")[1].split("\n# ")[0] for call in lab.calls()}
    legal, billing = sorted(starts)
    assert "3 of the tasks went wrong in a similar way" in legal
    assert (legal.count("For legal"), legal.count("For billing")) == (3, 0)
    assert (billing.count("For legal"), billing.count("For billing")) == (0, 8)
