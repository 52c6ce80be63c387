"""OpenTelemetry spans as usage and drift. The SDK is the real one; the spans are scripted."""

import textwrap
import time

import pytest
from lab import NO_HOLDOUT, ONE_SAMPLE, entry, proposal

# Each message is a piece of code, so that one board holds many cases.
HARNESS = """
import asyncio, sys, threading, time
from opentelemetry import trace

# zicato:mutable id="level" min=0 max=9
LEVEL = 1
sdk, framework = trace.get_tracer("sdk"), trace.get_tracer("framework")

def attributes(operation, **more):
    named = {"operation__name": operation, **more}
    return {f"gen_ai.{k.replace('__', '.')}": v for k, v in named.items() if v is not None}

def usage(read, written, **more):
    return attributes("chat", usage__input_tokens=read, usage__output_tokens=written, **more)

OLDER = attributes("acompletion", usage__prompt_tokens=70, usage__completion_tokens=30)
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.token_count.prompt": 70,
    "llm.token_count.completion": 30,
}

def chat(read=70, written=30, tracer=sdk, **more):
    return tracer.start_as_current_span("chat", attributes=usage(read, written, **more))

def call(*arguments, **named):
    with chat(*arguments, **named): pass

def tool(name, arguments=None):
    given = attributes("execute_tool", tool__name=name, tool__call__arguments=arguments)
    return framework.start_as_current_span("tool", attributes=given)

def use(*calls):
    for name, _, arguments in (given.partition(" ") for given in calls):
        with tool(name, arguments or None): pass

@sdk.start_as_current_span("chat", attributes=usage(70, 30))
def decorated(): pass

def model(system, user, name):
    exec(user)
    return "12345678"

def answer(message, ctx):
    try:
        exec(message, globals() | {"ctx": ctx})
    except KeyError:
        pass
    return "yes"
"""

