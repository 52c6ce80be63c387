"""The expectation `tool_calls`."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato import Point, RunResult, ToolCall
from zicato.contract.board import Entry
from zicato.contract.expectations import Expectation
from zicato.proposing.visibility.leakage import LeakageCheck
from zicato.proposing.visibility.quotes import Quotes


def check(spec, made):
    run = RunResult(
        entry_id="a", input="", final_output="", tool_calls=[ToolCall(*c) for c in made]
    )
    return Expectation(kind="tool_calls", spec=spec).check(run)


def wanted(*calls, **more):
    return {"calls": [{"name": name, "arguments": arguments} for name, arguments in calls], **more}


A, B = ("a", {}), ("b", {})


@pytest.mark.parametrize(
    ("spec", "made", "miss"),
    [
        (wanted(("a", {"n": 7})), [("a", {"n": 7.0, "more": 1})], ""),
        (wanted(("a", {"x": {"n": [1]}})), [("a", {"x": {"n": [1], "m": 2}})], ""),
        (wanted(A), [("a", None, None, "it failed")], ""),
        (wanted(A, ("a", {"n": 1})), [("a", {"n": 1}), ("a", {"n": 2})], ""),
        (wanted(A, B, order="in_order"), [B, A, ("c",), B], ""),
        (wanted(order="exact"), [], ""),
        (wanted(("a", {"n": 7})), [("a", {"n": "7"})], "a was called with a wrong or missing"),
        (wanted(("a", {"n": 1})), [("a", {"n": True})], "a was called with a wrong or missing"),
        (wanted(("a", {"n": None})), [("a", {})], "a was called with a wrong or missing"),
        (wanted(("a", {"n": [1]})), [("a", {"n": [1, 2]})], "a was called with a wrong or"),
        (wanted(("a", {"n": 7})), [("a",)], "a was called, but no arguments were recorded"),
        (wanted(A), [], "a was not called, and no tool call was recorded"),
        (wanted(A, A), [A], "a was called too few times"),
        (wanted(A, B, order="in_order"), [B, A], "the calls were made in another order"),
        (wanted(A, order="EXACT"), [A, B], "the agent made 2 tool calls, and not 1"),
        (wanted(A, never=["b"]), [A, B], "b was called, and must not be"),
    ],
)
def test_what_passes(spec, made, miss):
    outcome = check(spec, made)
    assert outcome.score == (not miss)
    assert outcome.detail.startswith(miss)


CALLS = st.lists(
    st.tuples(st.sampled_from("ab"), st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))),
    max_size=4,
)


@given(CALLS.filter(bool), CALLS, st.sampled_from(["any", "in_order", "exact"]))
def test_it_agrees_with_trying_every_assignment(expected, made, order):
    choose = itertools.permutations if order == "any" else itertools.combinations
    fits = any(
        all(
            w[0] == c[0] and w[1].items() <= c[1].items()
            for w, c in zip(expected, chosen, strict=True)
        )
        for chosen in choose(made, len(expected))
    )
    fits &= order != "exact" or len(made) == len(expected)
    assert check(wanted(*expected, order=order), made).score == fits


def board_entry(name, message, *calls, **more):
    expectations = [{"kind": "tool_calls", "spec": wanted(*calls)}]
    return Entry(id=name, input=message, expectations=expectations, **more)


def test_the_values_of_a_holdout_call_are_secret_and_the_name_of_its_tool_is_not():
    calls = ("refund_order", {"order": "ZX-99812"}), ("look_up_customer", {})
    secret = Quotes([board_entry("a", "b", *calls, context={"account": ["ACCT-55120"]})], ())
    assert secret.in_text("orders: KT-1001, ZX-99812")
    assert secret.in_text('{"account": "ACCT-55120"}')
    assert not secret.in_text('look_up_customer(), refund_order(order="KT-1001")')


def test_a_patch_may_not_copy_an_input_with_the_arguments_that_it_expects():
    message = "Please give me my money back for the blue kettle"
    leakage = LeakageCheck([board_entry("a", message, ("refund", {"order": "KT-1001"}))], {})
    texts = "", f"If asked '{message}', call refund with order KT-1001."
    assert leakage.detects_leak(*({"p": Point("p", "span", text, {}, "m.py", 1)} for text in texts))
