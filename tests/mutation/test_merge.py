"""Merging a champion's changes into a working tree that has changed as well."""

from hypothesis import given
from hypothesis import strategies as st

from zicato.mutation.merge import merge_champion
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot


def prompt(*lines):
    return Snapshot({"p.md": "".join(lines).encode()})


def test_a_whole_file_is_merged_by_line():
    line, surface = [prompt("a\nb\nc\nd\n"), prompt("A\nb\nc\nd\n")], Surface(["p.md"])
    assert merge_champion(line, prompt("a\r\nb\r\nc\r\nD\r\n"), surface) == (
        prompt("A\r\nb\r\nc\r\nD\r\n"),
        [],
    )
    for tree in (prompt("x\nb\nc\nd\n"), Snapshot({})):
        (conflict,) = merge_champion(line, tree, surface).conflicts
        assert 'point "p.md"' in conflict


@given(*[st.lists(st.integers(0, 2), min_size=3, max_size=3)] * 3)
def test_each_point_is_taken_kept_or_in_conflict(origin, champion, mine):
    def source(values):
        return Snapshot(
            {
                "a.py": "".join(
                    f'# zicato:mutable id="p{n}"\nX{n} = {v}\n' for n, v in enumerate(values)
                ).encode()
            }
        )

    result, conflicts = merge_champion([source(origin), source(champion)], source(mine), Surface())
    triples = list(zip(origin, champion, mine, strict=True))
    assert result == source([new if own == old else own for old, new, own in triples])
    assert len(conflicts) == sum(len(set(triple)) == 3 for triple in triples)


def test_a_tree_that_resembles_the_champion_does_not_pass_for_it():
    line = [prompt("a\nb\nc\nd\ne\nlimit 20\n"), prompt("a\ne\nlimit 100\n")]
    assert merge_champion(line, prompt("a\ne\nlimit 35\n"), Surface(["p.md"])).conflicts


def test_a_step_that_was_applied_and_edited_around_is_the_merge_base():
    line = [prompt(first, "b\nc\nd\n") for first in ("0\n", "1\n", "2\n")]
    assert merge_champion(line, prompt("1\nb\nc\nD\n"), Surface(["p.md"])) == (
        prompt("2\nb\nc\nD\n"),
        [],
    )