NOTHING, ONCE, TWICE = (0, 0, 0), (1, 70, 30), (2, 140, 60)
USAGE = {
    "plain": ("call(); call()", TWICE),
    "older_names": ("with sdk.start_span('x', attributes=OLDER): pass", ONCE),
    "openinference": ("with sdk.start_span('x', attributes=OPENINFERENCE): pass", ONCE),
    "decorated": ("decorated()", ONCE),
    "thread": ("t = threading.Thread(target=call); t.start(); t.join()", ONCE),
    "nested": ("with chat(tracer=framework): call()", ONCE),
    "nested_two": ("with chat(140, 60, framework): call(); call()", TWICE),
    "only_outer_knows": ("with chat(tracer=framework): call(None, None)\nctx.usage(70, 30)", ONCE),
    "outlived": ("with chat(): s = sdk.start_span('s', attributes=usage(70, 30))\ns.end()", ONCE),
    "beside": ("call(response__id='a'); call(tracer=framework, response__id='a')", ONCE),
    "constant_id": ("call(response__id='a'); call(response__id='a')", TWICE),
    "within_a_tool": ("with chat(), tool('ask'): call()", TWICE),
    "totals": (
        "with sdk.start_as_current_span('a', attributes=usage(70, 30) | attributes('invoke_agent',"
        " aggregated_usage__input_tokens=70)): call()",
        ONCE,
    ),
    "refused": ("with chat(None, None, framework), chat(None, None): {}[0]", NOTHING),
    "no_tokens": ("call(None, None)", (1, 0, 0)),
    "nonsense": ("call('many', float('nan')); call(-1, [3], tracer=framework)", (2, 0, 0)),
    "reported_after": ("call(); ctx.usage(70, 30); call(); ctx.usage(70, 30)", TWICE),
    "reported_within": ("with chat(): ctx.usage(60, 30)", ONCE),
    "reported_in_stream": (
        "s = sdk.start_span('s', attributes=usage(70, 30)); ctx.usage(70, 30); s.end()",
        ONCE,
    ),
    "reported_as_total": ("call(); call(); ctx.usage(140, 60)", TWICE),
    "reported_uncached": ("call(usage__cache_read__input_tokens=50); ctx.usage(20, 30)", ONCE),
    "reported_only": ("call(None, None); ctx.usage(70, 30)", ONCE),
    "another_client": ("call(); ctx.usage(5, 2)", (2, 75, 32)),
    "another_client_first": ("ctx.usage(70, 30); call()", TWICE),
    "call_llm": ("ctx.call_llm('', 'call()'); call()", TWICE),
    "acall_llm": ("asyncio.run(ctx.acall_llm('', 'call()'))", ONCE),
    "call_llm_reports": (
        "ctx.call_llm('', 'import zicato; call(); zicato.current_run().usage(70, 30)')",
        ONCE,
    ),
    "call_llm_estimated": ("ctx.call_llm('', 'call(None, None)'); call(None, None)", (2, 4, 2)),
    "around_call_llm": ("with chat(None, None): ctx.call_llm('', 'pass')", (1, 1, 2)),
    "crash": ("call(); import os; os._exit(1)", ONCE),
}
PRICES = {"a": {"input": 1e6, "output": 0, "cached_input": 0}, "b": {"input": 0, "output": 1e6}}
"""A call of 70 and 30 tokens costs $70 with the first model, less its cached tokens, or $30."""
NAMED, READ = "request__model='a'", "usage__cache_read__input_tokens=50"
DOLLARS = {
    "span": (f"call({NAMED}, {READ}); call(response__model='b')", 50),
    "name_in_reply_unknown": (f"call({NAMED}, response__model='a-2026')", 70),
    "openinference_cached": (
        "sdk.start_span('x', attributes=OPENINFERENCE | {'llm.model_name': 'a', "
        "'llm.token_count.prompt_details.cache_read': 60}).end()",
        10,
    ),
    "report": ("ctx.usage(70, 30, model='a', cached_tokens=5); ctx.usage(1, 1, usd=2)", 67),
    "only_span_names": (f"call({NAMED}, {READ}); ctx.usage(20, 30)", 20),
    "only_report_names": (f"call({READ}); ctx.usage(70, 30, model='a')", 20),
    "report_renames": (f"call({NAMED}); ctx.usage(70, 30, model='b')", 30),
    "report_knows_cache": (f"call({NAMED}); ctx.usage(70, 30, cached_tokens=50)", 20),
    "report_states_price": (f"call({NAMED}); call({NAMED}); ctx.usage(140, 60, usd=3)", 3),
    "total_names": ("call(); call(); ctx.usage(140, 60, model='a', cached_tokens=100)", 40),
    "span_around_report": (f"with chat({NAMED}, {READ}): ctx.usage(70, 30)", 20),
    "only_outer_names": (f"with chat(140, 60, framework, {NAMED}): call(); call()", 140),
    "only_other_names": (
        f"call(response__id='x'); call(70, 30, framework, response__id='x', {NAMED})",
        70,
    ),
    "call_llm_names": ("ctx.call_llm('', 'call()', 'b')", 30),
    "one_unnamed": (f"call({NAMED}); call()", None),
    "stream_without_usage": (f"call(None, None, {NAMED})", None),
}
DRIFT = {
    "error": ("with tool('a'): {}['secret'.upper()]", {"tool_error": 1}),
    "error_repeated": ("with tool('agent'), chat(), tool('a'): {}[0]", {"tool_error": 1}),
    "error_type": ("with tool('a') as s: s.set_attribute('error.type', 'x')", {"tool_error": 1}),
    "retry": ("use('a 1', 'a 1')", {}),
    "loop": ("use(*['a ' + 'secret'.upper()] * 4)", {"looping_tool_call": 2}),
    "key_order": (
        """use('a {"x":1,"y":2}', 'a {"y":2,"x":1}', 'a {"x": 1, "y": 2}')""",
        {"looping_tool_call": 1},
    ),
    "cycle": ("use(*['a 1', 'b 1'] * 3)", {"looping_tool_call": 1}),
    "progress": ("use('edit 1', 'test 0', 'edit 2', 'test 0', 'edit 3', 'test 0')", {}),
    "unknown_arguments": ("use('a', 'a', 'a')", {}),
    "seen_twice": ("for _ in 'ab':\n with tool('a', '1'): use('a 1')", {}),
}

