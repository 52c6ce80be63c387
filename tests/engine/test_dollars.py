"""What jobs cost in dollars, and the cap on that. The SDKs are real; the servers are scripted."""

import json
import random
import threading
import time
import urllib.request
from fractions import Fraction

import pytest
from lab import AGENT, NO_HOLDOUT, ONE_SAMPLE, proposal, questions

from zicato.engine.stops import StopCode

LEVEL = AGENT.partition("def ")[0]
THROUGH_CTX = f"{LEVEL}def answer(message, ctx): return ctx.call_llm(str(LEVEL), message)"
RUBRIC = {"kind": "rubric", "expected": {"rubric": "Kind?", "threshold": 5}}
TINY = {"tiny": {"input": 100, "output": 100}}
"""With the server's usual 100 tokens, a call costs one cent."""

PER_MILLION = {
    "gpt-5-nano": {"input": "0.05", "read": "0.005", "output": "0.4"},
    "claude-haiku-4-5": {"input": "1", "read": "0.1", "5m": "1.25", "1h": "2", "output": "5"},
}
"""The providers' published prices, which the server bills by without zicato's help."""


class Billing:
    """Makes up each call's tokens, and keeps the server's own bill by model."""

    def __init__(self):
        self.bill = dict.fromkeys(PER_MILLION, Fraction(0))
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def __call__(self, request):
        rates = PER_MILLION[request["model"]]
        with self._lock:
            used = {kind: self._random.randrange(100, 3000) for kind in rates}
            self.bill[request["model"]] += sum(Fraction(rates[k]) * used[k] for k in used) / 10**6
        if "1h" not in used:
            return {
                "prompt_tokens": used["input"] + used["read"],
                "completion_tokens": used["output"],
                "total_tokens": sum(used.values()),
                "prompt_tokens_details": {"cached_tokens": used["read"]},
                "completion_tokens_details": {"reasoning_tokens": used["output"] // 2},
            }
        return {
            "input_tokens": used["input"],
            "output_tokens": used["output"],
            "cache_read_input_tokens": used["read"],
            "cache_creation_input_tokens": used["5m"] + used["1h"],
            "cache_creation": {f"ephemeral_{k}_input_tokens": used[k] for k in ("5m", "1h")},
        }


def reporting(arguments):
    """Return an agent that reports one call with these further arguments of `ctx.usage`."""
    return f"{LEVEL}def answer(message, ctx): return ctx.usage(70, 30, {arguments}) or 'yes'"


def grade_or_propose(system, user, number):
    return json.dumps(proposal(level=3)) if "mutation" in system else '{"score": 9}'


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.slow_variants
def test_reported_dollars_equal_the_servers_own_bill(lab, server, swapped):
    models = [("openai", "gpt-5-nano"), ("anthropic", "claude-haiku-4-5")]
    harness, auxiliary = reversed(models) if swapped else models
    lab.agent(THROUGH_CTX)
    lab.board(*questions(2, **RUBRIC))
    lab.scoring(**NO_HOLDOUT, **ONE_SAMPLE)
    lab.configure(
        harness_call_llm=server.spec(*harness),
        auxiliary_call_llm=server.spec(*auxiliary),
        proposer="llm",
    )
    server.reply, server.usage = grade_or_propose, (billing := Billing())
    result = lab.jobs.evolve(max_usd=5, rounds=1)

    usage = result.data["usage"]
    assert usage["calls"] == len(server.requests) == 9
    assert usage["usd"] == float(sum(billing.bill.values()))
    assert usage["harness"]["usd"] == float(billing.bill[harness[1]])
    others = usage["graders"]["usd"] + usage["proposer"]["usd"]
    assert others == pytest.approx(float(billing.bill[auxiliary[1]]), abs=1e-12)
    for side in usage["by_version"]:
        runs = [lab.run_record(side["version"], entry) for entry in ("q1", "q2")]
        assert side["usd"] == pytest.approx(sum(run["usage"]["usd"] for run in runs))
    result.stdout.fnmatch_lines(
        [
            "  this round cost $0.*; $0.* of at most $5.00 so far",
            "Cost: $0.* in all: harness $0.* (v0 $0.*, v1 $0.*), graders $0.*, proposer $0.*",
            "Dollars are estimates. List prices are from genai-prices *, installed on 20*.",
        ]
    )
    assert "graders $0." in lab.read(".zicato/epochs/e0/report.html")


@pytest.mark.slow
def test_the_bill_is_the_same_through_the_sdks_own_spans_and_xdist(lab, server):
    lab.agent(
        f"""{LEVEL}import anthropic, opentelemetry.sdk.trace as sdk, opentelemetry.trace as api
api.set_tracer_provider(sdk.TracerProvider())

def answer(message, ctx):
    asked = dict(model="claude-haiku-4-5", messages=[dict(role="user", content=message)])
    reply = anthropic.Anthropic(base_url={server.url!r}).messages.create(max_tokens=9, **asked)
    ctx.usage(reply.usage.input_tokens, reply.usage.output_tokens)
    return ctx.call_llm("", message)
"""
    )
    lab.board(*questions(2))
    lab.propose({"level": 0})
    lab.configure(harness_call_llm=server.spec("anthropic", "claude-haiku-4-5"))
    server.usage = billing = Billing()
    result = lab.evolve("-n", "2")
    usage = result.data["usage"]
    assert (usage["calls"], usage["usd"]) == (8, float(sum(billing.bill.values())))
    assert usage["graders"]["usd"] == usage["proposer"]["usd"] == 0
    result.stdout.fnmatch_lines(["Cost: $0.*"])


POSTING = (
    LEVEL
    + """
import http.client, json

def answer(message, ctx):
    connection = http.client.HTTPConnection("127.0.0.1", {port})
    messages = [dict(role="system", content=str(LEVEL)), dict(role="user", content=message)]
    connection.request("POST", "/v1", json.dumps(dict(model="tiny", messages=messages)))
    tokens = json.load(connection.getresponse())["choices"][0]["message"]["content"]
    ctx.usage(int(tokens), 0, model="tiny")
    return "yes"
"""
)


def capped_gate(lab, server, tokens, *, cap):
    """Return what a gate with room for 32 runs in flight spends. 100 tokens cost one cent.

    `tokens` gives a run's tokens from its version's level and from the number of its request.
    """
    agent = POSTING.format(port=server.server_port)
    lab.agent(agent)
    lab.board(*questions(100))
    lab.configure(prices=TINY, concurrency=32)
    lab.commit()
    lab.agent(agent.replace("LEVEL = 1", "LEVEL = 2"))
    server.reply = lambda system, user, number: str(tokens(int(system), number))
    result = lab.jobs.gate(max_usd=cap, status=2)
    assert result.stop is StopCode.MAX_USD
    return result.data["usage"]["usd"]


@pytest.mark.parametrize(("cap", "runs"), [(0.055, 5), (0.001, 1), (0.5, 50)])
@pytest.mark.slow_variants
def test_a_cap_is_not_spent_by_starting_32_runs_of_unknown_price(lab, server, cap, runs):
    assert capped_gate(lab, server, lambda level, number: 100, cap=cap) == runs / 100
    assert len(server.requests) == runs


@pytest.mark.slow
def test_with_32_in_flight_a_cap_is_overshot_only_by_what_each_has_above_the_largest(lab, server):
    all_in_flight = threading.Barrier(32, timeout=20)

    def tokens(level, number):
        if number <= 40:
            return 100
        all_in_flight.wait()
        return 300

    assert capped_gate(lab, server, tokens, cap=0.72) == pytest.approx(0.72 + 32 * (0.03 - 0.01))
    assert len(server.requests) == 72


@pytest.mark.slow
def test_an_expensive_version_is_tried_with_one_run(lab, server):
    def tokens(level, number):
        time.sleep(0.2 * (level == 2))
        return 10_000 if level == 2 else 1

    assert 1 <= capped_gate(lab, server, tokens, cap=0.5) < 1.01


def test_a_cap_alone_makes_evolve_go_on_and_counts_the_proposer(lab):
    lab.agent(reporting("usd=0.01"))
    lab.scoring(**NO_HOLDOUT, **ONE_SAMPLE)
    lab.write(
        "mine.py",
        f"""
        def propose(request, ctx):
            ctx.usage(700, 300, model="TINY")
            reply = {proposal(level=0)!r}
            reply["patches"][0]["new_content"] = str(request.round_index + 2)
            return reply
        """,
    )
    lab.configure(proposer="mine:propose", prices=TINY)
    result = lab.jobs.evolve(max_usd=0.35)
    usage = result.data["usage"]
    assert (result.stop, usage["proposer"]["usd"]) == (StopCode.MAX_USD, 0.2)
    assert 0.25 < usage["usd"] <= 0.35
    with lab.serving("dashboard") as address, urllib.request.urlopen(address) as response:
        page = response.read().decode()
    assert f"about ${usage['usd']:.2f} of at most $0.35" in page
    assert "proposer $0.20" in page


@pytest.mark.parametrize(
    ("caps", "is_told"),
    [({"max_usd": 1}, True), ({"max_usd": 1, "max_runs": 99}, False), ({}, False)],
)
def test_a_cap_that_starts_no_climb_says_so(lab, caps, is_told):
    lab.agent(reporting("usd=0.01"))
    lab.scoring(tournament={"structure": "climb_if_capped"})
    assert ("each round tries one challenger" in lab.jobs.evolve(rounds=1, **caps).text) == is_told


def test_a_free_model_cannot_keep_evolve_going_for_ever(lab):
    lab.agent(reporting("usd=0"))
    result = lab.jobs.evolve(max_usd=1)
    assert (len(result.data["rounds"]), result.stop) == (1, StopCode.NO_TOKENS)
    assert result.data["usage"]["usd"] == 0


@pytest.mark.parametrize("role", ["harness", "graders", "proposer"])
def test_a_model_in_the_settings_with_no_price_stops_before_any_run(lab, server, role):
    setting = "harness_call_llm" if role == "harness" else "auxiliary_call_llm"
    lab.configure(**{setting: server.spec()}, proposer="llm" if role == "proposer" else "search")
    if role == "graders":
        lab.board(*questions(4, **RUBRIC))
    result = lab.jobs.evolve(max_usd=1, status=2)
    assert (result.stop, result.data["runs"]["executed"]) == (StopCode.NO_PRICE, 0)
    assert '"tiny" = { input =' in result.data["stopped"]


@pytest.mark.parametrize(
    ("agent", "runs", "cause"),
    [
        (reporting("model='home-made'"), 1, 'the model "home-made" has no known price'),
        (reporting(""), 1, "a call named no model"),
        (AGENT, 5, "the harness reported no model call"),
    ],
)
@pytest.mark.slow_variants
def test_under_a_cap_a_run_without_a_price_stops_the_job(lab, agent, runs, cause):
    lab.agent(agent)
    lab.board(*questions(9))
    result = lab.jobs.audit(runs=2, max_usd=1, concurrency=32, status=2)
    assert (result.stop, result.data["runs"]["executed"]) == (StopCode.NO_PRICE, runs)
    assert result.text.count(cause) == 1
    assert result.data["usage"]["usd"] is None


@pytest.mark.slow
def test_under_a_cap_a_proposers_call_without_a_price_stops_evolve(lab):
    lab.agent(reporting("usd=0.01"))
    lab.model("return proposal(level=3)")
    lab.scoring(**NO_HOLDOUT, **ONE_SAMPLE)
    result = lab.jobs.evolve(proposer="llm", max_usd=1, status=2)
    assert 'the tokens of "aux:model" are only estimated' in result.data["stopped"]
    lab.configure(prices={"aux:model": {"input": 1, "output": 1}})
    result = lab.jobs.evolve(proposer="llm", max_usd=1, rounds=2)
    proposer = result.data["usage"]["proposer"]
    assert proposer["usd"] * 1e6 == pytest.approx(
        proposer["input_tokens"] + proposer["output_tokens"]
    )
    assert proposer["usd"] > 0


def test_without_a_cap_one_call_without_a_price_makes_the_total_unknown(lab):
    lab.agent(reporting("model='home-made' if (LEVEL, message) == (0, '2') else 'tiny'"))
    lab.configure(prices=TINY)
    lab.propose({"level": 0})
    result = lab.jobs.evolve()
    usage = result.data["usage"]
    assert (usage["usd"], [side["usd"] for side in usage["by_version"]]) == (None, [0.04, None])
    result.stdout.fnmatch_lines(
        [
            "Cost: unknown for the harness (v0 $0.04, v1 unknown)",
            'The cost is unknown, since the model "home-made" has no known price. *',
        ]
    )


@pytest.mark.slow
def test_cost_estimates_dollars_and_time_from_the_stored_runs(lab):
    lab.agent(reporting("usd=0.01"))
    assert lab.cli_json("cost")["typical_usd"] is None
    assert "zicato eval" in lab.cli("cost", "--gate").stdout
    lab.propose({"level": 0})
    lab.jobs.evolve()
    lab.configure(concurrency=2)
    for flags in (), ("--gate",):
        found = lab.cli_json("cost", *flags)
        basis = found["based_on"]
        assert (basis["source"], basis["runs"], basis["usd_per_run"]) == ("e0:v0", 4, 0.01)
        for case in "min", "typical", "max":
            runs = found[f"{case}_runs"]
            assert found[f"{case}_usd"] == pytest.approx(runs * 0.01)
            assert found[f"{case}_seconds"] == pytest.approx(runs * basis["seconds_per_run"] / 2)
    assert "4 stored runs of e0:v0" in lab.cli("cost").stdout
