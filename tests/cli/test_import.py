"""`zicato board import`."""

import json
import re

import pytest

COLUMNS = ("--input", "text", "--expected", "label")


def imported(lab, name, content, *flags, status=0):
    lab.write(name, content.encode())
    return lab.cli("board", "import", name, *COLUMNS, *flags, status=status)


def test_cells_stay_text_ids_are_stable_and_nothing_is_added_twice(lab):
    lab.write("board.jsonl", '{"id": "mine", "input": "x"}')
    imported(
        lab, "a.csv", 'text,label\n02134,NA\n1e5,TRUE\n"Où?\n../a",=1+1\n1e5,TRUE\n', "--tag", "csv"
    )
    first = lab.read("board.jsonl")
    rows = [
        (e["id"], e["input"], e["expectation"]["spec"]) for e in lab.cli_json("board", "list")[1:]
    ]
    assert [row[1:] for row in rows] == [("02134", "NA"), ("1e5", "TRUE"), ("Où?\n../a", "=1+1")]
    assert rows[0][0] == "02134-c8c708f23876"
    again = (
        '\ufeffExport of May\r\n\r\nLABEL ; Text\r\nTRUE;1e5\r\n;\r\n=1+1;"Où?\r\n../a"\r\nNA;02134'
    )
    assert "Added 0 entries" in imported(lab, "b.csv", again).stdout
    assert lab.read("board.jsonl") == first


def test_one_input_with_two_answers_is_pointed_out(lab):
    assert (
        "a.tsv:3: the same input also expects 'a'"
        in imported(lab, "a.tsv", "text\tlabel\nx\ta\nx\tb").stdout
    )


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("text,label\na,b\nc,\n", (), 'a.csv:3: "label" is empty'),
        ("text,team\na,b\n", (), 'no column "label"'),
        ("text,label\n", (), "has no rows"),
        ("text,label\na,b\nc,(\n", ("--kind", "regex"), "a.csv:3: "),
    ],
)
def test_a_failed_import_leaves_the_board_untouched(lab, content, flags, message):
    before = lab.read("board.jsonl")
    assert message in imported(lab, "a.csv", content, *flags, status=4).stderr
    assert lab.read("board.jsonl") == before


def test_an_input_with_many_answers_is_compared_with_its_first(lab):
    lab.write("a.csv", "text,label\nx,c\nx,b\nx,a\n")
    result = lab.cli_json("board", "import", "a.csv", "--input", "text", "--expected", "label")
    assert result["warnings"] == [
        f"a.csv:{line}: the same input also expects 'c', so one must fail." for line in (3, 4)
    ]


def entries(lab, rows, *flags):
    """Import rows of JSONL into an empty board, and return its entries and the warnings."""
    lab.board()
    lab.write("a.jsonl", "\n".join(map(json.dumps, rows)))
    warnings = lab.cli_json("board", "import", "a.jsonl", "--input=q", *flags)["warnings"]
    return lab.cli_json("board", "list"), " ".join(warnings)


@pytest.mark.parametrize(
    ("answer", "flags", "kind", "spec"),
    [
        (["owl", "an owl"], [], "answer", ["owl", "an owl"]),
        ("['owl' 'an owl']", ["--kind=answer"], "answer", ["owl", "an owl"]),
        (["owl"], ["--kind=equals"], "equals", "owl"),
        ({"id": 7, "ok": True}, [], "json", {"id": 7, "ok": True}),
        ('{"id": 7}', ["--kind=json"], "json", {"id": 7}),
        ("6 * 200\n#### 1,200", ["--kind=Number", "--extract=#### (.+)"], "number", 1200),
        ({"yes": 1, "no": 0}, ["--kind=answer"], "answer", "yes"),
        ({"role": "assistant", "content": "<think>hm</think>owl"}, [], "equals", "owl"),
        (
            [{"id": "1", "function": {"name": "refund", "arguments": '{"order": 7}'}}],
            ["--kind=tool_calls"],
            "tool_calls",
            {"calls": [{"name": "refund", "arguments": {"order": 7}}]},
        ),
    ],
)
def test_each_form_of_answer_becomes_an_expectation(lab, answer, flags, kind, spec):
    (made,), warnings = entries(lab, [{"q": "x", "a": answer}], "--expected=a", *flags)
    assert (made["expectation"], warnings) == ({"kind": kind, "spec": spec}, "")


def test_a_logged_conversation_is_replayed_up_to_its_last_reply(lab):
    log = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "7"},
        {"from": "gpt", "value": "Hello"},
        {"from": "human", "value": "Bye"},
        {"role": "assistant", "content": "Farewell"},
    ]
    (made, scripted), warnings = entries(lab, [{"q": log}, {"q": log[-2:]}])
    assert made["turns"] == [{"user": "Hi"}, {"assistant": "Hello"}, {"user": "Bye"}]
    assert (made["expectation"]["spec"], made["context"]) == ("Farewell", {"system": "Be kind."})
    assert scripted["input"] == "Bye"
    assert "system message is not sent" in warnings
    assert "tool calls and their results are left out" in warnings


