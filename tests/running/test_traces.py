"""A run's trace: what is recorded, who sees it, and what is stored."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import NO_HOLDOUT, entry

from zicato.running.trace.reporting import as_data
from zicato.running.trace.tool_reports import joined

AGENT = """
# zicato:mutable id="order" min=0 max=9
ORDER = 8

def answer(message, ctx):
    ctx.tool_call("lookup", '{"name": "Ann"}', result={"orders": (7, 8)})
    ctx.usage(70, 30, model="tiny")
    ctx.tool_call("refund", {"order": ORDER, "note": "<b>late</b>"}, error=KeyError("closed"))
    return f"done after {len(ctx.history)}"
"""
REFUND_7 = {"calls": [{"name": "refund", "arguments": {"order": 7}}], "never": ["delete"]}


def only_run(lab, **options):
    (record,) = lab.jobs.eval(**options).result.records("worktree")
    return record


def test_a_miss_shows_the_expected_calls_beside_the_actual_ones(lab):
    lab.agent(AGENT)
    lab.board(entry("q1", expected=REFUND_7, kind="tool_calls"))
    result = lab.pytest("board.jsonl")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "refund was called with a wrong or missing argument: order",
            'tool:      lookup(name="Ann") -> {"orders": [[]7, 8]}',
            "model:     tiny, 70 tokens in and 30 out",
            "tool:      refund(order=8, note=*) failed: KeyError: 'closed'",
            "*expected calls  | actual calls",
            '*refund(order=7) | lookup(name="Ann")',
            "*never delete    | refund(order=8, *",
        ]
    )


@pytest.mark.parametrize("record_content", [True, False])
def test_eval_says_what_a_tool_was_called_with_if_that_is_stored(lab, record_content):
    lab.agent(AGENT)
    lab.configure(record_content=record_content)
    lab.board(entry("q1", expected=REFUND_7, kind="tool_calls"))
    words = " ".join(lab.jobs.eval().stdout.str().split())
    assert ("refund was called with a wrong or missing argument: order" in words) != record_content
    assert ('got lookup(name="Ann"), refund(order=8' in words) == record_content


def test_evolve_fixes_an_argument_and_show_and_the_report_have_the_trace(lab):
    lab.agent(AGENT)
    lab.board(entry("q1", expected=REFUND_7, kind="tool_calls"))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"order": 7})
    assert lab.jobs.evolve().decisions == ["promoted"]
    trace = lab.cli_json("show", "q1", "--generation=v1")["runs"][0]["trace"]
    assert [(step["kind"], step["name"]) for step in trace] == [
        ("turn", ""),
        ("tool_call", "lookup"),
        ("model_call", "tiny"),
        ("tool_call", "refund"),
    ]
    assert trace[0]["duration_ms"] >= trace[-1]["start_ms"] >= 0
    assert "refund(order=7" in lab.cli("show", "q1").stdout
    report = lab.read(".zicato/epochs/e0/report.html")
    assert "refund(order=7" in report
    assert "<b>late" not in report


def test_predicates_rubrics_and_judges_get_the_calls(lab):
    lab.agent(AGENT)
    lab.write(
        "checks.py",
        """
        import zicato

        def check(run):
            second = zicato.ToolCall("lookup", {"name": "Ann"}, {"orders": [7, 8]}, None, 1)
            assert run.tool_calls[2] == second
        """,
    )
    lab.model("""return '{"score": 9, "violated": false}'""")
    rubric = {"kind": "rubric", "spec": {"rubric": "Good?", "threshold": 5}}
    lab.board(
        {
            "id": "chat",
            "kind": "multi_turn_scripted",
            "turns": [{"user": "a"}, {"user": "b"}],
            "expectations": [{"kind": "predicate", "spec": "checks:check"}, rubric],
            "judges": [{"name": "careful", "mode": "inline", "body": "Looks first"}],
        }
    )
    assert only_run(lab).passed
    for _, work in lab.calls():
        assert [call["name"] for call in json.loads(work)["tool_calls"]] == ["lookup", "refund"] * 2
    assert len(lab.calls()) == 2


def test_a_marked_test_gets_the_calls_also_when_it_is_regraded(marked):
    marked.agent(AGENT)
    marked.write(
        "test_agent.py",
        """
        import pytest

        @pytest.mark.zicato
        def test_refund(harness):
            assert harness.tool_calls == []
            harness("a")
            assert harness.tool_calls[-1].arguments["order"] == 8
            assert len(harness.tool_calls) == 2
            harness("b")
            assert [call.turn for call in harness.tool_calls] == [0, 0, 1, 1]
        """,
    )
    for flags in ([], ["--zicato-regrade=r1"]):
        assert marked.job("--zicato-eval", *flags).data["variants"][0]["failing"] == []


def test_a_crash_keeps_the_calls_before_it(lab):
    lab.agent(AGENT.replace("return f", "1 / 0 if message == '2' else 0\n    return f"))
    lab.board(entry("q1"), entry("q2"))
    _, crashed = lab.jobs.eval().result.records("worktree")
    assert (crashed.status, len(crashed.tool_calls)) == ("crashed", 2)


def test_graders_see_everything_and_the_workspace_no_secret_and_a_bounded_trace(lab, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a-very-secret-value")
    lab.agent(
        """
        import os

        def answer(message, ctx):
            key = os.environ["SHOP_API_KEY"]
            ctx.tool_call("login", {"password": "hunter2", "auth": [key], key: 1}, error=key)
            for number in range(700):
                ctx.tool_call("read", {"page": number}, "x" * 9000)
            return "done"
        """
    )
    calls = [{"name": "login", "arguments": {"password": "x"}}]
    lab.write("checks.py", "def check(run): return len(run.tool_calls[400].result) == 9000")
    lab.board(entry("q1", expected="checks:check", kind="predicate"))
    record = only_run(lab)
    assert (record.passed, len(record.trace), record.steps_left_out) == (True, 500, 202)
    assert record.tool_calls[-1].arguments == {"page": 699}
    assert len(record.model_dump_json()) < 200_000
    assert "hunter2" not in lab.workspace_text()
    assert "very-secret" not in lab.workspace_text()
    lab.board(entry("q1", expected={"calls": calls}, kind="tool_calls"))
    assert not only_run(lab).passed
    assert "hunter2" not in lab.workspace_text()


def test_a_secret_is_hidden_in_json_text_and_where_a_long_call_is_cut(lab, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "0123456789" * 4)
    lab.agent(
        """
        import json, os

        def answer(message, ctx):
            ctx.tool_call("cut", {"pad": "x" * 150, "k": os.environ["SHOP_API_KEY"], "z": "y" * 99})
            ctx.tool_call("login", {"body": str({"password": "hun ter2"})})
            ctx.tool_call("login", {}, json.dumps({"access_token": "plain", "tokens": "kept"}))
            return "done"
        """
    )
    lab.board(entry("q1", expected=REFUND_7, kind="tool_calls"))
    result = only_run(lab).tool_calls[2].result
    assert json.loads(result) == {"access_token": "[redacted]", "tokens": "kept"}
    assert not [part for part in ("0123456789", "ter2") if part in lab.workspace_text()]


def test_without_content_only_names_and_counts_are_stored(lab):
    lab.agent(AGENT)
    lab.configure(record_content=False)
    wanted = {"calls": [{"name": "lookup", "arguments": {"name": "Ann"}}]}
    lab.write("checks.py", "def check(run): return run.tool_calls[0].result == {'orders': [7, 8]}")
    lab.board(entry("q1", expected="checks:check", kind="predicate"))
    assert only_run(lab).passed
    lab.board(entry("q1", expected=REFUND_7, kind="tool_calls"), entry("q2"))
    missed, _ = lab.jobs.eval().result.records("worktree")
    assert [(call.name, call.arguments, call.error) for call in missed.tool_calls] == [
        ("lookup", None, None),
        ("refund", None, "failed"),
    ]
    assert missed.trace[2].input_tokens == 70
    assert not [word for word in ("Ann", "closed", "late</b") if word in lab.workspace_text()]
    for spec, kind in (wanted, "tool_calls"), ("checks:check", "predicate"):
        lab.board(entry("q1", expected=spec, kind=kind), entry("q2"))
        assert "1 entry whose tool calls were not stored whole" in lab.jobs.eval(regrade="r2").text


def conversation(*turns, **more):
    turns = [dict([turn.split(": ")]) for turn in turns]
    return {"id": "chat", "kind": "multi_turn_scripted", "turns": turns, **more}


def test_given_turns_are_history_and_meet_no_expectation(lab):
    lab.agent(
        "def answer(m, ctx): return ' '.join([*(x['content'] for x in ctx.history), m])[::-1]"
    )
    sorry = {"kind": "expected_text", "spec": "sorry", "reads": "conversation_end"}
    turns = ["assistant: hi", "user: a", "assistant: sorry", "user: b", "user: c"]
    lab.board(conversation(*turns, expectation=sorry, max_turns=2))
    for options in ({}, {"regrade": "r1"}):
        record = only_run(lab, **options)
        assert [message["content"] for message in record.transcript] == [
            *("hi", "a", "sorry", "b"),
            "hi a sorry b"[::-1],
        ]
        assert (record.given, record.passed, record.warnings) == ([0, 1, 2], False, [])


def test_a_holdout_entry_inside_a_train_entrys_history_is_warned_of(lab):
    lab.agent(AGENT)
    short = conversation("user: a", "assistant: b", "user: c", id="short", tags=["holdout"])
    lab.board(short, conversation("user: a", "assistant: b", "user: c", "assistant: d", "user: e"))
    assert "shows a holdout entry and its reply (short in chat)" in lab.jobs.evolve().text


def test_a_harness_that_ignores_given_history_is_warned_of(lab):
    lab.agent("def answer(message): return 'yes'")
    lab.board(conversation("user: a", "assistant: b", "user: c"))
    assert "never read ctx.history" in lab.jobs.eval().text


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (conversation("user: a", "assistant: b"), "it ends with a given assistant turn"),
        (conversation("assistant: b"), "it ends with a given assistant turn"),
        (conversation("user: a", "assistant: b", "user: c", max_turns=1), '"max_turns" cuts it'),
        (conversation() | {"turns": [{"user": "a", "assistant": "b"}]}, "and not both"),
        (entry("chat", expected={}, kind="tool_calls"), "any run would pass"),
        (entry("chat", expected={"calls": ["a"]}, kind="tool_calls"), "should be an object"),
        (
            entry("chat", expected={"never": "a"}, kind="tool_calls"),
            "never: should be a valid list",
        ),
    ],
)
def test_a_bad_entry_is_refused(lab, entry, message):
    lab.board(entry)
    refusal = lab.cli("board", "add", json.dumps(entry | {"id": "other"}), status=4).stderr
    assert message in refusal


@pytest.mark.parametrize(("inner_id", "calls"), [("c1", 1), ("c2", 2)])
def test_a_span_within_one_of_the_same_tool_is_another_call_if_its_id_differs(inner_id, calls):
    outer = {
        "key": "a",
        "turn": 0,
        "name": "delete",
        "source": "lib",
        "started": 0,
        "call_id": "c1",
    }
    inner = outer | {"key": "b", "within": "a", "call_id": inner_id, "input": {"force": True}}
    assert len(joined([outer, inner])) == calls


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.decimals(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_becomes_json(value):
    data = as_data(value)
    assert json.loads(json.dumps(data, allow_nan=False, ensure_ascii=False).encode()) == data


def test_a_value_that_contains_itself_or_cannot_be_printed_is_recorded():
    class Odd:
        def __str__(self):
            raise RuntimeError

    loop = [Odd()]
    loop += [loop, loop]
    assert as_data(loop)[0] == "<Odd>"
    assert as_data([Decimal("7.5"), Decimal("7.00")]) == [7.5, 7]
    assert len(json.dumps(as_data(loop))) < 200_000
