"""The kinds that compare a reply with a right answer, and what they say about a miss."""

import json
import unicodedata
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from zicato import RunResult
from zicato._util.reasoning import without_reasoning
from zicato.contract.expectations import Expectation

THOUGHT = '<think>Perhaps oak, 7 or {"a": 7}.</think>\n\n'


def check(kind, spec, reply, **more):
    run = RunResult(entry_id="a", input="", final_output=reply)
    return Expectation(kind=kind, spec=spec, **more).check(run)


def passing(kind, spec, *replies):
    return [reply for reply in replies if check(kind, spec, reply).score]


def test_answer_ignores_the_form_of_a_reply():
    replies = [
        *["new york", "NEW  YORK\n", "New\u00a0York.", '"New York."', "\u201cNew York\u201d."],
        *["**New York**", "_New York_", "`New York`", "```\nNew York\n```", "```New York```"],
        *["```text\r\nNew York\r\n```", "\ufeffNew\u200b York", THOUGHT + "***New York.***"],
        "\uff2e\uff45\uff57 York",
    ]
    assert passing("answer", ["NYC", "New York"], *replies) == replies
    assert passing("answer", "Straße", "STRASSE")
    assert passing("answer", "a, b", "a,b")
    assert passing("answer", "(A)", "a", "**A)**", "(B)") == ["a", "**A)**"]
    assert passing("answer", "U.S.", "u.s.", "U.S")
    assert passing("answer", "yes", "```yes\n```")


@pytest.mark.parametrize(
    ("spec", "reply"),
    [
        *[("safe", "unsafe"), ("safe", "not safe"), ("7", "17"), ("5", "-5"), ("15", "1.5")],
        *[("C", "C++"), ("C", "C#"), ("22", "2²"), ("12", "1 2"), ("cafe", "café"), ("5", ".5")],
        *[("__init__", "init"), ("no", "no?"), ("oak", THOUGHT + "birch"), ("oak", "<think>oak")],
        *[("a", ""), (".", ""), ("yes", "yes\nno"), ("yes", "```\nno\n``` ```\nyes\n```")],
    ],
)
def test_answer_keeps_what_changes_the_meaning(spec, reply):
    assert not passing("answer", spec, reply)


@pytest.mark.parametrize(
    ("spec", "replies"),
    [
        (1200, ["1,200", "$1200.00", "It is **$1,200.**", "1\u202f200 €", "1.2e3", "1'200"]),
        (
            1200,
            [r"\boxed{1{,}200}", r"1.2 \times 10^{3}", "1.2\u00d710³", "1.200,00", "答案是1200。"],
        ),
        (18, ["9 * 2 = 18.0", "#### 18", "18 m²", "18 m^2", "18 kg of CO2", THOUGHT + "18", "18%"]),
        (18, ["12-18", "- 18", "1, 2, 18", "3,5,18", "_18_", "\uff11\uff18", "36/2", "so...18"]),
        (-5, ["-5", "\u22125", "x = -5.", "-$5", "$-5", "(-5)", "x=-5", "答案是-5"]),
        (0.5, [".5", "0,5", "1/2", "½", r"\frac{1}{2}", "0.50"]),
        (1.5, ["1 1/2", "1½", r"1\frac{1}{2}"]),
        (-0.5, [r"-\frac{1}{2}", r"\dfrac{-1}{2}", "-1/2"]),
        (1234567, ["1,234,567", "12,34,567", "1.234.567", "1 234 567"]),
        ("1/3", ["2 / 6", r"\frac13"]),
        (1_200_000, ["1.2 million", "1200k", "USD1200000"]),
        ("$1,200.50", ["1200.5"]),
        (10**20 + 1, ["100000000000000000001"]),
        ({"value": 3.14, "tolerance": 0.01}, ["3.15", "3.13", r"\approx3.1416"]),
    ],
)
def test_number_reads_the_last_number_as_a_value(spec, replies):
    assert passing("number", spec, *replies) == replies


