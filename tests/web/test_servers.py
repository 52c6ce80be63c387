"""The dashboard, the builder with its copilot, and MCP, as their clients meet them."""

import asyncio
import http.client
import json
import re
import sys
import threading
from urllib.parse import urlsplit

import pytest
from lab import entry, questions, wait_until
from model_server import HANG_UP, Calls, error, refusal

from zicato.builder.operations import BUILDING, OPERATIONS

PRICES = "\n[tool.zicato.prices]\ntiny = { input = 10000, output = 20000 }\n"


def fetch(url, body=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    data = None if body is None else json.dumps(body)
    connection.request(
        "GET" if body is None else "POST", f"{parts.path}?{parts.query}", data, headers
    )
    reply = connection.getresponse()
    try:
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def post(url, body):
    status, text = fetch(url, body)
    assert status == 200, text
    return json.loads(text)


def chat(url, message):
    """Send a message to the copilot, and return the page's parts once it has answered."""
    post(f"{url}chat", {"message": message})
    wait_until(lambda: "data-busy" not in drawn(url)["chat"], seconds=60)
    return drawn(url)


def drawn(url):
    return json.loads(fetch(f"{url}parts")[1])["parts"]


@pytest.mark.parametrize("name", ["dashboard", "builder"])
@pytest.mark.slow_variants
def test_the_token_the_host_and_the_origin_are_checked(lab, name):
    with lab.serving(name) as url, lab.serving(name) as other:
        root = f"http://{urlsplit(url).netloc}"
        assert (
            fetch(url)[0] == fetch(url, Origin=root)[0] == fetch(url, Host="localhost:1")[0] == 200
        )
        assert fetch(f"{root}/")[0] == fetch(root + urlsplit(other).path)[0] == 403
        assert (
            fetch(url, Host="example.test")[0]
            == fetch(url, Host="localhost.example.test")[0]
            == 403
        )
        assert fetch(f"{url}op/undo", {}, Origin=f"http://{urlsplit(other).netloc}")[0] == 403
        assert (
            "cannot listen"
            in lab.pytester.run(*lab.command, name, f"--port={urlsplit(url).port}").stderr.str()
        )


def test_the_dashboard_reads_the_workspace_and_nothing_else(lab):
    lab.jobs.evolve()
    lab.write("elsewhere/runs/q1/loss.json", lab.stored_runs()[0].read_bytes())
    before = lab.workspace_text()
    with lab.serving("dashboard") as url:
        found = json.loads(fetch(f"{url}runs?epoch=e0&version=v0&entry=q1")[1])
        assert [run["passed"] for run in found["runs"]["v0"]] == [True]
        for query in (
            "epoch=..",
            "version=../../../../elsewhere&entry=q1",
            "version=v0&entry=*",
            "result=../epochs&version=v0&entry=q1",
        ):
            assert fetch(f"{url}runs?{query}")[0] == 422
        assert fetch(url, {})[0] == 405
        news = json.loads(fetch(f"{url}news")[1])
        assert "finished 1 round in e0" in news["progress"]
        assert json.loads(fetch(f"{url}news?version={news['version']}")[1])["body"] is None
    assert lab.workspace_text() == before


def test_every_operation_and_argument_has_a_form_control(lab):
    lab.board(entry("q1", judges=[{"name": "j", "mode": "inline", "body": "be kind"}]))
    with lab.serving("builder") as url:
        page = fetch(f"{url}?entry=q1")[1]
        assert fetch(f"{url}op/set_brief", {}, **{"Content-Length": str(9 * 2**20)})[0] == 413
    forms = re.findall(r'<form [^>]*data-op="(\w+)"(.*?)</form>', page, re.DOTALL)
    always_shown = {"get_draft", "validate", "estimate_cost", "preview_apply", "list_drafts"}
    for name in BUILDING.keys() - always_shown - {"resolve_conflict", "undo_apply"}:
        keys = {
            key for op, html in forms if op == name for key in re.findall(r'data-key="(\w+)"', html)
        }
        assert name in dict(forms)
        assert keys >= BUILDING[name].properties.keys(), name
    assert "The copilot needs a model" in page


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.slow_variants
def test_the_copilot_edits_shares_undo_and_can_only_ask_to_apply_or_spend(lab, server, provider):
    lab.configure(auxiliary_call_llm=server.spec(provider), proposer="search")
    with lab.serving("builder") as url:
        wanted = post(f"{url}op/set_structure", {"structure": "racing"})["result"]["contract_hash"]
        post(f"{url}op/undo", {})
        script = [
            Calls(set_structure={"structure": "racing"}, set_gate={"promote_margin": -1}),
            Calls(apply={"contract_hash": wanted}, preflight={"max_runs": 999}, evolve={}),
            "<b>Done</b>",
            error(401),
        ]
        server.reply = lambda system, user, number: script[number - 1]
        parts = chat(url, "Race them, and apply.")
        assert all(
            words in parts["chat"] for words in ("&lt;b&gt;Done", "asked-apply", "300 tokens")
        )
        assert "set_gate was refused" in parts["chat"]
        assert "<b>racing</b>" in parts["outlook"]
        assert "min_runs" in json.dumps(server.requests[1])
        assert not (lab.root / "scoring.json").exists()
        assert 'id="measured"' not in parts["spending"]
        assert not post(f"{url}op/undo", {})["result"]["diff"]
        assert "The model failed" in chat(url, "And now?")["chat"]
        assert "Race them" in json.dumps(server.requests[3])


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.slow
def test_the_copilot_shows_its_spend_and_outlasts_an_outage_a_refusal_and_a_hang(
    lab, server, provider
):
    lab.configure(auxiliary_call_llm=server.spec(provider), proposer="search")
    lab.write("pyproject.toml", lab.read("pyproject.toml") + PRICES)
    released = threading.Event()

    def reply(system, user, number):
        if number == 5:
            released.wait(60)
            return Calls(set_brief={"text": "Too late"})
        return {1: error(503), 2: HANG_UP, 4: refusal(provider)}.get(number, "Fine")

    server.reply = reply
    with lab.serving("builder") as url:
        assert "Fine <small>(100 tokens, about $1.30)" in chat(url, "Hello")["chat"]
        assert "refused" in chat(url, "Something bad")["chat"].partition("Something bad")[2]
        assert "Still there?" in post(f"{url}chat", {"message": "Still there?"})["parts"]["chat"]
        wait_until(lambda: len(server.requests) == 5)
        assert "You stopped me" in post(f"{url}chat/stop", {})["parts"]["chat"]
        released.set()
        parts = chat(url, "And now?")
        assert "Fine" in parts["chat"].partition("And now?")[2]
        assert "Too late" not in parts["purpose"]


SLOW_CLIENT = """
import pathlib, time

pathlib.Path("importing").touch()
while not pathlib.Path("previewed").exists():
    time.sleep(0.01)
"""


@pytest.mark.slow
def test_a_preview_does_not_break_an_import_of_the_copilots_model(lab):
    lab.configure(auxiliary_call_llm="models:chat", proposer="search")
    lab.write("slow_client.py", SLOW_CLIENT)
    lab.write("models.py", "def chat(*args):\n    import slow_client\n    return 'Fine'\n")
    with lab.serving("builder") as url:
        post(f"{url}chat", {"message": "Hello"})
        wait_until((lab.root / "importing").exists)
        assert "data-busy" in drawn(url)["chat"]
        lab.write("previewed", "")
        wait_until(lambda: "data-busy" not in drawn(url)["chat"])
        assert "Fine" in drawn(url)["chat"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.slow
def test_the_spend_on_a_page_is_that_of_the_calls_that_were_answered(lab, server, provider):
    lab.configure(harness_call_llm=server.spec(provider), proposer="search")
    lab.write("pyproject.toml", lab.read("pyproject.toml") + PRICES)
    lab.agent("def answer(message, ctx): return ctx.call_llm('', message)")
    lab.board(*questions(3), entry("q4", "4", budget_s=3))
    ended = threading.Event()

    def reply(system, user, number):
        if user == "4":
            ended.wait(60)
        return error(503) if number == 1 else refusal(provider) if user == "3" else "yes"

    server.reply = reply
    try:
        lab.pytest("--zicato-eval", "--zicato-report=eval.html")
    finally:
        ended.set()
    with lab.serving("dashboard") as url:
        for page in (fetch(url)[1], lab.read("eval.html")):
            assert '<p class="big">$3.90</p>' in page
            assert "300 tokens" in page


def test_a_plain_callable_is_a_copilot_too_and_its_steps_are_bounded(lab):
    lab.model(
        """
        if user.endswith("Go on for ever"): return '{"tool": "validate"}'
        if "for ever" in user: return 'Again: {"tool": "undo"}'
        if "The tool returned" in user: return "It costs more now."
        return json.dumps(dict(tool="set_param", arguments=dict(key="replicates", value=2)))
        """
    )
    with lab.serving("builder") as url:
        parts = chat(url, "Two replicates")
        assert "It costs more now." in parts["chat"]
        assert "16 runs" in parts["outlook"]
        assert "limit of 12 steps" in chat(url, "Go on for ever")["chat"]
    assert len(lab.calls()) == 14


def test_mcp_with_the_official_client(lab):
    import jsonschema
    from mcp import Client, StdioServerParameters
    from mcp.shared.exceptions import MCPError

    lab.board(*questions(4))
    lab.propose({"level": 3})
    lab.evolve()
    lab.write("conftest.py", "print('not for the client')")

    async def talk():
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "zicato", "mcp"], cwd=lab.root
        )
        async with Client(command) as client:

            async def use(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools.keys() == OPERATIONS.keys()
            assert tools["compare"].annotations.read_only_hint
            assert (await use("get_status"))["gains"][0]["gain"]["estimate"] == 0.5
            assert "+LEVEL = 3" in (await use("get_generation", generation="v1"))["diff"]
            assert (await use("get_runs", entry_id="q2", generation="v0"))["runs"][0][
                "passed"
            ] is False
            assert tools["remove_board_entry"].annotations.destructive_hint
            jsonschema.validate({"promote_margin": None}, tools["set_gate"].input_schema)
            with pytest.raises(MCPError, match='no tool "set_gates"'):
                await use("set_gates")
            await use("set_gate", promote_margin=0.2)
            assert "nothing was applied" in await use("apply", contract_hash="guessed")
            assert "is missing" in await use("apply")
            predicted = (await use("preview_apply"))["contract_hash"]
            assert (await use("apply", contract_hash=predicted))["written"] == ["scoring.json"]
            return predicted

    assert asyncio.run(talk()) == lab.cli_json("validate")["contract_hash"]


def test_a_missing_extra_names_its_install_command(lab, monkeypatch):
    for module, name, extra in [("uvicorn", "dashboard", "web"), ("mcp", "mcp", "mcp")]:
        monkeypatch.setitem(sys.modules, module, None)
        said = lab.cli(name, status=4).stderr
        assert f'"{extra}" extra. Run: pip install' in said
        assert f"'{module}>=" in said
