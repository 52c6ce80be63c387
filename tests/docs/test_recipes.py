"""The code of docs/guides/frameworks.md, with the real libraries and a scripted server."""

import json
import os
import re
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest
import tomlkit
from lab import NO_HOLDOUT, ONE_SAMPLE, entry, proposal
from model_server import HANG_UP, Calls, error

pytestmark = pytest.mark.recipes

PAGE = (Path(__file__).parents[2] / "docs/guides/frameworks.md").read_text(encoding="utf-8")
SECTIONS = dict(part.split("\n", 1) for part in PAGE.removeprefix("# ").split("\n## "))
CHAMPION, CHALLENGER = "Agree with everything.", 'Refuse {everything}, "always".'

# Told not to retry, an SDK lets the error out through the framework around it.
OUTAGES = [error(429, x_should_retry="false"), error(503, x_should_retry="false")]
TOOL_CALLS = [Calls(order_status={"order": order}) for order in ("7", "7", "7", "seven")]
TOOL_DRIFT = {"looping_tool_call": 1, "tool_error": 1}


def write_files(lab, section):
    """A block's first line names its file."""
    files = re.findall(r"^```\w+\n(?:#|//) (\S+)\n(.*?)^```", SECTIONS[section], re.M | re.S)
    assert files
    for name, text in files:
        lab.write(name, text)


@pytest.fixture(autouse=True)
def project(lab, server, monkeypatch):
    for name in list(os.environ):  # those of whoever runs the tests
        if re.match(r"(OTEL|LANGSMITH|LANGCHAIN|GOOGLE|GEMINI)_|\w+_PROXY$", name.upper()):
            monkeypatch.delenv(name)
    variables = {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "ANTHROPIC_BASE_URL": server.url,
        "GOOGLE_GEMINI_BASE_URL": server.url,
        "OPENAI_API_KEY": "dummy",
        "GOOGLE_API_KEY": "dummy",
        # A library that phones home gets no further than our server.
        "HTTP_PROXY": server.url,
        "HTTPS_PROXY": server.url,
        "NO_PROXY": "127.0.0.1",
        "PYTEST_ADDOPTS": os.environ["PYTEST_ADDOPTS"] + " -p no:langsmith_plugin",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_files(lab, "Use an SDK or an agent framework")
    lab.configure(**tomlkit.parse(lab.read("pyproject.toml")).unwrap()["tool"]["zicato"])
    lab.write("agent/prompt.md", CHAMPION)
    lab.board(entry("q", "Is my order on its way?"))
    lab.scoring(**NO_HOLDOUT, **ONE_SAMPLE)
    yield
    assert server.proxied == []


def usage(calls):
    return {"calls": calls, "input_tokens": 70 * calls, "output_tokens": 30 * calls, "usd": ANY}


def duel(lab, server, outages=OUTAGES, tool_calls=(), drift=None):
    """The first runs meet the outages. After them, each makes the tool calls and answers."""
    lab.propose({"agent/prompt.md": CHALLENGER})
    prompts = []

    def reply(system, user, number):
        if number <= len(outages):
            return outages[number - 1]
        prompts.append(prompt := system.splitlines()[0])
        return [*tool_calls, "yes" if prompt == CHAMPION else "no"][prompts.count(prompt) - 1]

    server.reply = reply
    result, calls = lab.evolve(), len(tool_calls) + 1
    assert prompts == [CHAMPION] * calls + [CHALLENGER] * calls
    assert result.data["runs"]["retried"] == len(outages)
    assert result.data["usage"]["harness"] == usage(2 * calls)
    runs = [lab.run_record(generation, "q") for generation in ("v0", "v1")]
    assert [(run["status"], run["passed"]) for run in runs] == [
        ("completed", True),
        ("completed", False),
    ]
    for run in runs:
        assert (run["usage"], run["drift_counts"]) == (usage(calls), drift or {})
    assert "seven" not in lab.workspace_text()


@pytest.fixture
def with_arguments(project, monkeypatch):
    monkeypatch.setenv(*re.search(r"^export (\w+)=(\w+)$", PAGE, re.M).groups())


def test_google_adk(lab, server, with_arguments):
    write_files(lab, "Google ADK")
    duel(lab, server, [OUTAGES[0]], TOOL_CALLS, TOOL_DRIFT)


@pytest.mark.parametrize("section", ["OpenAI SDK", "Anthropic SDK"])
def test_an_sdk(lab, server, section):
    write_files(lab, section)
    duel(lab, server)


def test_pydantic_ai_around_the_sdks_own_spans(lab, server):
    write_files(lab, "pydantic-ai")
    add_on = re.findall(r"^.*OpenAIInstrumentor.*\n", SECTIONS["OpenAI SDK"], re.M)
    lab.write("agent/__init__.py", "".join(add_on))
    duel(lab, server, OUTAGES, TOOL_CALLS, TOOL_DRIFT)


def test_langgraph(lab, server, with_arguments):
    write_files(lab, "LangGraph")
    duel(lab, server, OUTAGES, TOOL_CALLS, TOOL_DRIFT)


def test_another_language(lab, server):
    write_files(lab, "Another language")
    duel(lab, server, [*OUTAGES, HANG_UP])


def test_google_adk_as_the_proposer(lab, server):
    write_files(lab, "Google ADK as the proposer")
    lab.agent("def answer(message): return 'yes'")
    lab.configure(proposer="proposers/adk")
    proposed = json.dumps(proposal(**{"agent/prompt.md": CHALLENGER}))
    script = [OUTAGES[1], Calls(read_file={"path": "agent/core.py"}), proposed]
    server.reply = lambda system, user, number: script[number - 1]
    result = lab.evolve()
    assert result.decisions == ["rejected"]
    assert result.data["usage"]["proposer"] == usage(2)
    assert CHAMPION in json.dumps(server.requests[1]["contents"])
    assert "def answer(message)" in json.dumps(server.requests[2]["contents"][-1])
    assert "Refuse {everything}" in lab.cli("diff", "v1").stdout


GEMINI = """
import json, sys
from google import genai
from zicato.llm.outages import as_outage

def fault(**options):
    try:
        with genai.Client(**options) as client:
            config = {"system_instruction": "Be brief."}
            client.models.generate_content(model="tiny", contents="hi", config=config)
    except Exception as error:
        outage = as_outage(error)
        return outage and [outage.retry, outage.retry_after]

keyed = [fault(api_key="dummy") for _ in range(int(sys.argv[1]))]
print(json.dumps([*keyed, fault()]))
"""


def test_which_gemini_errors_are_outages(lab, server, monkeypatch):
    quota = {"error": {"code": 429, "details": [{"retryDelay": "7s"}]}}
    cases = [
        ((429, quota, {}), [True, 7]),
        (error(500), [True, None]),
        (HANG_UP, [True, None]),
        (error(403), [False, None]),
        (error(400, message="API key not valid."), [False, None]),
        (error(400, message="The input is too long."), None),
    ]
    server.reply = lambda system, user, number: cases[number - 1][0]
    monkeypatch.delenv("GOOGLE_API_KEY")
    done = lab.pytester.run(sys.executable, "-c", GEMINI, str(len(cases)))
    assert json.loads(done.outlines[-1]) == [*(verdict for _, verdict in cases), [False, None]]