EXPORTING = """
import functools, os, time
from opentelemetry import trace

@functools.cache
def export():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

    class Exporter(SpanExporter):
        def export(self, spans):
            time.sleep(float(os.environ.get("EXPORT_SECONDS", 0)))
            with open({path!r}, "a") as file:
                file.writelines(f"{{span.context.trace_id}}\\n" for span in spans)

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=600_000))
    trace.set_tracer_provider(provider)
"""


def measure(lab, **cases):
    """The champion's run of each case."""
    lab.board(*(entry(name, code) for name, code in cases.items()))
    lab.scoring(**NO_HOLDOUT, **ONE_SAMPLE)
    lab.propose({"level": 0})
    lab.jobs.evolve()
    return {name: lab.run_record("v0", name) for name in cases}


def used(run):
    return tuple(run["usage"].get(key, 0) for key in ("calls", "input_tokens", "output_tokens"))


@pytest.fixture
def exported(lab):
    path = lab.write("exported.log", "")
    lab.write("exporting.py", EXPORTING.format(path=str(path)))
    lab.agent(HARNESS + "from exporting import export\n")
    return lambda: path.read_text().split()


def test_each_call_and_each_fault_of_a_tool_counts_once(lab):
    lab.agent(HARNESS)
    lab.configure(harness_call_llm="agent.core:model", record_content=False)
    runs = measure(lab, **{name: case[0] for name, case in (USAGE | DRIFT).items()})
    assert {name: used(runs[name]) for name in USAGE} == {n: c[1] for n, c in USAGE.items()}
    assert {n: runs[n]["drift_counts"] for n in DRIFT} == {n: c[1] for n, c in DRIFT.items()}
    assert not any(run.get("printed") for run in runs.values())
    assert "the tool a got the same arguments 4 times" in lab.workspace_text()
    assert "SECRET" not in lab.workspace_text()


