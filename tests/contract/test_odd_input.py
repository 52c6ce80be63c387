"""Input that is long, deeply nested or oddly written gives a result or a clear error, and soon."""

import json
import time

import pytest

from zicato._util.strict_json import parse_json
from zicato.contract.brief import forbidden_ids
from zicato.contract.expectations import Expectation

LONG = 100_000


@pytest.fixture
def soon():
    """For input that takes a moment in linear time, and far longer than this in quadratic time."""
    started = time.process_time()
    yield
    assert time.process_time() - started < 5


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


@pytest.mark.filterwarnings("error")
def test_a_regex_that_a_later_python_may_read_otherwise_is_taken_quietly():
    assert Expectation(kind="regex", spec="[[a]").spec == "[[a]"
