"""Reading rows from files of every format."""

import csv
import datetime
import gzip
import io
import json
import re

import openpyxl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from zicato._util.tables.reading import cell_text, list_columns, read_rows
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


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "a", "text": "b"}', 'two columns are named "text". Rename one.'),
        (r'{"text": "\ud800"}', r'"text" has a \u escape that is half of a character.'),
        (r'{"text\ud800": "a"}', 'no column "text". Did you mean "text?"?'),
        ('{"text": {"a": 1}}', '"text" must be text, not nested data.'),
        ('{"text": [1,', "the JSON is never closed"),
        pytest.param('{"text": ' + "[" * 99 + "]" * 99 + "}", "nested deeper", id="deep"),
    ],
)
def test_an_odd_row_is_named_with_its_line(tmp_path, row, message):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "fine"}}\n{row}')
    with pytest.raises(ConfigError, match=rf"^a\.jsonl:2: .*{re.escape(message)}"):
        texts(tmp_path / "a.jsonl", "text")


def texts(path, *columns, **options):
    rows = read_rows(path, path.name, columns, **options)
    return [(row.line, *(cell_text(row, column, path.name) for column in columns)) for row in rows]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "columns", "lines"),
    [
        (
            "a.json",
            '{"n": [1], "x": {"y": [\n{"q": "a", "r": 1},\n{"q": "b", "r": 2}]}}',
            "q r",
            "23",
        ),
        (
            "a.json",
            '{"d": [{"r": 1, "s": [{"q": "a"}]},\n{"r": 2, "s": [\n{"q": "b"}]}]}',
            "q r",
            "13",
        ),
        ("a.json", '{"one": {"q": "a", "r": 1},\n"two": {"q": "b", "r": 2}}', "q r", "12"),
        ("a.json", '{"q": ["a", "b"], "r": [1, 2]}', "q r", "11"),
        ("a.json", '{"q": {"0": "a", "1": "b"}, "r": {"0": 1, "1": 2}}', "q r", "11"),
        ("a.json", '{"x": [{"q": "a", "r": 1}, {"q": "b", "r": 2}]}', "x.q x.r", "11"),
        ("a.json", '[["a", 1],\n["b", 2]]', "0 1", "12"),
        ("a.json", '{"tags": ["x"], "data": [["a", 1],\n["b", 2]]}', "0 1", "12"),
        ("a.jsonl", '["a", 1]\n\n["b", 2]', "0 -1", "13"),
        (
            "a.jsonl",
            '{"i": {"Q": "a"}, "o.r": 1}\n{"i": {"q": "b"}, "o": {"r": 2}}',
            "i.q o.r",
            "12",
        ),
        ("a.csv", 'i,r\n"{""q"": ""a""}",1\n"{""q"": ""b""}",2', "i.q r", "23"),
        ("a.csv", "a;x, y, z;1\nb;x;2", "0 2", "12"),
        ("a.csv", "0,1\na,1\nb,2", "0 1", "23"),
        ("a.yml", "base: &b {r: 1}\ntests:\n- q: a\n  <<: *b\n- {<<: *b, q: b, r: 2}", "q r", "35"),
        ("a.yaml", "q: a\nr: 1\n---\nq: |\n  b\nr: '2'", "q r", "14"),
        ("a.JSONL.gz", gzip.compress(b'{"q": "a", "r": 1}\n{"q": "b", "r": 2}'), "q r", "12"),
        (
            "a.xlsx",
            lambda: workbook(
                notes=[["x"]],
                data=[[], [None, "Title"], [None, "Q", "R"], [None, "a", 1], [], [None, "b", 2.0]],
            ),
            "q r",
            "46",
        ),
    ],
    ids=range(17),
)
def test_rows_are_found_in_every_shape_with_their_lines(tmp_path, name, content, columns, lines):
    data = content() if callable(content) else content
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    first, second = map(int, lines)
    assert texts(tmp_path / name, *columns.split()) == [(first, "a", "1"), (second, "b", "2")]


