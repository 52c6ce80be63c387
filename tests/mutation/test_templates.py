"""Patches keep the variables of a template, and points can be declared outside a prompt."""

import pytest
from lab import entry

from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

FILE = '<!-- zicato:mutable:file id="p" required_placeholders="{guest}" -->\n'
LIFTED = 'required_placeholders=""'


def problem(old, new, attributes=""):
    """Return why a change of a string is refused, or the empty string."""
    files = {"a.py": f'# zicato:mutable id="p" {attributes}\nX = {old!r}'.encode()}
    if old.startswith(FILE):
        files = {"a.md": old.encode()}
    try:
        apply_patches(Snapshot(files), [Patch(mutation_id="p", new_content=new)], Surface())
    except Refused as refusal:
        return str(refusal)
    return ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Hi {name}", "Hi", "must keep the placeholder {name}"),
        ("Hi {name}", "Hi {{name}}", "must keep the placeholder {name}"),
        ("Hi {{ user.name | title }}", "Hi", "must keep the placeholder {{ user.name }}"),
        ("{0} and {1}", "{0}", "must keep the placeholder {1}"),
        ('{{ docs["a"] }}', "Hi", "must keep the placeholder {{ docs }}"),
        (FILE + "Hi {guest}", FILE + "Hi", "must keep the placeholder {guest}"),
        ("Hi {name}", "Hi {name} of {town}", "nothing fills {town}"),
        ("Hi {{name}}", "Hi {{name}} of {{town}}", "nothing fills {{ town }}"),
        ("Hi {name}", 'Hi {name}. Say {"ok": 1}', "Write a brace that is text twice"),
        ("Hi {name}", r"Hi {name}. Use \boxed{}", "Write a brace that is text twice"),
    ],
)
def test_a_patch_that_would_break_a_template_is_refused(old, new, message):
    assert message in problem(old, new)


@pytest.mark.parametrize(
    ("old", "new", "attributes"),
    [
        ("Hi {name}", "Hi", LIFTED),
        ("{a} {b}", "{a}", 'required_placeholders="a"'),
        ("{n:.2f} {n}", 'Say {{"ok": {n}}}', ""),
        ("Hi {{name}}", 'Hi {{ name }}. Say {"ok": 1}', ""),
        ("{{ xs }}", "{{ xs }}{% for x in xs %}{{ x }}{% endfor %}", ""),
        ('Say {"a": 1} to {name}', 'Say {"b": 2} to {name}', ""),
        (r"Use \boxed{} or \frac{a}{b} or \d{3}", "Use digits", ""),
        ("Be kind.", "Reply as {label}.", LIFTED),
        ("Return {} if none.", 'Return {"a": 1}.', ""),
        ("{q} as {{answer}}", "{q}", ""),
        ("{% for d in ds %}{{ d.a }}{% endfor %}", "{% for e in ds %}{{ e.a }}{% endfor %}", ""),
    ],
)
def test_other_braces_are_free(old, new, attributes):
    assert problem(old, new, attributes) == ""


PROMPT = "# Role\r\nHelp {guest}.\r\n## Tone\r\nBe cold.\r\n## Rules\r\nNo refunds.\r\n"
TONE = {"file": "agent/prompt.md", "after": "## Tone", "before": "## Rules"}


@pytest.fixture
def declared(lab):
    lab.write("agent/prompt.md", PROMPT.encode())
    lab.agent("def answer(message): return open('agent/prompt.md').read().split('\\n')[3]")
    lab.board(entry("q1", expected="Be warm."))
    lab.configure(points={"inn": {"tone": TONE}})


def test_a_declared_point_evolves_and_leaves_no_marker_in_the_prompt(lab, declared):
    lab.propose({"inn.tone": "Be warm.\n## Rules"}, {"inn.tone": "Be warm."})
    assert lab.jobs.evolve(rounds=2).decisions == ["promoted"]
    lab.cli("apply")
    assert (lab.root / "agent/prompt.md").read_bytes() == PROMPT.replace("cold", "warm").encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"after": "## Tune"}, 'no line of agent/prompt.md has "## Tune"'),
        ({"after": "##"}, "is on lines 3 and 5"),
        ({"before": "# Role"}, "below line 3"),
        ({"file": "prompt.md"}, "is no file of mutable_trees"),
        ({"min": 1}, "min and max need a number"),
        ({"afer": "x"}, 'Did you mean "after"'),
    ],
)
def test_a_bad_declaration_is_named(lab, declared, change, message):
    lab.configure(points={"tone": TONE | change})
    error = lab.cli("mutations", status=4).stderr
    assert error.startswith("ERROR: pyproject.toml:")
    assert message in error


def test_a_marker_that_a_model_would_read_gets_a_warning(lab):
    region = '  # zicato:mutable:code id="{}"\n  a: b\n  # zicato:mutable:end\n'.format
    lab.write("agent/a.yaml", f"text: |\n{region('in')}more:\n{region('out')}")
    lab.write("agent/b.md", FILE + "{guest}")
    lab.write("agent/c.j2", '{# zicato:mutable:file id="c" #}')
    lines = lab.cli("mutations").stdout.splitlines()
    places = [line.split()[1] for line in lines if "reads the marker too" in line]
    assert sorted(places) == ["agent/a.yaml:2:", "agent/b.md:1:"]


def test_code_keeps_the_variables_of_its_prompts_and_not_those_of_its_logs():
    region = '# zicato:mutable:code id="p"\n{}\n# zicato:mutable:end'.format
    parent = Snapshot({"a.py": region('logger.info(f"{x}")\nP = f"{q}"').encode()})
    assert apply_patches(parent, [Patch(mutation_id="p", new_content='P = f"{q}!"')], Surface())
    with pytest.raises(Refused, match=r"must keep the placeholder \{q}"):
        apply_patches(parent, [Patch(mutation_id="p", new_content='P = "!"')], Surface())
