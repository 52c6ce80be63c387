"""Combines two children of the champion that were not promoted, but fix different entries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from zicato._util.text import one_line
from zicato.mutation.proposal import Hypothesis, Proposal
from zicato.stats.constants import FLOAT_TOLERANCE


class Child(NamedTuple):
    """Describes a child of the champion that was not promoted."""

    id: str
    proposal: Proposal
    changes: Mapping[str, float]
    """Its score minus the champion's, on each train entry that it ran."""

    @property
    def points(self) -> set[str]:
        """Return the ids of the mutation points that it patches."""
        return {patch.mutation_id for patch in self.proposal.patches}

    @property
    def fixes(self) -> set[str]:
        """Return the ids of the entries on which it beats the champion."""
        return {entry for entry, change in self.changes.items() if change > FLOAT_TOLERANCE}


def unions(children: Sequence[Child]) -> Iterator[tuple[list[str], Proposal]]:
    """Yield the ids of two children and their combined proposal, the most promising first.

    The two must patch different points, and each must fix an entry that the other does not.
    """
    pairs = [
        (a, b)
        for a, b in combinations(children, 2)
        if a.points.isdisjoint(b.points) and a.fixes - b.fixes and b.fixes - a.fixes
    ]
    for a, b in sorted(pairs, key=lambda pair: -_expected_gain(*pair)):
        ideas = (one_line(child.proposal.hypothesis.core_idea, 90) for child in (a, b))
        hypothesis = Hypothesis(
            core_idea=f"unite {a.id} and {b.id}: {'; '.join(ideas)}",
            modulating=sorted(a.points | b.points),
            why=f"They patch different points, and fix {len(a.fixes | b.fixes)} entries together.",
            expected_pass_rate_delta="+",
        )
        patches = [*a.proposal.patches, *b.proposal.patches]
        yield [a.id, b.id], Proposal(hypothesis=hypothesis, patches=patches)


def _expected_gain(a: Child, b: Child) -> float:
    """Return the total change in score if a combination kept every gain and every loss of both."""
    entries = sorted({*a.changes, *b.changes})
    changes = [(a.changes.get(entry, 0.0), b.changes.get(entry, 0.0)) for entry in entries]
    return sum(max(*pair, 0.0) + min(*pair, 0.0) for pair in changes)
