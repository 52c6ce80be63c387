"""Span markers on prompts as people write them, and how the source looks after a patch."""

import ast
import inspect
import textwrap
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from zicato.errors import ConfigError
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

LONG = " ".join(["Answer the question with care."] * 4)
HALF = "Answer the question with care. Answer the question with care. Answer the"
REST = "question with care. Answer the question with care."


def marked(source, attributes=""):
    """Return the source with a marker in place of each "@"."""
    return source.replace("@", f'# zicato:mutable id="p"{attributes}').encode()


def read(source, name="a.py"):
    return Surface().read(name, marked(source))


def patched(source, content, name="a.py", attributes=""):
    parent = Snapshot({name: marked(source, attributes)})
    child = apply_patches(parent, [Patch(mutation_id="p", new_content=content)], Surface())
    return child.files[name].decode()


PYTHON = {
    "quotes": ("@\nX = 'a'  # why", "a", "b", "@\nX = 'b'  # why"),
    "raw": ('@\nX = r"\\d"', "\\d", "\\w+", '@\nX = r"\\w+"'),
    "f-string": (
        "@\nX = f\"Hi {u['n']!r}, {{x}}\" ' {y}'",
        "Hi {u['n']!r}, {{x}} {{y}}",
        "Yo {{z}} {u['n']!r}",
        "@\nX = f\"Yo {{z}} {u['n']!r}\"",
    ),
    "second half": (
        'f(\n  f"{A} "\n  @\n  "You are kind.",\n  "tool",\n)',
        "You are kind.",
        "You are\nbrief.",
        'f(\n  f"{A} "\n  @\n  "You are\\n"\n  "brief.",\n  "tool",\n)',
    ),
    "wrapped": (
        '@\nX = (\n    "One.\\n"  # first\n    "Two.\\n"\n    "Three."\n)',
        "One.\nTwo.\nThree.",
        "One.\nNew.\nMore.\nThree.",
        '@\nX = (\n    "One.\\n"  # first\n    "New.\\n"\n    "More.\\n"\n    "Three."\n)',
    ),
    "grows": (
        'def f():\n    @\n    return "a".strip()',
        "a",
        LONG,
        f'def f():\n    @\n    return (\n        "{HALF} "\n        "{REST}"\n    ).strip()',
    ),
    "shrinks": ('@\nX = (\n  "a "\n  "b"\n)', "a b", "c", '@\nX = "c"'),
    "plus": (
        '@\nX = ("a\\n" +\n     "b" + y)',
        "a\nb",
        "c\nd\ne",
        '@\nX = ("c\\n" +\n     "d\\n" +\n     "e" + y)',
    ),
    "join": (
        '@\nX = "\\n".join([\n    "a",\n    f"{b}",\n])',
        "a\n{b}",
        "a\n\nc\n{b}",
        '@\nX = "\\n".join([\n    "a",\n    "",\n    "c",\n    f"{b}",\n])',
    ),
    "docstring": (
        'class A:\n  def f():\n    @\n    """Old."""',
        "Old.",
        "New.\n\nArgs:\n  x: y\n",
        'class A:\n  def f():\n    @\n    """New.\n\n    Args:\n      x: y\n    """',
    ),
    "dedent": (
        '@\nX = textwrap.dedent("""\\\n    a\n      b\n""")',
        "a\n  b",
        "c\n\nd",
        '@\nX = textwrap.dedent("""\\\n    c\n\n    d\n""")',
    ),
    "backslashes": (
        '@\nX = """\\\na \\\nb"""',
        "a b",
        LONG,
        f'@\nX = """\\\n{HALF} \\\n{REST}"""',
    ),
}
DATA = {
    "a.yaml number": (
        "m:\n  @\n  heat: &h 0.70  # why\n",
        "0.7",
        "1e-05",
        "m:\n  @\n  heat: &h 1.0e-05  # why\n",
    ),
    "a.yaml plain": ("@\n- a: b\n  c: d", "b", "no", '@\n- a: "no"\n  c: d'),
    "a.yaml lines": ("@\n- a: 'b'\n  c: d", "b", "x\n\ny", "@\n- a: |-\n    x\n\n    y\n  c: d"),
    "a.yaml comment": ("@\na: b  # why", "b", "x\ny", '@\na: "x\\ny"  # why'),
    "a.yml block": (
        "@\na: |  # why\n    b\n\n# c\nd: e",
        "b\n",
        "x\n y\n",
        "@\na: |  # why\n    x\n     y\n\n# c\nd: e",
    ),
    "a.yaml folded": ("@\na: >\n  b\n  c\n", "b c\n", "x\ny\n", "@\na: >\n  x\n\n  y\n"),
    "a.toml number": ("[m]\n@\n'a b'.c = 1_000 # why", "1000", "7", "[m]\n@\n'a b'.c = 7 # why"),
    "a.toml item": ("a = [\n  @\n  'b',\n]", "b", "it's", 'a = [\n  @\n  "it\'s",\n]'),
    "a.toml block": (
        '@\na = """\nb\n"""',
        "b\n",
        'Say "x"\\\ny\n',
        '@\na = """\nSay "x"\\\\\ny\n"""',
    ),
}


