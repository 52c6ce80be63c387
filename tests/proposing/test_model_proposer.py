"""The `llm` proposer and proposer folders. The models are scripts; the SDKs are the real ones."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import ONE_SAMPLE, entry, proposal, questions
from model_server import Calls, error

from zicato.engine.stops import StopCode
from zicato.mutation.proposal import Refused
from zicato.proposing.prompting.replies import find_proposal

BOTH = pytest.mark.parametrize("provider", ["openai", "anthropic"])
OPEN = {"overfitting": {"restrict_proposer_visibility": False, "enabled": False}}


@pytest.fixture
def lab(lab):
    """The runs are not the subject here, so one question that a proposal can fix is enough."""
    lab.board(entry("q2"))
    return lab


def schema_of(request):
    if "response_format" in request:
        return request["response_format"]["json_schema"]["schema"]
    return request.get("output_config", {}).get("format", {}).get("schema")


@BOTH
def test_it_reads_through_native_tools_and_then_submits(lab, server, provider):
    lab.scoring(**ONE_SAMPLE)
    lab.write("brief.md", "Aim high.")
    replies = [
        Calls(list_files={}, read_file={"path": "agent/core.py"}),
        Calls(search_files={"text": "level ="}, read_journal={}),
        Calls(submit_proposal=proposal(level=4)),
    ]
    server.reply = lambda system, user, number: replies[number - 1]
    result = lab.evolve(f"--zicato-auxiliary-call-llm={server.spec(provider)}")
    assert result.decisions == ["promoted"]
    assert result.data["usage"]["proposer"] == {
        "calls": 3,
        "input_tokens": 210,
        "output_tokens": 90,
        "usd": None,
    }
    last = json.dumps(server.requests[-1]["messages"])
    assert all(text in last for text in ("Aim high.", "def answer", "agent/core.py:3: LEVEL = 1"))
    assert last.count("tool_call_id" if provider == "openai" else "tool_use_id") == 4
    exchange = lab.record("generations/v1/proposer.json")["samples"][0][0]["exchange"]
    turn = ["assistant", "tool", "tool"]
    assert [said["role"] for said in exchange] == ["system", "user", *turn, *turn, "assistant"]
    assert lab.record("config.json")["proposer"] == "llm"


@BOTH
@pytest.mark.slow_variants
def test_when_its_steps_run_out_it_must_answer_in_the_schema(lab, server, provider):
    lab.scoring(**ONE_SAMPLE)
    server.reply = lambda system, user, number: (
        json.dumps(proposal(level=4)) if number == 9 else Calls(read_file={"path": "agent/core.py"})
    )
    result = lab.jobs.evolve(auxiliary_call_llm=server.spec(provider))
    assert result.decisions == ["promoted"]
    last = server.requests[-1]
    assert "tools" not in last
    assert "def answer" in last["messages"][-1]["content"]
    patch = schema_of(last)["properties"]["patches"]["items"]
    assert patch["properties"]["mutation_id"]["enum"] == ["level"]
    assert ("maxItems" in json.dumps(last)) == (provider == "openai")


def test_the_schema_offers_edits_for_long_points_only(lab, server):
    lab.scoring(**ONE_SAMPLE)
    lab.write("agent/long.py", f'# zicato:mutable id="long"\nRULES = "{"Be kind. " * 40}"\n')
    lab.write("proposer/skills/short.md", "Be short.")
    server.reply = lambda *_: json.dumps(proposal(level=4))
    lab.jobs.evolve(proposer="proposer", auxiliary_call_llm=server.spec())
    whole, part = schema_of(server.requests[-1])["properties"]["patches"]["items"]["anyOf"]
    assert sorted(whole["properties"]["mutation_id"]["enum"]) == ["level", "long"]
    assert part["properties"]["mutation_id"]["enum"] == ["long"]
    assert part["required"] == ["mutation_id", "old_text", "new_text"]


def test_a_model_that_takes_tools_only_without_reasoning_keeps_its_tools(lab, server):
    refusal = error(400, message="Function tools with reasoning_effort are not supported")

    def reply(system, user, number):
        is_off = server.requests[-1].get("reasoning_effort") == "none"
        return Calls(submit_proposal=proposal(level=3)) if is_off else refusal

    server.reply = reply
    lab.scoring(**ONE_SAMPLE)
    result = lab.jobs.evolve(proposer="llm", auxiliary_call_llm=server.spec())
    assert result.decisions == ["promoted"]
    assert "cannot both reason and call tools" in result.text


def test_a_server_that_takes_no_tools_still_proposes(lab, server):
    lab.scoring(**ONE_SAMPLE)
    server.reply = lambda *_: (
        error(400) if "tools" in server.requests[-1] else json.dumps(proposal(level=4))
    )
    assert lab.jobs.evolve(auxiliary_call_llm=server.spec()).decisions == ["promoted"]


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "text", "text": json.dumps(proposal(level=4))}]},
        {
            "tool_calls": [
                {"id": "1", "function": {"name": "submit_proposal", "arguments": proposal(level=4)}}
            ]
        },
        {"content": json.dumps(proposal(level=4)).replace('"4"', "4")},
    ],
)
@pytest.mark.slow_variants
def test_replies_as_compatible_servers_and_models_bend_them(lab, server, message):
    lab.scoring(**ONE_SAMPLE)
    server.reply = lambda *_: (200, {"choices": [{"message": message}]}, {})
    assert lab.jobs.evolve(auxiliary_call_llm=server.spec()).decisions == ["promoted"]


def test_a_plain_callable_gets_a_text_protocol_and_the_reason_for_a_refusal(lab):
    lab.scoring(**ONE_SAMPLE)
    lab.model(
        """
        if "def answer" not in user:
            return 'Let me look. {"tool": "read_file", "arguments": {"path": "./agent/core.py"}}'
        return f"Here:\\n```json\\n{proposal(level=4 if 'between 0 and 9' in user else 40)}\\n```"
        """
    )
    result = lab.jobs.evolve()
    assert result.decisions == ["promoted"]
    assert len(lab.calls()) == result.data["usage"]["proposer"]["calls"] == 4
    assert "Proposals: 2 made, 1 refused" in result.text
    first, second = lab.record("generations/v1/proposer.json")["samples"][0]
    assert "between 0 and 9" in first["refusal"]
    assert second["proposal"]["patches"][0]["new_content"] == "4"


@pytest.mark.parametrize(
    ("body", "reason", "calls"),
    [
        ("return 'I would rather not.'", "no JSON object", 3),
        ("return proposal(level=2)[:-9]", "JSON is broken", 3),
        ("return proposal(levle=2)", 'Did you mean "level"', 3),
        ("return proposal(level=chr(0xD83D))", "half of a Unicode character", 3),
        ("raise KeyError('oops')", "oops", 3),
        ("os._exit(3)", "exited with status 3", 3),
        ("time.sleep(60)", "no answer within 0.5 s", 1),
    ],
)
@pytest.mark.slow_variants
def test_nonsense_a_crash_or_a_hang_costs_one_slot(lab, body, reason, calls):
    lab.scoring(**ONE_SAMPLE)
    lab.configure(proposer_timeout_seconds=0.5 if calls == 1 else 60)
    lab.model(f"if len(os.listdir('calls')) <= {calls}: {body}\nreturn proposal(level=4)")
    result = lab.jobs.evolve(rounds=2)
    assert reason in result.data["rounds"][0]["skipped_slots"][0]["reason"]
    assert result.decisions == ["promoted"]
    assert len(lab.record("rounds/0.slot0.json")["samples"][0]) == calls


def test_an_outage_costs_no_slot_and_no_proposal_is_paid_for_twice(lab):
    lab.board(*questions(4))
    lab.scoring(**ONE_SAMPLE, tournament={"structure": "swiss"})
    lab.write("down", "")
    lab.write(
        "mine.py",
        f"""
        import os, time, zicato

        def propose(request):
            if request.slot == 0 and os.path.exists("down"):
                while not os.path.exists(".zicato/epochs/e0/rounds/0.slot1.json"):
                    time.sleep(0.01)
                raise zicato.InfrastructureError("down", retry=False)
            open("log", "a").write(str(request.slot))
            return {[proposal(level=2), proposal(level=4)]}[request.slot]
        """,
    )
    assert lab.jobs.evolve(proposer="mine:propose", status=2).stop is StopCode.OUTAGE
    (lab.root / "down").unlink()
    result = lab.jobs.evolve(proposer="mine:propose")
    assert (result.data["champion"], lab.read("log")) == ("v2", "10")
    assert not list(lab.root.glob(".zicato/epochs/e0/rounds/*.slot*"))


@pytest.mark.slow
def test_a_provider_outage_stops_the_round_and_it_resumes(lab, server):
    lab.configure(auxiliary_call_llm=server.spec(), outage_patience_seconds=0)
    server.reply = lambda *_: error(503)
    assert lab.jobs.evolve(status=2).stop is StopCode.OUTAGE
    server.reply = lambda *_: json.dumps(proposal(level=4))
    result = lab.jobs.evolve()
    assert (result.decisions, result.data["rounds"][0]["round_index"]) == (["promoted"], 0)


def test_calls_made_side_by_side_keep_within_the_token_cap(lab):
    lab.board(*questions(4))
    lab.scoring(tournament={"structure": "racing", "params": {"field_size": 4}})
    lab.model("""return '{"tool": "list_files"}'""")
    result = lab.jobs.evolve(max_tokens=4000)
    assert result.stop is StopCode.MAX_TOKENS
    # Each call is a little longer than the one before, and the cap cannot foresee that.
    assert 2000 < result.data["usage"]["tokens"] <= 4100


@pytest.mark.slow
def test_room_held_for_other_calls_does_not_end_the_work(lab, server):
    lab.board(*questions(4))
    lab.write("brief.md", "Long. " * 1000)
    server.reply = lambda *_: json.dumps(proposal(level=4))
    result = lab.jobs.evolve(auxiliary_call_llm=server.spec(), rounds=1, max_tokens=3000)
    assert (result.decisions, result.data["stopped"]) == (["promoted"], None)


@pytest.mark.slow
def test_the_prompt_has_a_limit_whatever_it_is_made_from(lab):
    lab.scoring(**ONE_SAMPLE, **OPEN)
    lab.agent(f'# zicato:mutable id="big"\nBIG = "{"word " * 40_000}"\ndef answer(m): return BIG')
    lab.write("brief.md", "long " * 40_000)
    lab.board(*(entry(f"q{n}", f"{n} " * 5000) for n in range(20)))
    lab.model(
        """
        if "Reply now" in user:
            return proposal(big=re.search(r"<point.*?>(.*?)</point>", user, re.DOTALL)[1])
        return '{"tool": "read_file", "arguments": {"path": "agent/core.py", "start_line": 2}}'
        """
    )
    assert "shown shortened" in lab.jobs.evolve().data["rounds"][0]["skipped_slots"][0]["reason"]
    assert 100_000 < max(len(system + user) for system, user in lab.calls()) < 160_000


def test_edits_to_a_point_too_long_to_show_are_stored_and_applied_whole(lab):
    lab.scoring(**ONE_SAMPLE)
    middle = "word " * 8_000
    source = '# zicato:mutable id="big"\nBIG = "{}"\ndef answer(m): return BIG[:2] + BIG[-1]\n'
    lab.agent(source.format(f"no {middle}!"))
    lab.model(
        """
        edits = [("no" if "occurs more than once" in user else "o", "ye"), ("!", "s")]
        patches = [dict(mutation_id="big", old_text=old, new_text=new) for old, new in edits]
        return json.dumps({"hypothesis": "Agree.", "patches": patches})
        """
    )
    result = lab.jobs.evolve()
    assert result.decisions == ["promoted"]
    assert "Proposals: 2 made, 1 refused" in result.text
    experiment = lab.record("generations/v1/experiment.json")
    (patch,) = experiment["patches"]
    assert (patch["op"], patch["new_content"]) == ("replace", f"ye {middle}s")
    assert "old_text" not in patch
    wanted = {
        "core_idea": "Agree.",
        "modulating": ["big"],
        "why": "",
        "expected_pass_rate_delta": "",
    }
    assert wanted.items() <= experiment["hypothesis"].items()
    lab.cli("apply")
    assert lab.read("agent/core.py") == source.format(f"ye {middle}s")


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.slow_variants
def test_the_prompt_ends_with_how_to_use_the_failures_if_it_shows_any(lab, is_open):
    lab.scoring(**ONE_SAMPLE, **(OPEN if is_open else {}))
    lab.model("return proposal(level=4)")
    lab.jobs.evolve()
    ((_, user),) = lab.calls()
    assert user.rpartition("\n# ")[2].startswith("What to do") == is_open


def test_skills_make_one_prompt_without_tools(lab, server):
    lab.scoring(**ONE_SAMPLE)
    lab.write("careful/skills/b.md", "Second: {{ no template }}.")
    lab.write("careful/skills/a.MD", b"\xef\xbb\xbfFirst.\r\n")
    server.reply = lambda *_: json.dumps(proposal(level=4))
    lab.configure(proposer="careful", auxiliary_call_llm=server.spec())
    assert lab.jobs.evolve().decisions == ["promoted"]
    (request,) = server.requests
    assert request["messages"][0]["content"].endswith(
        "# Skill: a\n\nFirst.\n\n# Skill: b\n\nSecond: {{ no template }}."
    )
    assert "tools" not in request
    assert schema_of(request)


OWN_AGENT = """
import agent_helper

