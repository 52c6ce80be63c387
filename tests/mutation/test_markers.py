"""Markers, and patches to them."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato.contract.brief import forbidden_ids
from zicato.errors import ConfigError
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

SPAN = '# zicato:mutable id="p"'
REGION = '# zicato:mutable:code id="p"'
END = "# zicato:mutable:end"


def points(source, name="a.py", **surface):
    return Surface(**surface).points(Snapshot({name: source.encode()}))


def patched(source, *patches, name="a.py", **surface):
    made = [Patch(**{"mutation_id": "p", **patch}) for patch in patches]
    child = apply_patches(Snapshot({name: source.encode()}), made, Surface(**surface))
    return child.files[name].decode()


@pytest.mark.parametrize(
    ("source", "content"),
    [
        (f'{SPAN}\nX = "a\\n"', "a\n"),
        (f"{SPAN}\n\n# why\nX = -0.5", "-0.5"),
        (f'{SPAN}\nX = (\n  "a"\n  "b"\n)', "ab"),
        (f'D = {{\n  {SPAN}\n  "heat": 0.7,\n}}', "0.7"),
        (f'{SPAN}\nD["k"]: "int" = 3', "3"),
        (f'f(\n  1,\n  {SPAN}\n  é="ü",\n)', "ü"),
        (f'\ufeff{SPAN}\r\nX = """a\r\nb"""\r\n', "a\nb"),
        ("#Zicato: Mutable  ID = 'p'\nX = 1", "1"),
        (f"def f():\n  {REGION}\n  return 1\n  {END}\n", "  return 1\n"),
    ],
)
def test_what_a_marker_covers(source, content):
    assert points(source)["p"].content == content


@pytest.mark.parametrize(
    ("name", "opener", "closer"),
    [("a.md", "<!--", " -->"), ("a.yaml", "#", ""), ("a.j2", "{#-", " -#}"), ("a.toml", "#", "")],
)
def test_regions_in_other_formats(name, opener, closer):
    source = (
        f'{opener} zicato:mutable:code id="p"{closer}\na = 1\n{opener} zicato:mutable:end{closer}\n'
    )
    assert patched(source, {"new_content": "b = 2"}, name=name) == source.replace("a = 1", "b = 2")


def test_a_marker_in_a_string_or_prose_is_none():
    assert not points(f"X = '''\n{SPAN}\n'''")
    assert not points("# zicato: a heading\nWrite `# zicato:mutable` above it.", "a.md")


def test_mutable_files_need_no_marker():
    found = points("Be kind.\r\n", "prompts/x/a.md", mutable_files=["prompts/**/*.md"])
    assert found["prompts/x/a.md"].content == "Be kind.\n"
    assert not points("Be kind.", "prompts/x/a.md", mutable_files=["prompts/*.md"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f'\n{SPAN}\nX = b"y"', "a.py:2: only a string or a real number"),
        (f"{SPAN}\nX = True\nY = 3", "a.py:1: no string or number literal"),
        (f"X = 1  {SPAN}", "a.py:1: a marker must be alone"),
        (f"{REGION}\nX = 1", "a.py:1: this region is never closed"),
        (f"{REGION}\n{REGION}\n{END}", "a.py:2: the region of line 1 is still open"),
        (f"\n\n{END}", "a.py:3: no zicato:mutable:code region"),
        (f"{SPAN}\nX = 1\n{SPAN}\nY = 1", 'a.py:3: point "p": a.py:1 has the same id'),
        (f'{SPAN}\n# zicato:mutable id="q"\nX = 1', "a.py:2: .* covers the same text"),
        ("# zicato:mutable\nX = 1", "a.py:1: this marker needs an id"),
        ('# zicato:mutible id="p"\nX = 1', 'Did you mean "mutable"'),
        ("# zicato:mutable id=\u201cp\u201d\nX = 1", "plain quotes"),
        (f"{SPAN} mni=1\nX = 1", 'Did you mean "min"'),
        (f"{SPAN} min=2 max=1\nX = 1", "min is above max"),
        (f'{SPAN} min="0,5"\nX = 1', "is not a number"),
        (f'{SPAN} examples="a.csv"\nX = ""', "examples and format go together"),
        (f'{SPAN} required_placeholders="{{q}}"\nX = ""', "placeholder {q} is not in the text"),
        (f"# zicato:grading\n{SPAN}\nX = 1", "marked zicato:grading"),
        (f"{SPAN}\nX = (", "a.py:2: not valid Python"),
    ],
)
def test_a_bad_marker_is_named_with_its_line(source, message):
    with pytest.raises(ConfigError, match=message):
        points(source)


@given(
    st.lists(
        st.sampled_from(
            [
                SPAN,
                REGION,
                END,
                "# zicato:",
                "X = 1",
                '"',
                " min=",
                "\n",
                "\r",
                "\x0c",
                "\0",
                "é",
                "<!--",
                "-->",
            ]
        )
    ),
    st.sampled_from(["a.py", "a.md"]),
)
def test_any_file_gives_points_or_a_clear_error(pieces, name):
    try:
        found = points("".join(pieces), name)
    except ConfigError as error:
        found = error.problems
        assert all(problem.startswith(f"{name}:") for problem in found)


TRICKY = st.lists(st.sampled_from([*"\"'\\{}\n\r\t\0é😀\u2028 a#", '"""', SPAN])).map("".join)