@pytest.mark.parametrize("case", [*PYTHON, *DATA])
def test_a_patch_looks_as_a_person_would_have_typed_it(case):
    source, old, new, result = (PYTHON | DATA)[case]
    name = case.split()[0] if case in DATA else "a.py"
    for line_end in ("\n", "\r\n"):
        saved = source.replace("\n", line_end)
        assert ([p.content for p in read(saved, name).points], read(saved, name).warnings) == (
            [old],
            [],
        )
        assert patched(saved, new, name) == marked(result.replace("\n", line_end)).decode()


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (
            'f(\n  @\n  prompt=PROMPT,\n  name="lookup",\n)',
            "has no literal, so it covers 'lookup' on line 4",
        ),
        ('@\nA = Agent("gpt", prompt="You are a kind helper.")', "covers 'gpt', and not the value"),
        ('@\nA = Agent(name="Customer support agent", instructions=P)', "not the value of instr"),
        ('@\ndef tool(q, k=5):\n  "Look it up."', "a default or a condition"),
        ("@ min=0 max=1\ncall(tokens=500, heat=0.7)", "500, which is outside its min and max"),
        ('@\nM = {"role": "system", "content": "You are a kind helper."}', "covers 'system'"),
        ('@\nX = os.getenv("PROMPT", "Be kind.")', "only names a file or a variable"),
        ('@\nX = (HERE / "prompt.md").read_text()', "only names a file"),
        ('@\nX = "\\n".join([intro, "b"])', "only the separator"),
        ('@\nX = "You are a helper for " + name + ". Always be very kind."', "and not the text"),
        ('X = """\n@\na"""', "a marker inside this string marks nothing"),
    ],
)
def test_a_marker_never_binds_silently_to_a_doubtful_string(source, warning):
    (found,) = read(source).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.yaml", "@\nm:\n  heat: 1", "a.yaml:1: no single text or number"),
        ("a.yaml", "@\na:\nb: 1", "no single text or number"),
        ("a.yaml", "@\na: yes", "only a text or a number"),
        ("a.yaml", "a: |\n  x\n  @\n  y\nb: 1", "a.yaml:3: this marker is inside a text"),
        ("a.yaml", "@\na: 'b", "not valid YAML"),
        ("a.toml", "@\n[m]\nheat = 1", "no single text or number"),
        ("a.toml", "@\na = true", "no single text or number"),
        ("a.toml", "a = '''\n@\nb = 1'''", "inside a text"),
        ("a.md", "@\nx", "Python, YAML and TOML only"),
    ],
)
def test_a_marker_without_one_value_is_refused(name, source, message):
    with pytest.raises(ConfigError, match=message):
        read(source, name)


