"""Models, their outages and the ledger. The SDKs are the real ones; the servers are scripted."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from lab import AGENT, entry, questions
from model_server import HANG_UP, error

import zicato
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
    }
    assert server.requests[0]["model"] == "tiny"


@pytest.mark.slow
def test_a_third_refused_with_the_harness_own_client(lab, server):
    lab.agent(OWN_CLIENT.format(url=server.url, retries=0))
    lab.propose({"level": 0})
    faults = {3: error(429), 6: error(503), 9: HANG_UP}
    server.reply = lambda *call: faults.get(call[2]) or by_level(*call)
    result = lab.evolve("-n", "2")
    assert scalars(result) == [pytest.approx((0.75101, 1.00101))]
    assert result.data["runs"] == {"executed": 8, "cached": 0, "retried": 3, "for_gain": 0}


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.slow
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
@pytest.mark.slow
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
@pytest.mark.slow
def test_a_lasting_outage_stops_even_if_swallowed_and_the_next_invocation_resumes(
    lab, server, fault
):
    swallowing = "\nreal = answer\ndef answer(m, ctx):\n try: return real(m, ctx)\n except: pass"
    lab.agent(THROUGH_CTX + swallowing)
    lab.propose({"level": 0})
    lab.configure(harness_call_llm=server.spec(), outage_patience_seconds=0.5)
    server.reply = lambda *call: fault if call[2] > 6 else by_level(*call)
    result = lab.evolve(status=2)
    assert result.decisions == ["pending"]
    assert "outage did not pass" in result.data["stopped"]
    assert len(server.requests) <= 10
    assert len(lab.stored_runs()) == 6
    server.reply = by_level
    result = lab.evolve()
    assert (result.decisions, result.data["runs"]["executed"]) == (["rejected"], 2)


@pytest.mark.slow
def test_a_missing_key_is_an_outage_and_a_missing_sdk_names_its_extra(lab, monkeypatch):
    lab.agent(THROUGH_CTX)
    lab.configure(harness_call_llm="anthropic:tiny@http://127.0.0.1:9")
    assert "authentication" in lab.evolve(status=2).data["stopped"]
    assert not lab.stored_runs()
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "pip install 'anthropic>=" in lab.refused()


def test_an_infrastructure_error_is_retried_until_patience_ends(lab):
    lab.agent(
        f"{LEVEL}import zicato\ndef answer(m): raise zicato.InfrastructureError('db is down')"
    )
    lab.configure(outage_patience_seconds=0.6)
    result = lab.evolve(status=2)
    assert result.data["runs"]["executed"] == 0
    assert result.data["runs"]["retried"] >= 2
    plain = lab.pytest("board.jsonl")
    assert (plain.ret, "outage: db is down" in plain.text) == (2, True)


@pytest.mark.parametrize("harness", ["def", "async def"])
@pytest.mark.parametrize("model", ["def", "async def"])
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
    lab.evolve()
    assert lab.run_record("v0", "q1")["usage"] == {
        "calls": 1,
        "input_tokens": 500,
        "output_tokens": 1,
    }
    assert lab.run_record("v0", "q2")["usage"] == {
        "calls": 1,
        "input_tokens": 1,
        "output_tokens": 2,
    }


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-n", "2")])
def test_a_run_cap_holds_and_the_round_resumes(lab, flags):
    lab.propose({"level": 3})
    result = lab.evolve("--zicato-max-runs=7", *flags)
    assert (result.decisions, result.data["runs"]["executed"]) == (["pending"], 7)
    result = lab.evolve("--zicato-max-runs=7", "--zicato-rounds=1")
    assert (result.decisions, result.data["runs"]["executed"]) == (["promoted"], 2)  # with a check
    assert (result.data["gain"], "Gain: not measured" in result.text) == (None, True)


@pytest.mark.slow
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
    usage = lab.evolve("--zicato-max-tokens=700").data["usage"]
    assert usage["tokens"] == 100 * len(server.requests) == 600
    assert usage["graders"]["calls"] == 3


def test_a_time_cap_ends_even_a_run_in_flight(lab):
    lab.agent(f"{LEVEL}import time\ndef answer(m): time.sleep(999)")
    assert "--zicato-max-seconds" in lab.evolve("--zicato-max-seconds=1").data["stopped"]
    assert not lab.stored_runs()


def test_no_key_and_no_absolute_path_reaches_the_workspace(lab, monkeypatch):
    keys = ["hunter2-hunter2", "from-dot-env-123", "sk-proj-abcdefghijklmnopqrst", "pa55word"]
    monkeypatch.setenv("MY_SERVICE_TOKEN", keys[0])
    lab.write(".env", f"OTHER_KEY='{keys[1]}'\n")
    lab.agent(
        LEVEL
        + """
