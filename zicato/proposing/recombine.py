"""Uniting two children of the champion that lost alone, but mend different things."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from zicato._util.text import one_line
from zicato.mutation.proposal import Hypothesis, Proposal
from zicato.stats.constants import FLOAT_TOLERANCE


class Child(NamedTuple):
    id: str
    proposal: Proposal
    changes: Mapping[str, float]
    """Its score minus the champion's, on each train entry that it ran."""

    @property
    def points(self) -> set[str]:
        return {patch.mutation_id for patch in self.proposal.patches}

    @property
    def fixes(self) -> set[str]:
        return {entry for entry, change in self.changes.items() if change > FLOAT_TOLERANCE}


def unions(children: Sequence[Child]) -> Iterator[tuple[list[str], Proposal]]:
    """Each with the ids of its two sources. The most promising comes first."""
    pairs = [
        (a, b)
        for a, b in combinations(children, 2)
        if a.points.isdisjoint(b.points) and a.fixes - b.fixes and b.fixes - a.fixes
    ]
    for a, b in sorted(pairs, key=lambda pair: -_promise(*pair)):
        ideas = (one_line(child.proposal.hypothesis.core_idea, 90) for child in (a, b))
        hypothesis = Hypothesis(
            core_idea=f"unite {a.id} and {b.id}: {'; '.join(ideas)}",
            modulating=sorted(a.points | b.points),
            why=f"They patch different points, and fix {len(a.fixes | b.fixes)} entries together.",
            expected_pass_rate_delta="+",
        )
        patches = [*a.proposal.patches, *b.proposal.patches]
        yield [a.id, b.id], Proposal(hypothesis=hypothesis, patches=patches)


def _promise(a: Child, b: Child) -> float:
    """As if the union kept every fix, and every break, of both."""
    both = [
        (a.changes.get(e, 0.0), b.changes.get(e, 0.0)) for e in sorted({*a.changes, *b.changes})
    ]
    return sum(max(*pair, 0.0) + min(*pair, 0.0) for pair in both)
