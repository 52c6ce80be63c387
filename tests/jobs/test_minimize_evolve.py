"""Evolve under `minimize`, with a real harness: its result, its stops, and what proposers hear."""

import pytest
from lab import NO_HOLDOUT, ONE_SAMPLE, questions

from zicato.contract.identity import canonical_scoring
from zicato.contract.scoring import parse_scoring
from zicato.errors import ConfigError

SPENDER = """
# zicato:mutable id="tokens" min=0 max=9999
TOKENS = 1000


def answer(message, ctx):
    {report}
    return "yes"
"""
# A wide tolerance keeps the runs few.
QUICK = {"board_kind": "sample", "quality_tolerance": 0.6, **NO_HOLDOUT}


def spender(lab, what, report="ctx.usage(TOKENS, 0)", **scoring):
    lab.agent(SPENDER.format(report=report))
    lab.board(*questions(10))
    lab.scoring(minimize=what, **QUICK, **scoring)
    lab.propose({"tokens": 430})


def test_an_interrupted_test_resumes_and_the_result_says_what_was_saved(lab):
    spender(lab, "tokens")
    assert lab.jobs.evolve(max_runs=24).decisions == ["pending"]
    done = lab.jobs.evolve()
    assert done.decisions == ["promoted"]
    assert done.data["runs"]["cached"] == 24
    done.stdout.fnmatch_lines(
        [
            "0 * v1 * 100% -> 100% * 57% * promoted *",
            "Pass rate: 100% -> 100%, 0 points",
            "Tokens per run: 1,000 -> 430, 57% less (95% interval for the saving: 42% to 57%)",
            "On this board, the pass rate of v1 is shown to be at most 60 points below that of v0.",
        ]
    )
    assert done.data["saving"] == pytest.approx(
        {
            "of": "tokens",
            "before": 1000,
            "after": 430,
            "share": 0.57,
            "low": 0.57 * 0.05**0.1,
            "high": 0.57,
        }
    )


@pytest.mark.parametrize(
    ("what", "report", "cause"),
    [
        ("tokens", "pass", "no run of the champion reported any tokens"),
        ("usd", "ctx.usage(TOKENS, 0)", "has no known price"),
    ],
)
def test_what_cannot_be_measured_stops_evolve_before_any_proposal(lab, what, report, cause):
    spender(lab, what, report)
    done = lab.jobs.evolve(rounds=5, status=2)
    assert cause in done.text
    assert (done.data["rounds"], done.data["runs"]["executed"]) == ([], 10)


@pytest.mark.slow
def test_dollars_are_minimized_although_the_tokens_rise(lab):
    spender(lab, "usd", "ctx.usage(9000 - TOKENS, 0, usd=TOKENS / 1e6)")
    done = lab.jobs.evolve()
    assert done.decisions == ["promoted"]
    assert "Cost per run: $0.001 -> $0.00043, 57% less" in done.text


@pytest.mark.slow
def test_a_model_is_told_the_goal_before_the_brief(lab):
    spender(lab, "tokens", **ONE_SAMPLE)
    lab.write("brief.md", "Be polite.")
    lab.configure(proposer="llm")
    lab.model("return proposal(tokens=2000)")
    lab.jobs.evolve()
    ((_, user),) = lab.calls()
    assert user.index("lowers the tokens per task by at least 5%") < user.index("Be polite.")


@pytest.mark.slow
def test_the_screen_prefers_the_cheapest_proposal_whatever_tokens_weigh(lab):
    quality = {"best_of_n": 3, "critique_enabled": False, "screen_entries": 2}
    spender(lab, "tokens", proposer_quality=quality, namespace_weights={"cost:": -1})
    lab.configure(proposer="llm")
    lab.model("return proposal(tokens=100 + len(angle))")
    done = lab.jobs.evolve()
    angles = [user.partition("take this angle: ")[2].partition("\n")[0] for _, user in lab.calls()]
    assert len(set(map(len, angles))) > 1
    assert done.data["saving"]["after"] == pytest.approx(100 + min(map(len, angles)))


@pytest.mark.slow
def test_the_ci_gate_has_no_tolerance_and_says_so(lab):
    spender(lab, "tokens")
    lab.commit()
    lab.agent(
        lab.read("agent/core.py").replace("1000", "10").replace('"yes"', '"yes" * (message > "3")')
    )
    assert "minimize applies only to evolve" in lab.jobs.gate(status=1).text


def test_a_board_without_a_pass_rate_is_refused(lab):
    spender(lab, "tokens")
    lab.board({"id": "open", "input": "1"})
    with pytest.raises(ConfigError, match="no entry can pass or fail"):
        lab.jobs.evolve()


def test_only_keys_with_an_effect_change_the_contract():
    def identity(text):
        return canonical_scoring(parse_scoring(text, "scoring.json")[0])

    assert identity('{"minimize": null, "quality_tolerance": 0.02}') == identity("{}")
    assert identity('{"quality_tolerance": 0.1}') == identity("{}")
    assert identity('{"minimize": "usd"}') != identity("{}")
    assert identity('{"minimize": "usd", "quality_tolerance": 0.1}') != identity(
        '{"minimize": "usd"}'
    )
    _, warnings = parse_scoring('{"quality_tolerance": 0.1}', "scoring.json")
    assert warnings == ['scoring.json:1: "quality_tolerance" has no effect without "minimize".']
