"""`zicato board import`."""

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