OWN = "ctx.tool_call('a', {'x': 1}, 'ok')"
X1, X2 = """'a {"x": 1}'""", """'a {"x": 2}'"""
A1, A2, A1_OK = (
    ("a", {"x": 1}, None, None),
    ("a", {"x": 2}, None, None),
    ("a", {"x": 1}, "ok", None),
)
TOOLS = {
    "equal_calls": (f"use({X1}, {X1})", [A1, A1]),
    "error": ("with tool('a'): {}['k']", [("a", None, None, "KeyError: 'k'")]),
    "nested": (f"with tool('a'): use({X1})", [A1]),
    "nested_twice": (f"with tool('a'): use({X1}, {X1})", [A1, A1]),
    "recursive": (f"""with tool('a', '{{"x": 1}}'): use({X2})""", [A1, A2]),
    "calls_another": (f"with tool('b'): use({X1})", [("b", None, None, None), A1]),
    "openinference": ("""inferred('{"x": 1}', 'ok').end()""", [A1_OK]),
    "two_libraries": (f"s = inferred('1', 'ok'); use({X1}); s.end()", [A1_OK]),
    "two_libraries_in_turn": (f"""inferred('{{"x": 1}}').end(); use({X1})""", [A1, A1]),
    "two_libraries_in_parallel": (
        f"s, t = inferred('1', 'ok'), inferred('2'); use({X2}, {X1}); s.end(); t.end()",
        [A1_OK, A2],
    ),
    "own_inside": (f"with tool('a'): {OWN}", [A1_OK]),
    "own_twice_inside": (f"with tool('a'): {OWN}; {OWN}", [A1_OK, A1_OK]),
    "own_before": (f"{OWN}; use({X1}); {OWN}; use({X1})", [A1_OK, A1_OK]),
    "own_after": (f"use({X2}, {X1}); {OWN}", [A2, A1_OK]),
    "own_fills_in_order": (f"use('a', 'a'); {OWN}; ctx.tool_call('a', {{'x': 2}})", [A1_OK, A2]),
    "own_differs": (f"use({X2}); {OWN}", [A2, A1_OK]),
    "own_alone": (f"{OWN}; {OWN}; {OWN}", [A1_OK] * 3),
    "parallel": (
        "s, t = inferred('1'), inferred('2'); t.end(); s.end()",
        [("a", n, None, None) for n in "12"],
    ),
    "older_adk": (
        """adk('a', '{"x": 1}', 'ok'); adk('b', '{}', '{}'); adk('(merged)', 'N/A', '[]')""",
        [A1_OK, ("b", None, None, None)],
    ),
    "crash": (
        """with tool('a', '{"x": 1}'): import os; os._exit(1)""",
        [("a", {"x": 1}, None, "still running when the run crashed")],
    ),
    "left_running": (
        "call(output__messages=ASKS); s = sdk.start_span('execute_tool a')",
        [("a", {"x": 1}, None, "still running when the harness replied")],
    ),
    "unnamed_argument": ("call(output__messages=ASKS); inferred('1').end()", [A1]),
    "smolagents": (
        "wrapped(args=[], sanitize_inputs_outputs=True, kwargs={'x': 1}); wrapped(args=[2])",
        [A1, A2],
    ),
    "llama_index": ("wrapped({'type': 'object', 'properties': {'x': {}}}, args=[1])", [A1]),
    "dspy": ("wrapped(None, 'a.__call__', kwargs={'x': 1})", [A1]),
    "parameter_named_args": ("wrapped({'args': {}}, args=[1])", [("a", {"args": [1]}, None, None)]),
    "unknown_parameters": ("wrapped(None, args=[1])", [("a", {"args": [1]}, None, None)]),
    "strands": (
        """with tool('a') as s: s.add_event('gen_ai.tool.message', {'content': '{"x": 1}'}); """
        "s.add_event('gen_ai.choice', {'message': 'ok'})",
        [A1_OK],
    ),
    "openinference_has_no_drift": (
        "for _ in 'abc': inferred('1', **{'error.type': 'E'}).end()",
        [("a", "1", None, "E")] * 3,
    ),
}
MORE = """
import json

def inferred(arguments, result=None, **more):
    given = {"openinference.span.kind": "TOOL", "input.value": arguments, **more}
    return sdk.start_span("a", attributes=given | ({"output.value": result} if result else {}))

def wrapped(parameters={"x": {"type": "integer"}}, name="a", /, **given):
    declared = {"tool.parameters": json.dumps(parameters)} if parameters else {}
    span = inferred(json.dumps(given), **declared)
    span.update_name(name)
    span.end()

def adk(name, arguments, result):
    with sdk.start_as_current_span(f"execute_tool {name}") as span:
        span.set_attributes(attributes("execute_tool", tool__name=name))
        span.set_attribute("gcp.vertex.agent.tool_call_args", arguments)
        span.set_attribute("gcp.vertex.agent.tool_response", result)

def said(**texts):
    parts = {role: [{"type": "text", "content": text}] for role, text in texts.items()}
    return [{"role": role, "parts": parts[role]} for role in texts]

ASK = {"role": "assistant", "parts": [{"type": "tool_call", "name": "a", "arguments": '{"x": 1}'}]}
TOLD = {"role": "user", "parts": [{"type": "tool_call_response", "response": "ok"}]}
ASKS = json.dumps([ASK])
FIRST = json.dumps(said(system="S", user="hi"))
SECOND = json.dumps([*said(system="S", user="hi"), ASK, TOLD])
SPREAD = {
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.text": "hi",
    "llm.output_messages.0.message.role": "model",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "a",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"x": 1}',
}
"""


def sent(**texts):
    return [{"role": role, "content": text} for role, text in texts.items()]


