"""Input that is long, deeply nested or oddly written gives a result or a clear error, and soon."""

import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato._util.tables import read_rows
from zicato._util.text import parse_json
from zicato.builder import copilot
from zicato.builder.session import Session
from zicato.contract.brief import forbidden_ids
from zicato.contract.expectations import Expectation
from zicato.contract.settings import load_project
from zicato.errors import ConfigError
from zicato.mutation.edits import patches_from_edits
from zicato.mutation.patches import apply_patches, syntax_error
from zicato.mutation.point import Point, as_number
from zicato.mutation.pools import load_pool
from zicato.mutation.proposal import Patch, Refused, parse_proposal
from zicato.mutation.surface import Surface
from zicato.proposing.prompting.replies import find_object
from zicato.source.snapshot import Snapshot
from zicato.tournament.structures import STRUCTURES

SPAN = '# zicato:mutable id="p"'
REGION = '# zicato:mutable:code id="p"'
END = "# zicato:mutable:end"
LONG = 100_000


@pytest.fixture
def soon():
    """For input that takes a moment in linear time, and far longer than this in quadratic time."""
    started = time.process_time()
    yield
    assert time.process_time() - started < 5


def tree(source):
    return Snapshot({"a.py": source.encode()})


# Markers


def test_many_points_are_read_and_patched(soon):
    source = "".join(f'# zicato:mutable id="p{i}"\nX = {i}\n' for i in range(1000))
    patches = [Patch(mutation_id=f"p{i}", new_content=f"-{i}") for i in range(1, 1000)]
    child = apply_patches(tree(source), patches, Surface())
    assert child == tree(source.replace("= ", "= -").replace("-0", "0"))


def test_an_overlap_is_found_among_other_patches():
    source = f'{REGION}\n# zicato:mutable id="in"\nX = 1\n{END}\n# zicato:mutable id="out"\nY = 1'
    patches = [Patch(mutation_id=name, new_content="2") for name in ("in", "out", "p")]
    with pytest.raises(Refused, match='"p" and "in" overlap'):
        apply_patches(tree(source), patches, Surface())


@pytest.mark.parametrize("step", ["-", "lambda: ", "1 + "])
def test_python_that_is_nested_too_deeply(step):
    source = f"{SPAN}\nX = {step * 30_000}1"
    with pytest.raises(ConfigError, match=r"a\.py:1: not valid Python: nested too deeply"):
        Surface().points(tree(source))
    assert syntax_error("a.py", source.encode()) == "nested too deeply"


def test_a_sign_is_no_part_of_a_string():
    assert Surface().points(tree(f"{SPAN}\nX = -'a'"))["p"].content == "a"


@pytest.mark.parametrize("encoding", ["latin-1", "ascii", "utf-4"])
def test_python_would_not_read_a_patch_back_in_another_encoding(encoding):
    with pytest.raises(ConfigError, match=r"a\.py:1: .*encoding"):
        Surface().points(tree(f"# coding: {encoding}\n{SPAN}\nX = 'a'"))
    patch = Patch(mutation_id="p", new_content=f"# coding: {encoding}\nX = 'é'")
    with pytest.raises(Refused, match=r"encoding|codec"):
        apply_patches(tree(f"{REGION}\n{END}"), [patch], Surface())


def test_utf8_may_be_declared_and_a_file_without_points_may_declare_anything():
    assert list(Surface().points(tree(f"# -*- coding: UTF8 -*-\n{SPAN}\nX = 1"))) == ["p"]
    assert Surface().points(tree("# coding: latin-1\n# zicato:grading")) == {}


@pytest.mark.filterwarnings("error")
def test_a_bad_escape_in_a_template_is_no_syntax_error():
    assert syntax_error("a.j2", rb"{{ '\d' }}") == ""


def test_an_edit_beside_many_brackets(soon):
    before, after = (tree(f"# {'(' * LONG}\n{SPAN}\nX = {value}") for value in ("1", "((2))"))
    assert patches_from_edits(before, after, Surface()) == [
        {"mutation_id": "p", "new_content": "2"}
    ]


def test_the_first_of_many_stray_edits_is_named(soon):
    before, after = (tree("".join(f"a{i}\n{word}{i}\n" for i in range(10_000))) for word in "bc")
    with pytest.raises(Refused, match="outside the mutation points, at '-b0'"):
        patches_from_edits(before, after, Surface())


def pool(root, template, name="pool.csv"):
    (root / "pool.csv").write_text("a,b,c\n1,2,3\n")
    return load_pool(root, Point("p", "span", "", {"examples": name, "format": template}, "a", 1))


def test_a_long_line_that_is_no_example(tmp_path, soon):
    assert pool(tmp_path, "{a} {b} => {c}").parse("word " * LONG) is None


