"""Source that is long, deeply nested or oddly written gives points or a clear error, and soon."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato.errors import ConfigError
from zicato.mutation.edits import patches_from_edits
from zicato.mutation.example_pools import load_pool
from zicato.mutation.patches import apply_patches, syntax_error
from zicato.mutation.point import Point, as_number
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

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


def test_a_number_of_very_many_digits_is_still_a_number():
    assert as_number("0" * 5000) == 0