ASKED = {"tool_calls": [{"name": "a", "arguments": {"x": 1}}]}
REPLY = "12345678"
MODELS = {
    "only_news": (
        "call(input__messages=FIRST, output__messages=ASKS); call(input__messages=SECOND)",
        [(sent(system="S", user="hi"), ASKED, None), (sent(tool="ok"), None, None)],
    ),
    "nested": (
        "with chat(tracer=framework, input__messages=FIRST): call(input__messages=FIRST)",
        [(sent(system="S", user="hi"), None, None)],
    ),
    "openinference_beside": (
        "s = framework.start_span('x', attributes=OPENINFERENCE | SPREAD); call(); s.end()",
        [(sent(user="hi"), ASKED, None)],
    ),
    "reply_in_parts": (
        "call(output__messages=json.dumps([*said(assistant='Wait.'), ASK, ASK]))",
        [(None, {"content": "Wait.", "tool_calls": ASKED["tool_calls"] * 2}, None)],
    ),
    "llama_index_prepares": (
        "only_kind = {'openinference.span.kind': 'LLM'}\n"
        "sdk.start_span('OpenAI._prepare_chat_with_tools', attributes=only_kind).end()",
        [],
    ),
    "nonsense": ("call(input__messages='[1, {}]', output__messages='{')", [(None, None, None)]),
    "swallowed": (
        "with chat(None, None, framework), chat(None, None, input__messages=FIRST): {}[0]",
        [(sent(system="S", user="hi"), None, "KeyError: 0")],
    ),
    "call_llm": (
        "for system in 'SST': ctx.call_llm(system, 'pass')",
        [
            (sent(system="S", user="pass"), REPLY, None),
            (sent(user="pass"), REPLY, None),
            (sent(system="T", user="pass"), REPLY, None),
        ],
    ),
    "call_llm_with_a_span": (
        "asyncio.run(ctx.acall_llm('', 'call()'))",
        [(sent(user="call()"), REPLY, None)],
    ),
    "call_llm_swallowed": (
        "ctx.call_llm('', 'with chat(None, None): {}[0]')",
        [(sent(user="with chat(None, None): {}[0]"), None, "KeyError: 0")],
    ),
}


def traced(lab, cases, kind, **more):
    """Return the run of each case, and the fields of its steps of one kind."""
    lab.agent(HARNESS + MORE)
    lab.configure(harness_call_llm="agent.core:model")
    lab.board(*(entry(name, code, **more) for name, (code, _) in cases.items()))
    runs = {run.entry: run for run in lab.jobs.eval().result.records("worktree")}
    assert not any(run.printed for run in runs.values())
    return runs, {name: [s for s in run.trace if s.kind == kind] for name, run in runs.items()}


def test_each_tool_call_is_one_step(lab):
    runs, steps = traced(lab, TOOLS, "tool_call")
    found = {n: [(s.name, s.input, s.output, s.error) for s in steps[n]] for n in TOOLS}
    assert found == {name: calls for name, (_, calls) in TOOLS.items()}
    assert [name for name, run in runs.items() if run.drift_counts] == ["error"]
    assert steps["own_before"][0].duration_ms is not None


def test_each_model_call_is_one_step_with_only_the_new_messages(lab):
    runs, steps = traced(lab, MODELS, "model_call")
    found = {name: [(s.input, s.output, s.error) for s in steps[name]] for name in MODELS}
    assert found == {name: calls for name, (_, calls) in MODELS.items()}
    assert all(step.duration_ms is not None for each in steps.values() for step in each)
    assert [runs[name].usage.calls for name in ("swallowed", "openinference_beside")] == [0, 1]


def test_a_tool_that_hangs_is_in_the_trace(lab):
    code = "with tool('a'): time.sleep(60)"
    _, steps = traced(lab, {"q": (code, None), "fine": ("pass", None)}, "tool_call", budget_s=1)
    assert [step.error for step in steps["q"]] == ["still running when the run timed out"]


def test_each_call_is_priced_once_by_all_that_is_said_of_it(lab):
    lab.agent(HARNESS)
    lab.configure(harness_call_llm="agent.core:model", prices=PRICES)
    runs = measure(lab, **{name: code for name, (code, _) in DOLLARS.items()})
    found = {name: run["usage"]["usd"] for name, run in runs.items()}
    assert found == {name: usd for name, (_, usd) in DOLLARS.items()}


