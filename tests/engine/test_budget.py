"""The caps on runs, tokens and time."""

import pytest
from lab import AGENT, questions

from zicato.engine.stops import StopCode


def test_a_token_cap_that_cannot_hold_says_so_after_one_run(lab):
    result = lab.evolve("--zicato-max-tokens=5000", "--zicato-rounds=1", "-v")
    result.stdout.fnmatch_lines(["*-r0]*", "warning: the harness reported no tokens*", "*-r0]*"])


LEVEL = AGENT.partition("def ")[0]


THROUGH_CTX = f"{LEVEL}def answer(message, ctx): return ctx.call_llm(str(LEVEL), message)"


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow_variants
def test_a_run_cap_holds_and_the_round_resumes(lab, flags):
    lab.propose({"level": 3})
    result = lab.evolve("--zicato-max-runs=7", *flags)
    assert (result.decisions, result.data["runs"]["executed"]) == (["pending"], 7)
    result = lab.evolve("--zicato-max-runs=7", "--zicato-rounds=1")
    assert (result.decisions, result.data["runs"]["executed"]) == (["promoted"], 2)  # with a check
    assert (result.data["gain"], "Gain: not measured" in result.text) == (None, True)


def test_a_cap_alone_plays_until_it_is_reached_and_keeps_room_for_the_gain(lab):
    lab.propose({"level": 2}, *({"level": n / 10} for n in range(9)))
    data = lab.evolve("--zicato-max-runs=32").data
    assert (len(data["rounds"]), data["runs"]["executed"], data["runs"]["for_gain"]) == (3, 32, 16)


@pytest.mark.slow
def test_a_token_cap_counts_the_graders_too(lab, server):
    lab.agent(THROUGH_CTX)
    lab.board(*questions(4, kind="rubric", expected={"rubric": "Kind?", "threshold": 5}))
    lab.configure(harness_call_llm=server.spec(), auxiliary_call_llm=server.spec("anthropic"))
    server.reply = lambda system, user, number: '{"score": 9}'
    usage = lab.jobs.evolve(max_tokens=700).data["usage"]
    assert usage["tokens"] == 100 * len(server.requests) == 600
    assert usage["graders"]["calls"] == 3


def test_a_time_cap_ends_even_a_run_in_flight(lab):
    lab.agent(f"{LEVEL}import time\ndef answer(m): time.sleep(999)")
    assert "--zicato-max-seconds" in lab.evolve("--zicato-max-seconds=1").data["stopped"]
    assert not lab.stored_runs()


def test_a_token_cap_that_can_never_be_reached_ends_the_loop(lab):
    result = lab.jobs.evolve(max_tokens=5)
    assert (len(result.data["rounds"]), result.stop) == (1, StopCode.NO_TOKENS)