def test_unlabelled_rows_get_a_rubric_with_tags_and_context(lab):
    rows = [{"q": "x", "topic": ["a", "b"], "doc": {"n": 1.5}}, {"q": "x"}]
    flags = ["--rubric=Is kind", "--tag-from=topic", "--context=doc", "--tag=doc"]
    (first, second), warnings = entries(lab, rows, *flags)
    assert first["expectation"]["spec"] == {"rubric": "Is kind", "threshold": 7}
    assert (first["tags"], first["context"]) == (["doc", "a", "b"], {"doc": {"n": 1.5}})
    assert "context" not in second
    assert "needs a model" in warnings
    assert "For that column, use --tag-from" in warnings


@pytest.mark.parametrize(
    ("answers", "flags", "warning"),
    [
        (["2 x 6\n#### 12", "a"], [], "a.jsonl:1: the answer looks like a worked solution"),
        (
            ["icontains: owl", "is-json"],
            [],
            "a.jsonl:1 and 1 more row: the answer looks like an assertion",
        ),
        (["['a', 'b']"], [], "To accept any item"),
        (["#N/A"], [], "looks like a missing value"),
        (["2,5", "1.200"], ["--kind=number"], "a.jsonl:2: other rows have a decimal comma"),
        (["word " * 20], [], "so long that a right reply is unlikely"),
        (["safe", "unsafe"], ["--kind=expected_text"], "'safe' is inside 'unsafe'"),
        (["safe", "unsafe", "python"], [], ""),
    ],
)
def test_a_board_that_cannot_work_gets_a_warning(lab, answers, flags, warning):
    rows = [{"q": str(number), "a": answer} for number, answer in enumerate(answers)]
    _, warnings = entries(lab, rows, "--expected=a", *flags)
    assert warning in warnings if warning else not warnings


def test_answers_that_one_reply_satisfies_do_not_conflict(lab):
    rows = [{"q": "x", "a": answer} for answer in (["a", "b"], ["B."], ["c"])]
    warning = "a.jsonl:3: the same input also expects 'a or b', so one must fail."
    assert entries(lab, rows, "--expected=a")[1] == warning


def test_a_sample_does_not_depend_on_the_order_and_a_dry_run_writes_nothing(lab):
    rows = [{"q": str(number), "a": "b"} for number in range(30)]
    drawn = [entries(lab, each, "--expected=a", "--sample=4")[0] for each in (rows, rows[::-1])]
    assert (len(drawn[0]), drawn[0]) == (4, drawn[1][::-1])
    before = lab.read("board.jsonl")
    flags = ["--input=q", "--expected=a", "--sample=6", "--dry-run", "--kind=answer"]
    shown = lab.cli("board", "import", "a.jsonl", *flags).stdout
    assert "Would add 2 entries to board.jsonl; 4 rows already there." in shown
    assert "expects: the answer 'b'" in shown
    assert "with another kind of expectation" in shown
    assert lab.read("board.jsonl") == before


@pytest.mark.parametrize("flags", [[], ["--input=inputs.q"], ["--input=x", "--expected=a"]])
def test_columns_that_are_not_given_or_not_found_are_listed(lab, flags):
    lab.write(
        "a.json", '{"name": "birds", "rows": [\n{"inputs": {"q": "Who hoots?"}, "a": ["owl"]}]}'
    )
    error = lab.cli("board", "import", "a.json", *flags, status=4).stderr
    assert re.search(r'line 2:\n.* inputs.q +Who hoots\?\n.* a +\["owl"]', error)


def test_the_assertions_of_promptfoo_are_translated_or_refused(lab):
    checks = [{"type": "icontains", "value": "owl"}, {"type": "not-contains", "value": "cat"}]
    (made,), _ = entries(lab, [{"q": "x", "assert": checks}], "--expected=assert")
    assert made["expectations"] == [
        {"kind": "regex", "spec": "(?i)owl"},
        {"kind": "expected_text", "spec": "cat", "not": True},
    ]
    rows = [{"q": "x", "__expected": text} for text in ("contains-any: a, b", "is-json", "python")]
    found, _ = entries(lab, rows, "--expected=__expected")
    assert [one["expectation"]["spec"] for one in found] == ["a|b", {}, "python"]
    lab.write("a.csv", "q,__expected\nx,similar(0.8): owl")
    flags = ["--input=q", "--expected=__expected"]
    assert "cannot translate" in lab.cli("board", "import", "a.csv", *flags, status=4).stderr


def test_choices_are_shown_with_letters_and_each_turn_may_have_a_reference(lab):
    row = {"q": "Capital?", "choices": ["Rome", "Paris"], "a": 1}
    assert 'not shown the column "choices"' in entries(lab, [row], "--expected=a")[1]
    (made,), warnings = entries(lab, [row], "--input=choices", "--expected=a")
    assert (made["input"], warnings) == ("Capital?\n\nA. Rome\nB. Paris", "")
    assert made["expectation"] == {"kind": "answer", "spec": "B"}
    (made,), _ = entries(lab, [{"q": ["2+2?", "Double it"], "a": ["4", "8"]}], "--expected=a")
    assert made["expectation"]["spec"] == "8"


def test_a_log_in_a_text_cell_gives_its_last_tool_calls(lab):
    call = {"function": {"name": "look", "arguments": "{}"}}
    log = [
        {"role": "user", "content": "Hi"},
        {"role": "ai", "content": "Wait.", "tool_calls": [call]},
    ]
    (made,), _ = entries(lab, [{"q": json.dumps(log)}], "--kind=tool_calls")
    assert (made["input"], made["expectation"]["spec"]["calls"][0]["name"]) == ("Hi", "look")
