"""What `validate` and `health` say about a board before any run."""

import pytest
from lab import entry

TICKETS = ["My card never came", "Why was I charged twice?", "Close my account", "Change my PIN"]


def findings(lab, *entries):
    lab.board(*entries)
    found = lab.cli_json("health")["findings"]
    return {finding["code"]: finding["summary"] for finding in found}


def labelled(labels, kind="answer"):
    return [entry(f"e{n}", TICKETS[n], label, kind) for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("entries", "summary"),
    [
        (labelled(["no", "No.", "no", "yes"]), "always replies 'no' passes 75%"),
        (labelled(["safe", "unsafe"] * 2, "expected_text"), "always replies 'unsafe' passes 100%"),
        (labelled([{"never": ["delete"]}] * 4, "tool_calls"), "does nothing passes 100%"),
        (labelled([r"\w+"] * 4, "regex"), "passes 100%"),
        (labelled(["safe", "unsafe"] * 2), None),
        (labelled(["checks:fine"] * 4, "predicate"), None),
    ],
)
def test_a_constant_reply_that_passes_most_entries_is_named(lab, entries, summary):
    found = findings(lab, *entries)
    assert summary in found["constant_reply_passes"] if summary else not found


def test_near_duplicates_count_only_with_the_same_answer(lab):
    held = [
        entry("typo", "why was i chargd twice", "b", "answer", tags=["holdout"]),
        entry("other", "Change my PINs", "x", "answer", tags=["holdout"]),
        entry("same", "close my  account", "y", "answer", tags=["holdout"]),
    ]
    found = findings(lab, *labelled("abcd"), *held)
    assert found == {
        "holdout_near_duplicates": "2 of 3 holdout entries nearly repeat a train entry "
        "(typo and e1, same and e2)."
    }


def test_a_shared_template_makes_no_duplicates(lab):
    words = ["ash", "birch", "cedar", "elm", "fir", "ginkgo", "hazel", "ivy", "kapok", "larch"]
    template = "Say whether the following word is the name of a tree, and nothing else: "
    assert not findings(lab, *(entry(w, template + w, str(n % 2)) for n, w in enumerate(words)))


@pytest.mark.slow
def test_validate_gives_the_same_warnings_and_those_about_a_schema(lab):
    schema = entry("s", "x", {"format": "date"}, "json_schema")
    twin = entry("t", TICKETS[0], "safe", "expected_text", tags=["holdout"])
    lab.board(*labelled(["safe", "unsafe"] * 2, "expected_text"), schema, twin)
    warnings = "\n".join(lab.cli_json("validate")["warnings"])
    for text in (
        "always replies",
        'the kind "answer"',
        "(t and e0)",
        'jsonl:5: entry "s": "format"',
    ):
        assert text in warnings


@pytest.mark.parametrize("text", ['[\n{"id": "a"},\n{"id": "b"}\n]\n', '{\n "id": "a"\n}'])
def test_a_board_that_was_saved_as_ordinary_json_gets_one_error(lab, text):
    lab.write("board.jsonl", text)
    (error,) = lab.cli("board", "list", status=4).stderr.splitlines()
    assert "a board has one JSON object on each line" in error
