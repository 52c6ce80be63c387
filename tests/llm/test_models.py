"""Models and their outages. The SDKs are the real ones; the servers are scripted."""

import asyncio
import time
from urllib.error import URLError

import pytest
from lab import AGENT, entry
from model_server import HANG_UP, error
from warm_start import preload_sdks

import zicato
from zicato.engine.stops import StopCode
from zicato.llm.chat import Chat
from zicato.llm.outages import as_outage
from zicato.llm.providers import Provider

LEVEL = AGENT.partition("def ")[0]
THROUGH_CTX = f"{LEVEL}def answer(message, ctx): return ctx.call_llm(str(LEVEL), message)"
OWN_CLIENT = (
    LEVEL
    + """
import openai
client = openai.OpenAI(base_url={url!r} + "/v1", api_key="dummy", max_retries={retries})

def answer(message, ctx):
    messages = [dict(role="system", content=str(LEVEL)), dict(role="user", content=message)]
    try:
        reply = client.chat.completions.create(model="tiny", messages=messages)
    except Exception as error:
        raise RuntimeError("wrapped by a framework") from error
    ctx.usage(reply.usage.prompt_tokens, reply.usage.completion_tokens)
    return reply.choices[0].message.content
"""
)


def by_level(system, user, number):
    return "yes" if int(user) <= int(system) else "no"


def scalars(result):
    return [(c["champion_scalar"], c["scalar"]) for c in result.challengers]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.cold_start
@pytest.mark.slow
def test_a_third_of_calls_refused_changes_no_score(lab, server, provider):
    lab.agent(THROUGH_CTX)
    lab.propose({"level": 0})
    server.reply = lambda *call: error(429) if call[2] % 3 == 0 else by_level(*call)
    result = lab.evolve(f"--zicato-harness-call-llm={server.spec(provider)}")
    # 100 tokens and a call weigh 0.00101, as they would with no refusal.
    assert scalars(result) == [pytest.approx((0.75101, 1.00101))]
    assert len(server.requests) == 11
    assert result.data["usage"]["harness"] == {
        "calls": 8,
        "input_tokens": 560,
        "output_tokens": 240,
        "usd": None,
    }
    assert server.requests[0]["model"] == "tiny"


@pytest.mark.slow
def test_a_third_refused_with_the_harness_own_client(lab, server):
    preload_sdks()
    lab.agent(OWN_CLIENT.format(url=server.url, retries=0))
    lab.propose({"level": 0})
    faults = {3: error(429), 6: error(503), 9: HANG_UP}
    server.reply = lambda *call: faults.get(call[2]) or by_level(*call)
    result = lab.evolve("-n", "2")
    assert scalars(result) == [pytest.approx((0.75101, 1.00101))]
    assert result.data["runs"] == {"executed": 8, "cached": 0, "retried": 3, "for_gain": 0}


@pytest.mark.slow
@pytest.mark.parametrize("own_client", [False, True])
def test_retry_after_is_obeyed_and_not_charged_to_the_entry(lab, server, own_client):
    lab.agent(OWN_CLIENT.format(url=server.url, retries=2) if own_client else THROUGH_CTX)
    lab.board(entry("q1", budget_s=2))
    lab.configure(harness_call_llm=server.spec())
    times = []

    def reply(system, user, number):
        times.append(time.monotonic())
        return error(429, retry_after="2.2") if number == 1 else "yes"

    server.reply = reply
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert times[1] - times[0] >= 2.2


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("reply", "retry", "after"),
    [
        (error(429, retry_after="7"), True, 7),
        (error(429, retry_after_ms="50"), True, 0.05),
        (error(429, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"), True, 0),
        (error(529, "overloaded_error"), True, None),
        (error(500), True, None),
        (HANG_UP, True, None),
        (error(401), False, None),
        (error(402, "billing_error"), False, None),
        (error(429, "insufficient_quota"), False, None),
        (error(400, message="Your credit balance is too low"), False, None),
        (error(400, message="You have reached your usage limits; scripted"), False, None),
        (error(400, "context_length_exceeded"), None, None),
    ],
)
def test_which_sdk_errors_are_outages(server, provider, reply, retry, after):
    server.reply = lambda *_: reply
    with pytest.raises(Exception, match=r"scripted|balance|Connection") as caught:
        Provider(server.spec(provider)).chat(Chat("", "hi"))
    outage = as_outage(ExceptionGroup("tasks", [caught.value]))
    assert ((outage.retry, outage.retry_after) if outage else (None, None)) == (retry, after)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "fault", [error(503), error(401), error(429, retry_after="86400")], ids=str
)
@pytest.mark.slow_variants
def test_a_lasting_outage_stops_even_if_swallowed_and_the_next_invocation_resumes(
    lab, server, fault
):
    swallowing = "\nreal = answer\ndef answer(m, ctx):\n try: return real(m, ctx)\n except: pass"
    lab.agent(THROUGH_CTX + swallowing)
    lab.propose({"level": 0})
    lab.configure(harness_call_llm=server.spec(), outage_patience_seconds=0.5)
    server.reply = lambda *call: fault if call[2] > 6 else by_level(*call)
    result = lab.jobs.evolve(status=2)
    assert result.decisions == ["pending"]
    assert result.stop is StopCode.OUTAGE
    assert len(server.requests) <= 10
    assert len(lab.stored_runs()) == 6
    server.reply = by_level
    result = lab.jobs.evolve()
    assert (result.decisions, result.data["runs"]["executed"]) == (["rejected"], 2)