MODEL = "vendor/Tiny"

async def propose(request, ctx):
    tools = {tool.__name__: tool for tool in ctx.tools}
    ctx.usage(5, 6)
    return ctx.call_llm(ctx.system, ctx.task + tools["read_file"](path=agent_helper.PATH))
"""


def test_an_agent_of_ones_own_has_the_tools_the_prompt_and_the_ledger(lab):
    lab.scoring(**ONE_SAMPLE)
    lab.write("mine/agent.py", OWN_AGENT)
    lab.write("mine/agent_helper.py", "PATH = 'agent/core.py'")
    lab.write("mine/skills/tone.md", "Be bold.")
    lab.model("return proposal(level=4 if 'Be bold' in system and 'def answer' in user else 0)")
    result = lab.evolve(f"--zicato-proposer={lab.root}/mine/")
    assert result.decisions == ["promoted"]
    assert result.data["usage"]["proposer"]["calls"] == 2
    assert "def answer" in lab.read(".zicato/epochs/e0/generations/v1/proposer.json")
    assert str(lab.root) not in lab.workspace_text()
    assert "harness's own model" not in result.text


def test_sharing_the_harness_model_is_warned_of(lab, server):
    lab.write("mine/agent.py", OWN_AGENT.replace("import agent_helper", ""))
    lab.configure(proposer="mine", harness_call_llm=server.spec())
    assert "harness's own model" in lab.cli("validate").stdout


def test_editing_a_skill_or_the_agent_rolls_the_epoch(lab):
    lab.board(*questions(1))
    lab.model("return 'nothing'")
    lab.scoring(**ONE_SAMPLE)
    lab.configure(proposer="mine")
    lab.write("mine/skills/tone.md", "Be bold.\nAlways.")
    lab.jobs.evolve()
    lab.write("mine/skills/tone.md", b"\xef\xbb\xbfBe bold. \r\nAlways.\r\n")
    assert lab.jobs.evolve().data["epoch"] == "e0"
    for name, text in [
        ("skills/tone.md", "Be shy."),
        ("agent.py", "def propose(request): return 1"),
        ("agent.py", "def propose(request): return 22"),
    ]:
        lab.write(f"mine/{name}", text)
        assert "contract changed (proposer)" in lab.jobs.evolve().text


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    ("proposer", "files", "message"),
    [
        ("llm", {}, "needs a model. Set auxiliary_call_llm"),
        ("mine", {}, "is not a proposer"),
        ("mine", {"mine/tone.md": "x"}, "neither skills/*.md nor agent.py"),
        ("mine", {"mine/skills/a.md": "x"}, "needs a model"),
        ("mine", {"mine/skills/a.md": b"a\ncaf\xe9"}, "mine/skills/a.md:2: not UTF-8"),
        ("mine", {"mine/skills/a.md": "x" * 40_001}, "limit of 40,000 characters"),
        ("mine", {"mine/agent.py": "import nowhere"}, "mine/agent.py: cannot be imported"),
        ("mine", {"mine/agent.py": ""}, "has no function propose"),
        ("command:", {}, "names no program"),
        ("command:no-such-agent -p", {}, 'no executable program "no-such-agent"'),
        ("command:python 'x", {}, "No closing quotation"),
        ("command:python a.py | tee", {}, "no shell"),
        ("command:python --key=sk-0123456789abcdef0123", {}, "holds a key"),
    ],
)
def test_a_bad_proposer_is_refused_before_any_run(lab, proposer, files, message):
    for name, text in files.items():
        lab.write(name, text)
    lab.configure(proposer=proposer)
    assert message in lab.refused()
    assert not lab.stored_runs()


PROSE = st.text(st.sampled_from('ab \n`{}[]":'), max_size=30)


@given(st.text(), PROSE.filter(lambda text: '"' not in text), PROSE)
def test_a_proposal_is_found_amid_prose(content, before, after):
    wanted = proposal(prompt=content)
    assert find_proposal(f"{before}\n{json.dumps(wanted)}\n{after}") == wanted


@given(st.lists(st.sampled_from(['{"patches":', "{", "}", "[", '"', "1e999", "<think>", "\\"])))
def test_any_reply_gives_an_object_or_a_reason(pieces):
    try:
        outcome = list(find_proposal("".join(pieces)))
    except Refused as refusal:
        outcome = [str(refusal).partition(":")[0]]
    assert {"patches", "not a valid proposal"} & set(outcome)
