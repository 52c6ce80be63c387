"""Reading rows from CSV, TSV and JSON files."""

import re

import pytest

from zicato._util.tables import read_rows
from zicato.errors import ConfigError

CLEAN = [{"text": 'a, "b"\nc', "label": "02134"}, {"text": "NA", "label": "1e5"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"a, ""b""\nc",02134\nNA,1e5\n'),
        ("a.csv", '\ufeff Label ;TEXT;\r\n\r\n02134;"a, ""b""\r\nc";\r\n;;\r\n1e5;NA;'),
        ("a.tsv", 'Tickets, May\n\ntext\tlabel\n"a, ""b""\nc"\t02134\nNA\t1e5\n'),
        ("a.jsonl", '{"text": "a, \\"b\\"\\nc", "label": "02134"}\n\n{"Text": "NA", "label": 1e5}'),
        (
            "a.json",
            '[\n{"text": "a, \\"b\\"\\nc", "label": "02134"},\n{"text": "NA", "label": 1e5}]',
        ),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [row.cells for row in read_rows(tmp_path / name, name, ["text", "label"])] == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,lable\na,b", 'a.csv:1: no column "label". Did you mean "lable"'),
        (b"text,label\na,b\nwell, yes,b", "a.csv:3: 3 cells"),
        (b'text,label\n"a,b\nc,d', "a.csv:2: .*quote"),
        (b'text\tlabel\n"a\tx\nsize 5"\tz', "a.csv:2: a quote runs over"),
        (b"text,label\ncaf\xe9,b", "a.csv:2: not UTF-8"),
        (b"text,label,Label\na,b,c", "two columns"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        read_rows(tmp_path / "a.csv", "a.csv", ["text", "label"])


LONG = 100_000


# Tables


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "a", "text": "b"}', 'two columns are named "text". Rename one.'),
        (r'{"text": "\ud800"}', r'"text": a \u escape is half of a character.'),
        (r'{"text\ud800": "a"}', 'no column "text". Did you mean "text?"?'),
        ('{"text": {}}', '"text" must be text, not nested JSON.'),
        pytest.param(f'{{"{"x" * LONG}": 1}}', f"Choose from: {'x' * 77}....", id="long heading"),
    ],
)
def test_an_odd_row_is_named_with_its_line(tmp_path, row, message):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "fine"}}\n{row}')
    with pytest.raises(ConfigError, match=rf"^a\.jsonl:2: .*{re.escape(message)}"):
        read_rows(tmp_path / "a.jsonl", "a.jsonl", ["text"])
