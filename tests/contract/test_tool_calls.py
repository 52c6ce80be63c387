"""The expectation `tool_calls`."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato import RunResult, ToolCall
from zicato.contract.expectation_kind import GraderTools
from zicato.contract.expectations import Expectation


def check(spec, made):
    run = RunResult(
        entry_id="a", input="", final_output="", tool_calls=[ToolCall(*c) for c in made]
    )
    return Expectation(kind="tool_calls", spec=spec).checker.check(run, GraderTools())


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
        (wanted(("a", {"n": 7})), [("a", {"n": "7"})], "a was called with a wrong or missing n"),
        (wanted(("a", {"n": 1})), [("a", {"n": True})], "a was called with a wrong or missing n"),
        (wanted(("a", {"n": None})), [("a", {})], "a was called with a wrong or missing n"),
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