@given(TRICKY | st.text(), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_any_text_survives_in_a_literal_and_nothing_else_moves(text, line_end, bom):
    head, tail = f"{bom}{SPAN}{line_end}é = (ü, ", f", 'ß'){line_end}Y = 2{line_end}"
    result = patched(f"{head}r'old'{tail}", {"new_content": text + "!"})
    assert result.startswith(head)
    assert result.endswith(tail)
    assert ast.parse(result.removeprefix(bom)).body[0].value.elts[1].value == text + "!"
    assert "\n" not in result.replace(line_end, "")


@given(st.floats(allow_nan=False, allow_infinity=False).filter(lambda number: number != 7))
def test_any_number_survives(number):
    result = patched(f"{SPAN}\nX = 7", {"op": "set_numeric", "new_numeric": number})
    assert ast.literal_eval(ast.parse(result).body[0].value) == number


def test_an_integer_stays_one_and_a_region_keeps_its_indent():
    assert patched(f"{SPAN}\nX = 7", {"op": "set_numeric", "new_numeric": 3.0}).endswith("X = 3")
    source = f'heat:\n  {REGION} enum="low,high"\n  low\n  {END}\n'
    result = patched(source, {"op": "set_enum", "new_enum": "high"}, name="a.yaml")
    assert result == source.replace("  low\n", "  high\n")


@pytest.mark.parametrize(
    ("source", "patch", "message"),
    [
        (f"{SPAN}\nX = 1", {"mutation_id": "pp", "new_content": "2"}, 'Did you mean "p"'),
        (f"{SPAN}\nX = 1", {"new_content": "import os"}, "holds a number"),
        (f"{SPAN}\nX = 1", {"new_content": "nan"}, "holds a number"),
        (f"{SPAN}\nX = 1", {"new_content": "1.0"}, "change nothing"),
        (f"{SPAN} max=3\nX = 1", {"op": "set_numeric", "new_numeric": 4}, "stay between"),
        (f'{SPAN} enum="a,b"\nX = "a"', {"new_content": "c"}, "one of: a, b"),
        (
            f'{SPAN} required_placeholders="{{q}}"\nX = "{{q}}"',
            {"new_content": "{{q}}"},
            "placeholder",
        ),
        (
            f'{SPAN} required_placeholders="{{q}}"\nX = "{{q}}"',
            {"new_content": "{q}{r}"},
            "nothing fills",
        ),
        (f"{REGION}\nX = 1\n{END}", {"new_content": "X = ("}, "no longer parse"),
        (f"{REGION}\nX = 1\n{END}", {"new_content": "return 1"}, "no longer parse"),
        (f"{REGION}\nX = 1\n{END}", {"new_content": f"{END}\nY = 1"}, "no zicato:mutable:code"),
        (f"{REGION}\nX = 1\n{END}", {"new_content": '# zicato:mutable id="q"\nX = 1'}, "markers"),
        ('# zicato:mutable:file id="p"\nX = 1', {"new_content": "X = 2"}, "markers"),
    ],
)
def test_a_bad_patch_is_refused_with_its_reason(source, patch, message):
    with pytest.raises(Refused, match=message):
        patched(source, patch)


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "a: ["), ("a.toml", "a ="), ("a.j2", "{% if %}"), ("a.json", "{")]
)
def test_other_formats_must_still_parse(name, text):
    with pytest.raises(Refused, match="no longer parse"):
        patched(
            "{}" if name == "a.json" else "",
            {"mutation_id": name, "new_content": text},
            name=name,
            mutable_files=[name],
        )


def test_a_forbidden_point_cannot_be_reached_even_through_its_file():
    source = f'# zicato:mutable:file id="all"\n{SPAN}\nX = 1\n'
    for patch in (
        {"new_content": "2"},
        {"mutation_id": "all", "new_content": source.replace("1", "2")},
    ):
        with pytest.raises(Refused, match="forbidden by the brief"):
            patched(source, patch, forbidden=["p"])


@pytest.mark.parametrize(
    "heading", ["## Forbidden", "# forbidden edits:", "**Forbidden**", "Forbidden\n---"]
)
def test_the_forbidden_list(heading):
    bullets = "- `a`, and \"b\" isn't\n  'c'\n\n1. \u201cd\u201d"
    brief = f"- `free`\n{heading}\nNot `prose`.\n{bullets}\n# Next\n- `free`"
    assert list(forbidden_ids(brief)) == ["a", "b", "c", "d"]