@pytest.mark.slow
def test_a_missing_key_is_an_outage_and_a_missing_sdk_names_its_extra(lab, monkeypatch):
    lab.agent(THROUGH_CTX)
    lab.configure(harness_call_llm="anthropic:tiny@http://127.0.0.1:9")
    assert "authentication" in lab.jobs.evolve(status=2).data["stopped"]
    assert not lab.stored_runs()
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "pip install 'anthropic>=" in lab.refused()


def test_an_infrastructure_error_is_retried_until_patience_ends(lab):
    lab.agent(
        f"{LEVEL}import zicato\ndef answer(m): raise zicato.InfrastructureError('db is down')"
    )
    lab.configure(outage_patience_seconds=0.6)
    result = lab.jobs.evolve(status=2)
    assert result.data["runs"]["executed"] == 0
    assert result.data["runs"]["retried"] >= 2
    plain = lab.pytest("board.jsonl")
    assert (plain.ret, "outage: db is down" in plain.text) == (2, True)


@pytest.mark.parametrize("harness", ["def", "async def"])
@pytest.mark.parametrize("model", ["def", "async def"])
@pytest.mark.slow_variants
def test_any_callable_serves_any_harness(lab, harness, model):
    lab.write("llms.py", f"{model} echo(system, user, model): return system + user + model")
    second = "await ctx.acall_llm('d', 'e')" if harness == "async def" else "ctx.call_llm('d', 'e')"
    lab.agent(f"{harness} answer(m, ctx): return ctx.call_llm('a', 'b', 'c') + {second}")
    lab.board(entry("q1", expected="abcde"))
    lab.pytest("board.jsonl", "--zicato-harness-call-llm=llms:echo").assert_outcomes(passed=1)


def test_a_callable_is_counted_once_by_its_own_report_or_by_estimate(lab):
    lab.write(
        "llms.py",
        """
        import zicato

        def model(system, user, model):
            if user == "1":
                zicato.current_run().usage(500, 1)
            return "12345678"
        """,
    )
    lab.agent(THROUGH_CTX)
    lab.configure(harness_call_llm="llms:model")
    lab.jobs.evolve()
    assert lab.run_record("v0", "q1")["usage"] == {
        "calls": 1,
        "input_tokens": 500,
        "output_tokens": 1,
        "usd": None,
    }
    assert lab.run_record("v0", "q2")["usage"] == {
        "calls": 1,
        "input_tokens": 1,
        "output_tokens": 2,
        "usd": None,
    }


def test_a_callable_with_a_plain_http_client_has_outages_too(lab, server):
    lab.write(
        "llms.py",
        f"""
        import json, urllib.request

        def model(system, user, model):
            body = json.dumps(dict(messages=[dict(role="user", content=user)])).encode()
            reply = json.load(urllib.request.urlopen({server.url!r}, body))
            return reply["choices"][0]["message"]["content"]
        """,
    )
    lab.agent(THROUGH_CTX)
    lab.board(entry("q1"))
    server.reply = lambda system, user, number: {1: error(503), 2: HANG_UP}.get(number, "yes")
    lab.pytest("board.jsonl", "--zicato-harness-call-llm=llms:model").assert_outcomes(passed=1)