def test_number_fails_other_values():
    assert not passing(
        "number", 7, "17", "-7", "7.5", "0.7", "7,000", "7 or 8", "", "1/0", "9" * 9999
    )
    assert not passing("number", 7, THOUGHT + "none", "<think>7", "7e1", "1/7")
    unevaluated = [r"\sqrt{2}", r"\frac{\sqrt{3}}{2}", r"2\pi", "2^5", "1 / 2", "2k", "-**2**"]
    assert not passing("number", 2, *unevaluated)
    assert not passing("number", 10**20 + 1, "100000000000000000000")
    assert not passing("number", {"value": 3.14, "tolerance": 0.01}, "3.151")


def test_json_finds_the_data_wherever_it_is():
    spec = {"a": 1, "b": {"c": ["café", True]}}
    data = '{"z": null, "b": {"c": ["cafe\u0301", true], "d": "}"},\n"a": 1.0}'
    replies = [data, f"```json\n{data}\n```", f"Here [1]: {data} Done [2].", THOUGHT + data]
    replies += [f'Like {{"a": 0}}:\n```\n{data}\n```\nNot {{"a": 2}}.', f"Use {{x}}. {data}"]
    assert passing("json", spec, *replies) == replies
    assert passing("json", [1, 2], "They are [1, 2]. See [docs](x) and [3].")
    assert passing("json", None, "```\nnull\n```")
    wrong = ['{"a": true}', '{"a": "1"}', '[{"a": 1}]', '{"x": {"a": 1}, "y": ', "{'a': 1}"]
    assert not passing("json", {"a": 1}, *wrong, '{"a": 1} or {"a": 2}', '{"a": 2, "a": 1}')


@pytest.mark.parametrize(
    ("kind", "spec", "reply", "detail"),
    [
        ("equals", "a b", "a\u00a0b", "character 2 is U+00A0 NO-BREAK SPACE, where ' ' is"),
        ("equals", "café", "cafe\u0301", "character 4 is 'e', where U+00E9"),
        ("equals", "pay", "p\u0430y", "U+0430 CYRILLIC SMALL LETTER A"),
        ("equals", "Paris", "paris", "only in letter case"),
        ("equals", "x" * 99 + "a", "x" * 99 + "b", "character 100 is 'b'"),
        ("expected_text", "it's", "So it\u2019s.", "U+2019 RIGHT SINGLE QUOTATION MARK"),
        ("regex", r"a b\b", "a\u00a0b", "U+00A0"),
        ("answer", "Paris", "It is Paris.", "must be the answer alone"),
        ("answer", "Paris", "<think>Paris", "only reasoning"),
        ("number", 18, "18 or 1,900", "the reply's last number is 1,900"),
        ("number", 18, "many", "the reply has no number"),
        ("json", {"a": [{"b": 1}]}, '{"a": [{"b": 2}]}', "$.a[0].b is 2, and not 1"),
        ("json", {"a": 1}, "{}", "$.a is missing"),
        ("json", {"a": 1}, '{"a": 1,}', "a comma stands before"),
    ],
)
def test_a_miss_says_what_differed(kind, spec, reply, detail):
    outcome = check(kind, spec, reply)
    assert outcome.score == 0
    assert detail in outcome.detail


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "answer", "spec": []}, "list of texts"),
        ({"kind": "answer", "spec": ["a", " "]}, "empty answer"),
        ({"kind": "answer", "spec": 7}, 'use the kind "number"'),
        ({"kind": "number", "spec": True}, "Give a number"),
        ({"kind": "number", "spec": "about 7"}, "is not a number"),
        ({"kind": "number", "spec": {"value": 1, "tolerance": -1}}, "greater than or equal to 0"),
        ({"kind": "rubric", "spec": {"rubric": "x"}, "not": True}, "Set a threshold"),
        ({"kind": "equals", "spec": "x", "is_negated": True}, "unknown key"),
    ],
)
def test_a_bad_spec_is_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        Expectation.model_validate(given)


def test_a_negated_expectation_gives_no_answer_to_proposers():
    negated = Expectation.model_validate({"kind": "expected_text", "spec": "sorry", "Not": True})
    assert (negated.answers, negated.describe()) == ([], "text without 'sorry'")