def test_a_question_asked_again_in_a_later_turn_is_no_loop(lab):
    lab.agent(HARNESS)
    lab.board(
        {"id": "q", "kind": "multi_turn_scripted", "turns": [{"user": "use('a 1'); call()"}] * 3}
    )
    lab.propose({"level": 0})
    lab.jobs.evolve()
    run = lab.run_record("v0", "q")
    assert (used(run), run["drift_counts"]) == ((3, 210, 90), {})


@pytest.mark.parametrize("when", ["import", "setup", "call"])
@pytest.mark.slow_variants
def test_the_users_exporter_gets_every_span_whenever_it_is_set(lab, exported, when):
    if when == "import":
        lab.agent(lab.read("agent/core.py") + "export()")
    lab.configure(harness_setup="exporting:export" if when == "setup" else None)
    # The span before the provider is counted, and must not take the provider's place.
    runs = measure(lab, fine="call(); export(); call()", raises="export(); call(); 1 / 0")
    assert (used(runs["fine"]), used(runs["raises"])) == (TWICE, ONCE)
    # Both sides of the duel have one seed, and yet every trace has an id of its own.
    assert len(set(exported())) == len(exported()) == (4 if when == "call" else 6)


def test_a_sampler_hides_spans_from_the_exporter_alone(lab, exported, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    assert used(measure(lab, q="export(); call()")["q"]) == ONCE
    assert exported() == []


@pytest.mark.slow
def test_an_exporter_that_hangs_is_left_behind_at_no_cost_to_the_entry(lab, exported, monkeypatch):
    monkeypatch.setenv("EXPORT_SECONDS", "600")
    lab.board(entry("q", "export(); call()", budget_s=2))
    started = time.monotonic()
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert 3 < time.monotonic() - started < 25


def test_a_late_import_and_a_provider_that_is_not_global_are_heard(lab):
    lab.agent(
        """
        # zicato:mutable id="level" min=0 max=9
        LEVEL = 1

        def answer(message):
            import sys
            assert "opentelemetry" not in sys.modules
            exec(message, names := {})
            given = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}
            names["source"].get_tracer("late").start_span("chat", attributes=given).end()
        """
    )
    runs = measure(
        lab,
        api="from opentelemetry import trace as source",
        own="from opentelemetry.sdk.trace import TracerProvider; source = TracerProvider()",
    )
    assert [used(run) for run in runs.values()] == [(1, 7, 0)] * 2


def test_without_the_sdk_spans_are_dropped_and_reports_still_count(lab):
    lab.agent('import sys\nsys.modules["opentelemetry.sdk"] = None\n' + HARNESS)
    run = measure(lab, q="call(); decorated(); ctx.usage(5, 2)")["q"]
    assert (run["passed"], used(run), run.get("printed", "")) == (True, (1, 5, 2), "")


def test_a_fault_in_reading_a_span_is_shown_and_fails_no_run(lab):
    lab.agent(HARNESS)
    run = measure(lab, q="use('a ' + '[' * 100_000); call()")["q"]
    assert (run["passed"], used(run)) == (True, ONCE)
    assert "RecursionError" in run["printed"]


def test_the_built_in_anthropic_provider_counts_once_beside_its_own_span(lab, server, exported):
    lab.configure(harness_call_llm=server.spec("anthropic"))
    assert used(measure(lab, q="export(); ctx.call_llm('', 'hi')")["q"]) == ONCE
    assert len(exported()) == len(server.requests) == 2


def test_a_proposers_spans_count_as_its_usage(lab):
    propose = f"""
        def propose(request, ctx):
            call(); ctx.usage(70, 30); call(); use(*['a 1'] * 3)
            return {proposal(level=0)!r}
        """
    lab.write("mine.py", HARNESS + textwrap.dedent(propose))
    lab.configure(proposer="mine:propose")
    lab.scoring(**ONE_SAMPLE)
    usage = lab.jobs.evolve().data["usage"]
    assert usage["proposer"] == {"calls": 2, "input_tokens": 140, "output_tokens": 60, "usd": None}
