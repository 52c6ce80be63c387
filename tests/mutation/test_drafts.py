"""Short proposals and edits of a part of a point become whole patches, or are refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato.mutation.drafts import parse_proposal
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Proposal, Refused
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

SURFACE = Surface(mutable_files=["*.md"], forbidden=["secret"])


def source(content):
    points = {"p": content, "secret": "hidden"}
    lines = (f'# zicato:mutable id="{k}"\n{k} = {v!r}\n' for k, v in points.items())
    return Snapshot({"m.py": "".join(lines).encode()})


def edit(old, new, point="p", **more):
    return {"mutation_id": point, "old_text": old, "new_text": new, **more}


def whole(content, **more):
    return {"mutation_id": "p", "new_content": content, **more}


def parse(parent, *patches, hypothesis="An idea."):
    return parse_proposal({"hypothesis": hypothesis, "patches": list(patches)}, parent, SURFACE)


FILLER = st.text(st.characters(codec="utf-8", exclude_characters="<"), max_size=6)


@given(st.lists(st.tuples(FILLER, FILLER, FILLER), min_size=1, max_size=4), st.randoms())
def test_edits_in_any_order_change_their_own_parts_and_nothing_else(parts, random):
    # Each new text quotes the next edit's old text, which that edit must leave alone.
    rows = [(kept, f"<{n}>{old}", f"<{n + 1}>{new}") for n, (kept, old, new) in enumerate(parts)]
    parent = source("".join(kept + old for kept, old, _ in rows))
    edits = [edit(old, new) for _, old, new in rows]
    edits += random.choices(edits, k=2)
    random.shuffle(edits)
    child = apply_patches(parent, parse(parent, *edits).patches, SURFACE)
    assert SURFACE.points(child)["p"].content == "".join(kept + new for kept, _, new in rows)


SMALL = st.text("ab", max_size=3)


@given(st.text("ab", max_size=7), st.sets(st.tuples(SMALL, SMALL), min_size=1, max_size=2))
def test_edits_are_accepted_just_when_they_can_be_read_in_one_way(content, edits):
    places = [
        [(at, old, new) for at in range(len(content) + 1) if content.startswith(old, at)]
        for old, new in edits
    ]
    covered = [at + n for found in places for at, old, _ in found for n in range(len(old) or 1)]
    patches = [edit(old, new) for old, new in edits]
    if any(len(found) != 1 for found in places) or len(set(covered)) < len(covered):
        with pytest.raises(Refused):
            parse(source(content), *patches)
        return
    wanted = content
    for ((at, old, new),) in sorted(places, reverse=True):
        wanted = wanted[:at] + new + wanted[at + len(old) :]
    assert [patch.new_content for patch in parse(source(content), *patches).patches] == [wanted]


def test_an_edit_across_lines_keeps_the_bom_and_line_ends_of_its_file():
    parent = Snapshot({"a.md": b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n"})
    patches = parse(parent, edit("one\ntwo", "1\n2", "a.md")).patches
    assert apply_patches(parent, patches, SURFACE).files == {
        "a.md": b"\xef\xbb\xbf1\r\n2\r\nthree\r\n"
    }


@pytest.mark.parametrize(
    ("patches", "remedy"),
    [
        ([edit("Be  kind", "x")], "'Be  kind' is not in the point \"p\". Copy it exactly"),
        ([edit("Be", "x")], "Include more of the text around it"),
        ([edit("", "x")], "To add text, give the words next to it"),
        ([edit("kind.", "x"), edit("nd. Be", "y")], "both cover 'nd.'. Join them"),
        ([edit("kind", "x"), edit("kind", "y")], "both cover 'kind'. Join them"),
        ([edit("kind", "x"), whole("y")], "Give one patch"),
        ([whole("x"), whole("y")], "Give one patch"),
        ([whole("x", old_text="kind")], 'give "old_text" and "new_text"'),
        ([edit("kind", "x", new_content="y")], "and no other value"),
        ([edit("kind", "x", op="set_enum")], "and no other value"),
        ([edit(None, "x")], 'give "new_content" alone'),
        ([edit("kind", None)], 'give "old_text" and "new_text"'),
        ([{"mutation_id": "p"}], 'takes "new_content"'),
        ([edit("kind", "\ud83d")], "half of a Unicode character"),
        ([edit("kind", "x", "pp")], 'Did you mean "p"'),
        ([edit("hid", "x", "secret")], "forbidden by the brief"),
        ([edit("a guess", "x", "secret")], "forbidden by the brief"),
    ],
)
def test_a_refusal_says_how_to_correct_the_patch(patches, remedy):
    with pytest.raises(Refused) as refusal:
        parse(source("Be kind. Be brief."), *patches)
    assert remedy in str(refusal.value)


def test_a_patch_that_is_repeated_counts_once():
    (patch,) = parse(source("a"), whole("b", rationale="one"), whole("b", rationale="two")).patches
    assert (patch.new_content, patch.rationale) == ("b", "one; two")


@pytest.mark.parametrize("hypothesis", ["An idea.", {"Core_Idea": "An idea."}])
def test_the_idea_is_all_that_a_hypothesis_needs(hypothesis):
    found = parse(source("a"), whole("b"), hypothesis=hypothesis).hypothesis
    assert (found.core_idea, found.modulating, found.why) == ("An idea.", ["p"], "")


@pytest.mark.parametrize(
    "value",
    [
        {"new_content": ""},
        {"op": "set_numeric", "new_numeric": 0},
        {"op": "SET_ENUM", "new_enum": "b", "new_content": None, "rationale": "why not"},
    ],
)
def test_a_proposal_that_is_written_out_in_full_is_kept_as_it_is(value):
    idea = {"core_idea": "a", "modulating": [], "Why": "b", "expected_pass_rate_delta": 0.1}
    patch = {"mutation_id": "p", **value}
    stored = Proposal.model_validate({"hypothesis": idea, "patches": [patch]})
    assert parse(source("a"), patch, hypothesis=idea).model_dump() == stored.model_dump()
