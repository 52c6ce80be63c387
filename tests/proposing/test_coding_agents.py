"""Claude Code, Codex and Gemini CLI as proposers. Scripts print output of the programs' shapes."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import AGENT, entry

from zicato.llm.outages import coding_agent_outage
from zicato.proposing.proposers.agent_output import read_output

SAID = "The tool met a rate limit, with API Error: 429.\n\nRetry after a rate limit"
GUIDE = Path(__file__).parents[2] / "docs/guides/proposers.md"
STAND_IN = """#!/usr/bin/env python3
import json, pathlib, re, sys
home, core = pathlib.Path(__file__).parent, pathlib.Path("agent/core.py")
assert "Mutation points" in sys.stdin.read()
replies = json.loads((home / "replies.json").read_text())
with open(home / "started", "a") as log:
    number = log.tell()
    log.write(".")
printed, status, edits = replies[min(number, len(replies) - 1)]
if edits:
    core.write_text(re.sub(r"LEVEL = \\d", f"LEVEL = {2 + number}", core.read_text()))
print("a warning", file=sys.stderr, flush=True)
print(printed)
sys.exit(status)
"""


def claude(result=SAID, **more):
    usage = {"inputTokens": 100, "cacheReadInputTokens": 800, "cacheCreationInputTokens": 100}
    models = {"claude-sonnet-4-5": usage | {"outputTokens": 50, "costUSD": 0.25}}
    fields = {"type": "result", "subtype": "success", "is_error": False, "session_id": "s"}
    return json.dumps(fields | {"result": result, "modelUsage": models} | more)


def claude_error(text, status=None):
    return claude(text, is_error=True, api_error_status=status, modelUsage={})


def codex(error=None):
    usage = {"input_tokens": 1000, "cached_input_tokens": 800, "output_tokens": 50}
    events = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 503)"},
        {"type": "item.completed", "item": {"id": "i", "type": "agent_message", "text": SAID}},
        {"type": "turn.failed", "error": {"message": error}}
        if error
        else {"type": "turn.completed", "usage": usage},
    ]
    return "\n".join(map(json.dumps, events))


def gemini():
    tokens = {"input": 200, "prompt": 1000, "cached": 800, "candidates": 30, "thoughts": 20}
    models = {"my-model": {"api": {"totalRequests": 4, "totalErrors": 1}, "tokens": tokens}}
    return json.dumps({"session_id": "s", "response": SAID, "stats": {"models": models}}, indent=2)


def gemini_error(kind, message, code):
    error = {"type": kind, "message": message, "code": code}
    return "[ERROR] " + json.dumps({"session_id": "s", "error": error}, indent=2)


@pytest.fixture
def stand_in(lab, monkeypatch):
    """Returns a function that sets up a program with the guide's command line for it."""

    def install(program, *replies):
        lab.write(f"bin/{program}", STAND_IN)
        (lab.root / "bin" / program).chmod(0o755)
        lab.write("bin/replies.json", json.dumps(replies))
        monkeypatch.setenv("PATH", f"{lab.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
        (line,) = re.findall(rf'proposer = "(command:{program} .*)"', GUIDE.read_text())
        lab.configure(proposer=line.replace("MODEL", "my-model"))
        price = '{ "my-model" = { input = 1000, output = 1000, cached_input = 0 } }'
        lab.write("pyproject.toml", f"{lab.read('pyproject.toml')}\nprices = {price}\n")

    return install


@pytest.mark.parametrize(
    ("program", "outage", "success"),
    [
        ("claude", claude_error("API Error: Rate limit reached", 429), claude()),
        ("codex", codex("exceeded retry limit, last status: 429 Too Many Requests"), codex()),
        ("gemini", gemini_error("ApiError", "The model is overloaded.", 503), gemini()),
        ("claude", claude("API Error: 529 Overloaded", modelUsage={}), claude()),
    ],
    ids=["claude", "codex", "gemini", "an error that is not marked"],
)
@pytest.mark.slow_variants
def test_an_outage_is_waited_for_and_the_work_is_counted(lab, stand_in, program, outage, success):
    stand_in(program, (outage, 0, False), (success, 0, True))
    result = lab.jobs.evolve()
    assert result.decisions == ["promoted"]
    assert result.data["rounds"][0]["refusals"] == []
    idea = lab.record("generations/v1/experiment.json")["hypothesis"]["core_idea"]
    assert idea == "Retry after a rate limit"
    used = result.data["usage"]["proposer"]
    assert (used["input_tokens"], used["output_tokens"]) == (1000, 50)
    assert used["usd"] == pytest.approx(0.25)


def test_a_missing_login_stops_evolve_at_once(lab, stand_in):
    stand_in("claude", (claude_error("Not logged in · Please run /login"), 1, False))
    assert "Not logged in" in lab.jobs.evolve(status=2).data["stopped"]
    assert lab.read("bin/started") == "."


@pytest.mark.slow
def test_an_agent_that_only_writes_of_a_rate_limit_is_refused(lab, stand_in):
    stand_in("claude", (claude(), 0, False), ("API Error: 429 is now retried", 0, True))
    result = lab.jobs.evolve()
    (refusal,) = result.data["rounds"][0]["refusals"]
    assert "no mutation point was changed" in refusal
    assert result.decisions == ["promoted"]
    assert "printed no tokens" in result.text


def test_no_command_starts_that_would_exceed_the_cap(lab, stand_in):
    lab.agent(AGENT.replace("ctx):", "ctx):\n    ctx.usage(1, 1, usd=0.00001)"))
    lab.board(entry("q2"))
    lab.scoring(tournament={"structure": "racing", "params": {"field_size": 4}})
    stand_in("claude", (claude(), 0, True))
    result = lab.jobs.evolve(max_usd=0.6)
    assert lab.read("bin/started") == ".."
    assert result.data["usage"]["proposer"]["usd"] == 0.5
    assert "does not include" not in result.text


@pytest.mark.parametrize(
    ("printed", "retry"),
    [
        (claude_error("API Error: Repeated 529 Overloaded errors"), True),
        (claude_error("Unable to connect to API. Check your internet connection"), True),
        (claude_error("You've hit your session limit · resets 3pm", 429), False),
        (claude_error("Credit balance is too low", 400), False),
        (claude_error("Your organization has disabled access", 403), False),
        (claude_error("Prompt is too long", 400), None),
        (claude("", is_error=True, subtype="error_max_turns", errors=[]), None),
        (f'[{{"type": "system"}}, {claude_error("API Error: 500")}]', True),
        (codex("unexpected status 401 Unauthorized: Missing bearer"), False),
        (codex("You've hit your usage limit. Try again at 10:03 PM."), False),
        (codex("Selected model is at capacity. Please try a different model."), True),
        (codex("stream disconnected before completion: error sending request"), True),
        (codex("Codex ran out of room in the model's context window."), None),
        (gemini_error("Error", "Please set an Auth method", 41), False),
        (gemini_error("TerminalQuotaError", "You have exhausted your daily quota", 429), False),
        (gemini_error("RetryableQuotaError", "Please retry in 7s", 1), True),
        (gemini_error("FatalTurnLimitedError", "Reached max session turns", 53), None),
    ],
    ids=range(17),
)
def test_which_errors_are_outages_and_which_are_retried(printed, retry):
    output = read_output(printed, [])
    assert output.error
    outage = coding_agent_outage(output.error, output.status)
    assert (outage and outage.retry) is retry


KEYS = st.sampled_from(sorted(set(re.findall(r'"(\w+)":', claude() + codex("x") + gemini()))))
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["result", "turn.completed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@given(st.sampled_from([claude(), codex().splitlines()[-1], gemini()]), KEYS, VALUES)
def test_a_field_of_another_shape_gives_no_crash_and_no_negative_count(printed, key, value):
    changed = json.loads(printed, object_hook=lambda o: o | {key: value} if key in o else o)
    output = read_output(json.dumps(changed), [])
    assert all(min(call.input, call.output, call.usd or 0) >= 0 for call in output.calls)