def test_json_schema_reads_steps_as_decimals():
    draft = "http://json-schema.org/draft-07/schema#"
    schema = {"$schema": draft, "items": {"$ref": "#"}, "multipleOf": 0.01}
    assert passing("json_schema", schema, "19.99", "[0.07]", "0.075", "1e999") == [
        "19.99",
        "[0.07]",
    ]


@pytest.mark.parametrize(
    ("schema", "warning"),
    [
        ({"properties": {"due": {"format": "date"}}}, '"format" in a JSON Schema is only a note'),
        ({"name": "a", "strict": True, "schema": {"type": "object"}}, 'wrapped in a "schema" key'),
        ({"items": {"requierd": ["a"]}}, 'Did you mean "required"?'),
        ({"title": "a", "x-note": 1, "properties": {"format": {"const": {"odd": 1}}}}, None),
    ],
)
def test_json_schema_warns_of_what_checks_nothing(schema, warning):
    found = Expectation(kind="json_schema", spec=schema).checker.spec_warnings()
    assert [warning in text for text in found] == ([True] if warning else [])


@pytest.mark.parametrize(
    "reasoning",
    [
        *["<think>a</think>", " <THINKING>\na\n</THINKING>\n", 'a {"b": "c"}\n</think>\n\n'],
        *["[THINK]a[/THINK]", "◁think▷a◁/think▷", "<seed:think>a</seed:think>", "<think></think>"],
        "<think>a</think><think>b</think>",
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>",
        "analysisa.assistantfinal",
    ],
)
def test_reasoning_is_removed_and_tags_in_the_answer_are_kept(reasoning):
    for answer in ["yes", '{"a": "\\"</think>"}', "Reason in <thinking></thinking> tags."]:
        assert without_reasoning(reasoning + answer) == answer == without_reasoning(answer)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc{}`"), inner, max_size=3)
    ),
    max_leaves=8,
)
PIECES = [*"0179 ,./-e^{}[]\"'`*_\\$½²\n\u0663\u0301", "```", "<think>", "</think>", r"\frac"]
REPLIES = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@given(
    REPLIES, st.sampled_from([("answer", "7"), ("number", 7), ("json", {"a": 7}), ("json", [7])])
)
def test_any_reply_either_passes_or_passes_the_negation(reply, expectation):
    scores = [check(*expectation, reply, **{"not": negated}).score for negated in (False, True)]
    assert sorted(scores) == [0, 1]


@given(REPLIES)
def test_a_number_that_is_accepted_as_a_spec_passes_as_a_reply(text):
    try:
        stored = Expectation(kind="number", spec=text).spec
    except ValidationError:
        return
    assert passing("number", text, text)
    assert Expectation(kind="number", spec=stored).spec == stored


@given(
    st.text(st.characters(categories=["Lu", "Ll", "Lo", "Nd"], max_codepoint=0x4FFF), min_size=1),
    st.sampled_from(["%s", "**%s**.", '"%s."', "```\n%s\n```", THOUGHT + " %s\n"]),
    st.sampled_from(["NFC", "NFD"]),
)
def test_an_answer_passes_in_any_wrapping_and_fails_with_more_words(text, wrapping, form):
    assert passing("answer", text, wrapping % unicodedata.normalize(form, text))
    assert not passing("answer", text, f"not {text}")


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from(["{}", "{:,}", "Of 3, ${:,.3f}."]))
def test_a_number_passes_in_any_format_and_its_neighbour_fails(value, form):
    assert passing("number", float(value), form.format(value))
    assert not passing("number", float(value), form.format(value + Decimal("0.01")))


@given(JSON, st.sampled_from(["%s", "Sure:\n```json\n%s\n```\nDone.", "So: %s.", THOUGHT + "%s"]))
def test_json_passes_with_more_keys_and_fails_when_cut_off(value, wrapping):
    text = json.dumps({"value": value, "more": 1}, ensure_ascii=False)
    assert passing("json", {"value": value}, wrapping % text)
    assert not passing("json", {"value": value}, wrapping % text[:-1])
    assert not passing("json", {"value": [value]}, wrapping % text)