import json, os

def answer(message, ctx):
    text = " ".join([os.environ["MY_SERVICE_TOKEN"], open(".env").read(), open("keys").read()])
    text += f" {__file__} {ctx.scratch_dir} {json.__file__} {os.path.realpath('keys')}"
    print(text)
    ctx.drift("leak", detail=text)
    if message == "2":
        json.loads(text)
    if message == "3":
        raise ValueError(text)
    return text
"""
    )
    lab.write("keys", f"{keys[2]} postgres://me:{keys[3]}@db/x")
    lab.evolve()
    stored = lab.workspace_text()
    temporary = f"{tempfile.gettempdir()}/"
    assert "[redacted]" in stored
    assert not [key for key in keys if key in stored]
    assert not [
        path for path in (str(lab.root), json.__file__, "/tmp/", temporary) if path in stored
    ]


def test_a_key_in_the_source_is_refused(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k" * 30)
    lab.agent(f"KEY = '{'k' * 30}'{AGENT}")
    assert "agent/core.py:1: holds the value of OPENAI_API_KEY" in lab.refused()


@pytest.mark.parametrize("change", ["model", "code", "packages", "seed", "unimported", "moved"])
@pytest.mark.slow
def test_what_invalidates_the_cache(lab, monkeypatch, change):
    lab.write("helper.py", "X = 1")
    lab.write("llms.py", "a = b = print")
    lab.agent(AGENT.replace("    return", "    import helper\n    return"))
    lab.configure(harness_call_llm="llms:a")
    lab.propose({"level": 0}, {"level": 0.5})
    lab.evolve()
    before = {path: path.read_bytes() for path in lab.stored_runs()}
    flags = {"model": ["--zicato-harness-call-llm=llms:b"], "seed": ["--zicato-seed=5"]}.get(
        change, []
    )
    if change in ("code", "unimported"):
        lab.write("helper.py" if change == "code" else "other.py", "X = 22")
    elif change == "packages":
        monkeypatch.syspath_prepend(lab.write("../more/sdk-2.0.dist-info/METADATA", "").parents[1])
    elif change == "moved":
        monkeypatch.chdir(shutil.copytree(lab.root, lab.root.with_name(f"{lab.root.name}-moved")))
    data = lab.evolve(*flags).data
    assert (data["epoch"], data["runs"]["cached"]) == (
        "e0",
        4 if change in ("unimported", "moved") else 0,
    )
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("source", ["variable", ".env", "conftest.py"])
@pytest.mark.slow
def test_changed_surroundings_promote_no_bystander(lab, monkeypatch, source):
    lab.agent(f"{LEVEL}import os\ndef answer(m): return os.getenv('WORD') or open('.env').read()")
    lab.write(".env", "no")
    lab.propose({"level": 2}, {"level": 3})
    lab.evolve()
    if source == "variable":
        monkeypatch.setenv("WORD", "yes")
    else:
        fixture = "import pytest\n@pytest.fixture(autouse=True)\n"
        fixture += "def word(monkeypatch): monkeypatch.setenv('WORD', 'yes')"
        lab.write(source, "yes" if source == ".env" else fixture)
    assert lab.evolve().reasons[0].startswith("insufficient improvement")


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


def test_a_token_cap_that_can_never_be_reached_ends_the_loop(lab):
    data = lab.evolve("--zicato-max-tokens=5").data
    assert (len(data["rounds"]), "no run reported a token" in data["stopped"]) == (1, True)


@pytest.mark.slow
def test_the_bytes_written_per_run_do_not_grow_with_the_board(lab, monkeypatch):
    written, write = [], Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, data: written.append(len(data)) or write(path, data)
    )
    lab.propose({"level": 0})
    lab.scoring(overfitting={"enabled": False})
    totals = []
    for size in (10, 80):
        lab.board(*questions(size))
        written.clear()
        lab.evolve(f"--zicato-workspace=w{size}")
        totals.append(sum(written) / size)
    assert totals[1] <= totals[0]


@pytest.mark.parametrize("through", ["openai", "anthropic", "callable"])
@pytest.mark.slow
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