def test_an_error_sent_with_a_200_is_an_outage(server):
    server.reply = lambda *_: error(200)
    with pytest.raises(zicato.InfrastructureError, match="scripted"):
        Provider(server.spec()).chat(Chat("", "hi"))


@pytest.mark.parametrize("through", ["openai", "anthropic", "callable"])
@pytest.mark.slow_variants
def test_earlier_turns_reach_the_model(lab, server, through):
    lab.agent("async def answer(m, ctx): return await ctx.acall_llm('s', m, history=ctx.history)")
    turns = {"kind": "multi_turn_scripted", "turns": [{"user": "one"}, {"user": "two"}]}
    lab.board({"id": "talk", **turns})
    lab.model("return 'yes'")
    spec = "aux:model" if through == "callable" else server.spec(through)
    assert lab.pytest("board.jsonl", f"--zicato-harness-call-llm={spec}").ret == 0
    if through == "callable":
        assert lab.calls() == [["s", "one"], ["s", "user: one\n\nassistant: yes\n\nuser: two"]]
    else:
        assert [m["content"] for m in server.requests[1]["messages"][-3:]] == ["one", "yes", "two"]


RANDOM = "Zq7xK2mW9pL4vB8nR3tY"


@pytest.mark.slow
def test_a_key_that_would_go_to_another_host_is_warned_of(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    warned = {}
    for place in ("models.example/v1", "models.example/v1 api_key_env=OTHER", "127.0.0.1:1/v1"):
        lab.configure(harness_call_llm=f"openai:m@https://{place}")
        warned[place] = "OPENAI_API_KEY will be sent to" in lab.jobs.evolve(max_runs=1).text
    assert list(warned.values()) == [True, False, False]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("max_token=5", 'Did you mean "max_tokens"?'),
        ("max_tokens=16,000", "a whole number"),
        (f"api_key_env=sk-{RANDOM}", "never the key"),
    ],
)
def test_a_bad_option_of_a_model_is_refused_without_repeating_it(lab, option, message):
    lab.configure(harness_call_llm=f"openai:m {option}")
    said = lab.refused()
    assert message in said
    assert RANDOM not in said


def body(status, **fields):
    return status, {"error": fields}, {}


def choice(finish_reason, usage=None, **message):
    found = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", **message},
    }
    return 200, {"choices": [found], "usage": usage}, {}


@pytest.mark.parametrize(
    ("reply", "retry"),
    [
        (body(498, message="capacity"), True),
        (body(200, code=502, message="provider disconnected"), True),
        (choice("error", content="ye"), True),
        (error(402, retry_after="1"), True),
        (body(400, message="API key not valid. Please pass a valid API key."), False),
        (body(200, code=400, message="bad request"), None),
        (body(429, message="Request too large for gpt on tokens per min"), None),
        (body(500, type="exceed_context_size_error"), None),
        (body(403, message="Your input was flagged for harassment"), None),
        (body(400, message="failed", failed_generation="your credit balance is too low"), None),
    ],
    ids=str,
)
def test_an_error_is_an_outage_only_if_other_requests_would_meet_it_too(server, reply, retry):
    server.reply = lambda *_: reply
    with pytest.raises(Exception, match=r"Error code|no answer") as caught:
        Provider(server.spec()).chat(Chat("", "hi"))
    outage = as_outage(caught.value)
    assert (outage and outage.retry) == retry


def test_errors_of_the_harness_itself_are_no_outages():
    with pytest.raises(TimeoutError) as caught:
        asyncio.run(asyncio.wait_for(asyncio.sleep(1), 0))
    own = [
        caught.value,
        SystemExit(503),
        BrokenPipeError(),
        URLError("unknown url type"),
        KeyError(429),
    ]
    assert not any(map(as_outage, own))


def test_a_high_limit_needs_no_stream_and_an_unset_key_is_named(server):
    Provider(f"{server.spec('anthropic')} max_tokens=64000").chat(Chat("", "hi"))
    assert server.requests[0]["max_tokens"] == 64_000
    with pytest.raises(zicato.InfrastructureError, match="NOWHERE is not set"):
        Provider(f"{server.spec()} api_key_env=NOWHERE").chat(Chat("", "hi"))