def test_yaml_and_excel_cells_stay_what_was_typed(tmp_path):
    (tmp_path / "a.yaml").write_text("- a: no\n- a: 012\n- a: 1.10\n- a: 2024-01-02\n- a: 1:30")
    assert [a for _, a in texts(tmp_path / "a.yaml", "a")] == [
        "no",
        "012",
        "1.10",
        "2024-01-02",
        "1:30",
    ]
    cells = ["a", "012", 0.1 + 0.2, 12345678901234, True, datetime.date(2024, 1, 2)]
    (tmp_path / "a.xlsx").write_bytes(workbook(one=[[cell] for cell in cells]))
    typed = ["012", "0.3", "12345678901234", "TRUE", "2024-01-02"]
    assert [a for _, a in texts(tmp_path / "a.xlsx", "a")] == typed


def test_of_several_lists_or_sheets_one_must_be_named(tmp_path):
    (tmp_path / "a.json").write_text('{"train": [{"q": "a"}], "test": [{"q": "b"}]}')
    (tmp_path / "a.xlsx").write_bytes(workbook(train=[["q"], ["a"]], test=[["q"], ["b"]]))
    for path in (tmp_path / "a.json", tmp_path / "a.xlsx"):
        with pytest.raises(ConfigError, match=r"train, test\. Name one with --rows"):
            texts(path, "q")
        with pytest.raises(ConfigError, match='Did you mean "test"'):
            texts(path, "q", at="tset")
        assert [q for _, q in texts(path, "q", at="Test")] == ["b"]
    assert [q for _, q in texts(tmp_path / "a.json", "q", at="*")] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", lambda: b"PAR1\xff", "does not read .parquet files. Convert it with pandas"),
        ("a.tar.gz", lambda: b"", "Unpack it first"),
        ("a.txt", lambda: b'{"q": "a"}', "looks like JSON"),
        ("a.xlsx", lambda: b"q\na", "not a readable Excel workbook"),
        (
            "a.xlsx",
            lambda: workbook(a=[["q"], *[[]] * 400, {"XFD": 1}]),
            "limit of 5,000,000 cells",
        ),
        ("a.csv.gz", lambda: gzip.compress(b"q\na")[:-6], "cannot be unpacked"),
        ("a.csv.gz", lambda: gzip.compress(bytes(2**20)) * 999, "more than the limit of 64 MB"),
        ("a.yaml", lambda: b"- q: a\n- q: b: c", "a.yaml:2: not valid YAML"),
        ("a.yaml", lambda: b"- q: &a [*a]", "has no anchor"),
        (
            "a.yaml",
            lambda: (
                b"- &0 x\n" + b"".join(b"- &%d [*%d, *%d]\n" % (n + 1, n, n) for n in range(50))
            ),
            "aliases unpack to more than the limit",
        ),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_says_what_to_do(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(ConfigError, match=re.escape(message)):
        texts(tmp_path / name, "q")


CELLS = st.text(
    st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(' ,;"\n'), min_size=1
)
ROWS = st.lists(
    st.fixed_dictionaries({"q": CELLS.map("x{}x".format), "r": CELLS.map("y{}y".format)}),
    min_size=1,
    max_size=4,
)


@given(ROWS)
def test_the_same_rows_are_read_from_every_text_format(tmp_path_factory, rows):
    table = io.StringIO()
    csv.writer(table).writerows([("q", "r"), *((row["q"], row["r"]) for row in rows)])
    files = {
        "a.csv": table.getvalue(),
        "a.json": json.dumps({"rows": rows}, indent=1),
        "a.jsonl": "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
        "a.yaml": yaml.safe_dump(rows, allow_unicode=True),
    }
    for name, text in files.items():
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(text.encode("utf-8-sig"))
        assert [row.cells for row in read_rows(path, name, ["q", "r"])] == rows


@given(
    st.lists(st.sampled_from([*'[]{},:"\n -&*?|q0', '"q"', '"r"', "q: ", "<<: ", "null", "---\n"])),
    st.sampled_from(["a.csv", "a.json", "a.jsonl", "a.yaml"]),
    st.sampled_from([["q"], ["q", "r"], ["0"], ["q.0", "-1"], ["."], []]),
)
def test_any_file_gives_rows_or_a_clear_error(tmp_path_factory, pieces, name, columns):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("".join(pieces))
    try:
        result = texts(path, *columns) if columns else list_columns(path, name)
    except ConfigError as error:
        result = [error]
    assert all(str(item).startswith(name) for item in result if isinstance(item, ConfigError))
