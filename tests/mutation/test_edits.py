"""Turning edits of a file into patches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato.mutation.edits import patches_from_edits
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

NESTED = b"""
# zicato:mutable id="a"
A = "one"
# zicato:mutable:code id="outer"
# zicato:mutable id="inner"
B = 'two'
# zicato:mutable:end
"""


@given(st.dictionaries(st.sampled_from(["a", "inner"]), st.text(), min_size=1))
def test_edits_and_patches_are_one_change(contents):
    parent, surface = Snapshot({"m.py": NESTED}), Surface()
    patches = [Patch(mutation_id=name, new_content=f"{text}!") for name, text in contents.items()]
    edited = apply_patches(parent, patches, surface)
    assert (
        apply_patches(
            parent, [Patch(**p) for p in patches_from_edits(parent, edited, surface)], surface
        )
        == edited
    )


@pytest.mark.parametrize("new", [b'(\n    "a "\n    "b"\n)', b"'a b'", b'"""a b"""'])
def test_how_a_string_is_written_is_no_edit_outside_it(new):
    parent, edited = (Snapshot({"m.py": text}) for text in (NESTED, NESTED.replace(b'"one"', new)))
    assert patches_from_edits(parent, edited, Surface()) == [
        {"mutation_id": "a", "new_content": "a b"}
    ]
