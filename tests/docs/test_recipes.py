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
TOOL_ERROR = {"tool_error": 1}
LOOP = {"looping_tool_call": 1}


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


def duel(lab, server, outages=OUTAGES, scripts=None):
    """The first runs meet the outages. After them, each side gets the replies of its script."""
    scripts = scripts or {CHAMPION: ["yes"], CHALLENGER: ["no"]}
    lab.propose({"agent/prompt.md": CHALLENGER})
    prompts = []

    def reply(system, user, number):
        if number <= len(outages):
            return outages[number - 1]
        prompts.append(prompt := system.splitlines()[0])
        return scripts[prompt][prompts.count(prompt) - 1]

    server.reply = reply
    result, calls = lab.evolve(), len(scripts[CHAMPION])
    assert prompts == [CHAMPION] * calls + [CHALLENGER] * calls
    assert "must import your code again" not in result.text
    assert result.data["runs"]["retried"] == len(outages)
    assert result.data["usage"]["harness"] == usage(2 * calls)
    runs = [lab.run_record(generation, "q") for generation in ("v0", "v1")]
    assert [(run["status"], run["passed"], run["usage"]) for run in runs] == [
        ("completed", True, usage(calls)),
        ("completed", False, usage(calls)),
    ]
    return runs


def write_recipe_with_tools(lab, section):
    """Write the recipe's files and its entry, and return the entry."""
    write_files(lab, section)
    checked = json.loads(re.search(r"^```json\n(.*)", SECTIONS[section], re.M)[1])
    lab.board(checked)
    return checked


def steps(run, kind):
    return [step for step in run["trace"] if step["kind"] == kind]


def duel_with_tools(lab, server, drift, outages=OUTAGES):
    """The champion looks up the right order, and the challenger a wrong one. Both end alike."""
    orders = {CHAMPION: ["7", "7", "7", "seven"], CHALLENGER: ["8", "8", "8", "seven"]}
    scripts = {
        prompt: [*(Calls(order_status={"order": order}) for order in asked), "Shipped."]
        for prompt, asked in orders.items()
    }
    runs = duel(lab, server, outages, scripts)
    assert "wrong or missing argument: order" in runs[1]["checks"][0]["detail"]
    for run, (prompt, asked) in zip(runs, orders.items(), strict=True):
        assert (run["drift_counts"], run.get("warnings", [])) == (drift, [])
        kinds = [step["kind"] for step in run["trace"]]
        assert kinds == ["turn", *["model_call", "tool_call"] * 4, "model_call"]
        tools, models = steps(run, "tool_call"), steps(run, "model_call")
        assert [(step["name"], step["input"], bool(step.get("error"))) for step in tools] == [
            ("order_status", {"order": order}, order == "seven") for order in asked
        ]
        assert "shipped" in str(tools[0]["output"])
        roles = [[message["role"] for message in step["input"]] for step in models]
        assert roles == [["system", "user"], *[["tool"]] * 4]
        assert models[0]["input"][0]["content"].startswith(prompt)
        assert models[0]["output"]["tool_calls"][0]["arguments"] == {"order": asked[0]}
        assert models[-1]["output"] == "Shipped."
        assert all(step["duration_ms"] > 0 for step in models)


def add_to_package(lab, *lines):
    lab.write("agent/__init__.py", "\n".join(lines))


def test_google_adk(lab, server):
    write_recipe_with_tools(lab, "Google ADK")
    duel_with_tools(lab, server, TOOL_ERROR, [OUTAGES[0]])


@pytest.mark.parametrize("section", ["OpenAI SDK", "Anthropic SDK"])
def test_an_sdk(lab, server, section):
    write_files(lab, section)
    assert [run["drift_counts"] for run in duel(lab, server)] == [{}, {}]


def test_pydantic_ai_around_the_sdks_own_spans(lab, server):
    write_recipe_with_tools(lab, "pydantic-ai")
    add_to_package(lab, *re.findall(r"^.*OpenAIInstrumentor.*", SECTIONS["OpenAI SDK"], re.M))
    duel_with_tools(lab, server, TOOL_ERROR | LOOP)


def test_langgraph_beside_openinference(lab, server):
    write_recipe_with_tools(lab, "LangGraph")
    add_to_package(
        lab,
        "from openinference.instrumentation.langchain import LangChainInstrumentor",
        "LangChainInstrumentor().instrument()",
    )
    duel_with_tools(lab, server, TOOL_ERROR)


UPLOADING = """
import agents.tracing
from agent import core

async def answer(message):
    reply = await core.answer(message)
    agents.tracing.get_trace_provider().force_flush()  # or the run would end before any upload
    return reply
"""


def test_openai_agents_sdk_uploads_nothing(lab, server):
    """The fixture `project` checks that the server, as the proxy, was asked for no other host."""
    write_recipe_with_tools(lab, "OpenAI Agents SDK")
    lab.write("agent/flushing.py", UPLOADING)
    lab.configure(entrypoint="agent.flushing:answer")
    duel_with_tools(lab, server, TOOL_ERROR)
    assert all("instructions" in request for request in server.requests)


EXPORTING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from agent import core

def answer(message):
    if message == "Export from now on.":
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open({!r}, "w"))))
        trace.set_tracer_provider(provider)
    return core.answer(message)
"""


@pytest.mark.parametrize("section", ["OpenAI Agents SDK", "Google ADK"])
def test_content_stops_when_the_user_sets_an_exporter(lab, server, section):
    expectation = write_recipe_with_tools(lab, section)["expectation"]
    turns = [{"user": "Where is it?"}, {"user": "Export from now on."}]
    lab.board(
        {"id": "q", "kind": "multi_turn_scripted", "turns": turns, "expectation": expectation}
    )
    lab.write("agent/exporting.py", EXPORTING.format(str(lab.root / "exported.log")))
    lab.configure(entrypoint="agent.exporting:answer")
    script = [
        Calls(order_status={"order": "7"}),
        "Done.",
        Calls(order_status={"order": "8"}),
        "Done.",
    ]
    server.reply = lambda system, user, number: script[number - 1]
    (run,) = lab.jobs.eval().result.records("worktree")
    assert [call.arguments for call in run.tool_calls] == [{"order": "7"}, None]
    exported = lab.read("exported.log")
    assert "execute_tool order_status" in exported
    assert not [
        text for text in (CHAMPION, "from now on", "call.arguments", "shipped") if text in exported
    ]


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