def test_limits_hold_in_yaml_and_an_f_string_gains_no_code():
    with pytest.raises(Refused, match="must stay between 0 and 1"):
        patched("@\nheat: 0.7", "1.5", "a.yaml", " min=0 max=1")
    for content in ["{a}{__import__('os')}", '{a} {"b": 1}', "{a}}"]:
        with pytest.raises(Refused, match="nothing fills"):
            patched('@\nX = f"{a}"', content)


TEXTS = st.lists(
    st.sampled_from(
        [*"\"'\\{}\n\n\r\t\0é😀\u2028\x85\x7f   #:-|>", '"' * 3, "word", LONG, "no", "1"]
    )
).map("".join)
SOURCES = [
    *("X = 'a'", 'X = r"""a"""', 'X = ("a "  # c\n  "b")', 'X = "a" + "b"', 'X = "a" \\\n  "b"'),
    *('X = "\\n".join(["a", "b"])', 'X = " ".join([\n "a",  # c\n "b",\n])', 'X = "".join(("a",))'),
    *('X = dict(k="a")["k"]', 'X = str("a")', 'X = """\\\na \\\nb"""', 'X = (("a"))'),
]


@given(TEXTS, st.sampled_from(SOURCES), st.sampled_from(["", "if 1:\n  "]))
def test_any_text_is_the_value_of_the_new_python(text, source, block):
    names = {}
    exec(patched(f"{block}@\n{block[6:]}{source}\nY = 2", text + "!"), names)
    assert (names["X"], names["Y"]) == (text + "!", 2)


@given(
    TEXTS,
    TEXTS,
    st.sampled_from(["f'{v[\"k\"]:>2}'", '("a "\n rf\'{v["k"]:>2}\')', 'f"""{v["k"]:>2} \\\nb"""']),
)
def test_any_text_around_a_field_is_the_value_of_the_new_f_string(head, tail, source):
    names = {"v": {"k": 7}}
    before, after = (text.replace("{", "{{").replace("}", "}}") for text in (head, tail))
    exec(patched(f"@\nX = {source}", before + '{v["k"]:>2}' + after + "!"), names)
    assert names["X"] == f"{head} 7{tail}!"


@given(
    st.lists(st.sampled_from(["a", " ", "\n", '"', "\\", "é"])).map("".join),
    st.sampled_from(['"a"', '"""\n    a\n    """']),
)
def test_any_text_is_the_new_docstring(text, old):
    source = patched(f"def f():\n    @\n    {old}", f"b\nc{text}d")
    wanted = textwrap.dedent(f"b\nc{text}d")
    assert inspect.cleandoc(ast.get_docstring(ast.parse(source).body[0])).strip() == wanted
    assert all(line.startswith("    ") for line in source.split("\n")[1:] if line)


@given(TEXTS, st.sampled_from(["b", "'b'", '"b" # c', "|\n     b\n", ">-\n     b", "|+\n     b\n"]))
def test_any_text_is_the_value_of_the_new_yaml(text, old):
    source = patched(f"m:\n  @\n  a: {old}\n  z: 1\n", "x" * (text in ("b", "")) + text, "a.yaml")
    assert yaml.safe_load(source) == {"m": {"a": "x" * (text == "") + text, "z": 1}}


@given(
    TEXTS,
    st.sampled_from(["'b'", '"b" # c', '"""\nb"""', "'" * 3 + "b" + "'" * 3, '"""\\\n  b"""']),
)
def test_any_text_is_the_value_of_the_new_toml(text, old):
    assert tomllib.loads(patched(f"@\na = {old}\nz = 1", text, "a.toml")) == {"a": text, "z": 1}


@given(
    st.lists(
        st.sampled_from([*"\n\n@ \"'()[]{}:=,+-#|\\.", "\n@\n", "a", "f", "1", '"b"', ".join"])
    ).map("".join),
    st.sampled_from(["a.py", "a.yaml", "a.toml"]),
)
def test_any_file_gives_a_patch_or_a_clear_refusal(source, name):
    try:
        result = patched(source, "77\n", name)
    except (ConfigError, Refused) as error:
        result = f"77 {error}"
    assert "77" in result