@pytest.mark.parametrize(
    ("template", "greedy"),
    [
        ("{a}", "(.+)"),
        ("{a}{b}:{c}", "(.+)(.+):(.+)"),
        (":{a}:{{{b}::{c}{{", ":(.+):{(.+)::(.+){"),
    ],
)
def test_early_cells_of_an_example_take_all_they_can(tmp_path, template, greedy):
    parse = pool(tmp_path, template).parse

    @given(st.text(":{x", max_size=12))
    def check(middle):
        found, example = re.fullmatch(greedy, f":{middle}{{"), parse(f":{middle}{{")
        assert (example and example.cells) == (found and found.groups())

    check()


def test_a_pool_whose_name_is_too_long(tmp_path):
    with pytest.raises(ConfigError, match="does not exist"):
        pool(tmp_path, "{a}", "x" * 5000)


# The brief


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(f"### a{' ' * LONG}b", id="spaces"),
        pytest.param(f"{'#' * LONG}b", id="hashes"),
        pytest.param("- " + "\u201c" * LONG, id="double quotes"),
        pytest.param("- " + "\u2018" * LONG, id="single quotes"),
        "\n```x``` is inline code",
        "~~~\n```\n- `code`\n~~~",
        "````\n```\n- `code`\n````",
        "- ```\n  `code`\n  ```",
        "- ~~~struck out~~~",
        "#12 is why",
        '- " "',
    ],
)
def test_the_forbidden_list_goes_on_after_odd_lines(lines, soon):
    brief = f"# Forbidden ##\n- `a`\n{lines}\n- `b`"
    assert forbidden_ids(brief) == {"a": 2, "b": brief.count("\n") + 1}


# Replies


def test_the_last_object_counts_however_many_come_before():
    assert find_object('{"choice": 1} ' * 500 + '{"choice": 2}', ["choice"]) == {"choice": 2}


def test_a_reply_that_is_nested_too_deeply():
    with pytest.raises(Refused, match="nested deeper than the limit"):
        find_object('{"tool": ' + "[" * 100 + "]" * 100 + "}", ["tool"])


def hypothesis(**more):
    fields = {"core_idea": "a", "modulating": [], "why": "", "expected_pass_rate_delta": ""} | more
    patches = [{"mutation_id": "p", "new_content": ""}]
    return parse_proposal({"hypothesis": fields, "patches": patches}).hypothesis


def test_a_delta_too_large_for_a_float():
    assert hypothesis(expected_pass_rate_delta=10**400).expected_pass_rate_delta == f"+{10**400}"


def test_a_proposal_that_is_nested_too_deeply():
    nested = []
    for _ in range(LONG):
        nested = [nested]
    with pytest.raises(Refused, match="not a valid proposal"):
        hypothesis(why=nested)


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ('{"a": {"on": 1},\n"b": {"on": 1,\n"on": 2}}', 'the key "on" is given twice', 3),
        ('{"é": "\\"[",\n"\\u00e9": 2}', 'the key "é" is given twice', 2),
        ('["NaN",\nNaN]', "NaN is not a finite number", 2),
        ("[\n" * 70 + "]" * 70, "nested deeper than the limit of 64", 65),
        pytest.param("[\n" * LONG, "nested deeper than the limit of 64", 65, id="unclosed"),
    ],
)
def test_a_flaw_in_json_is_named_with_its_line(text, cause, line):
    with pytest.raises(json.JSONDecodeError) as caught:
        parse_json(text)
    assert (caught.value.msg, caught.value.lineno) == (cause, line)


def test_the_copilot_goes_on_after_half_a_character(lab, monkeypatch):
    def model(system, user, name):
        said = user.encode().decode()  # as a client that sends it would
        return said.partition("Refused")[2] or r'{"tool": "undo\ud800"}'

    lab.configure(auxiliary_call_llm="models:chat")
    monkeypatch.setattr(copilot, "load_backend", lambda spec: model)
    monkeypatch.setattr(copilot, "make_importable", lambda project: None)
    chat = copilot.Copilot(Session(load_project(lab.root), STRUCTURES))
    chat.ask("Undo that.")
    assert 'there is no operation "undo?"' in chat.exchanges[0].answer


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


def test_an_input_with_many_answers_is_compared_with_its_first(lab):
    lab.write("a.csv", "text,label\nx,c\nx,b\nx,a\n")
    result = lab.cli_json("board", "import", "a.csv", "--input", "text", "--expected", "label")
    assert result["warnings"] == [
        f"a.csv:{line}: the same input also expects 'c', so one must fail." for line in (3, 4)
    ]


def test_a_number_of_very_many_digits_is_still_a_number():
    assert as_number("0" * 5000) == 0


@pytest.mark.filterwarnings("error")
def test_a_regex_that_a_later_python_may_read_otherwise_is_taken_quietly():
    assert Expectation(kind="regex", spec="[[a]").spec == "[[a]"
