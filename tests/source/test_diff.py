"""Diffs between snapshots."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zicato.source.diff import changed_lines, unified_diff
from zicato.source.snapshot import Snapshot

TEXTS = st.none() | st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d"]), max_size=14).map(
    b"".join
)


@given(st.dictionaries(st.sampled_from(["a", "b c", "d/e"]), st.tuples(TEXTS, TEXTS), min_size=1))
@settings(max_examples=40)
def test_git_applies_every_diff(tmp_path_factory, files):
    before, after = (
        Snapshot({name: sides[side] for name, sides in files.items() if sides[side] is not None})
        for side in (0, 1)
    )
    before.write(folder := tmp_path_factory.mktemp("diff"))
    if patch := unified_diff(before, after):
        subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True, capture_output=True)
    assert Snapshot.read(folder) == after


def test_a_long_prompt_that_is_edited_throughout_has_the_shortest_diff():
    lines = [f"rule {n}\n".encode() for n in range(20_000)]
    edited = [b"x" + line if n % 2 else line for n, line in enumerate(lines)]
    assert changed_lines(*(Snapshot({"p": b"".join(x)}) for x in (lines, edited))) == 20_000


@pytest.mark.parametrize("before", [b"a\nb\n", b"a\r\nb\r\n", b"a\nb", b"--- a\n\x0cb\n"])
def test_git_applies_a_diff(tmp_path, before):
    old, new = (
        Snapshot({"d/a b.py": before}),
        Snapshot({"d/a b.py": before.replace(b"b", b"\xc3\xa9")}),
    )
    old.write(tmp_path)
    subprocess.run(["git", "apply"], input=unified_diff(old, new), cwd=tmp_path, check=True)
    assert Snapshot.read(tmp_path) == new
