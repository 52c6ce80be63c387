"""Swiss: a few stages of duels between near equals rank the whole field."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from zicato.tournament.field import Field

_MOST_STEPS = 2_000
_NEAREST_OPPONENTS = 8
"""These two limit the search for a pairing without a rematch, which can take exponential time."""
_Pairing = list[tuple[str, str]]


class Swiss:
    """Ranks challengers by their wins, and breaks ties by their loss."""

    def play(self, field: Field) -> Sequence[str]:
        standings = field.fork()
        if len(standings) < 2:
            return standings
        by_scalar = field.rank(field.scalars(standings))
        points: Counter[str] = Counter()
        byes: Counter[str] = Counter()
        met: set[frozenset[str]] = set()
        for stage in range(1, field.params["rounds_n"] + 1):
            playing = list(standings)
            if len(playing) % 2:
                resting = min(reversed(playing), key=byes.__getitem__)
                playing.remove(resting)
                byes[resting] += 1
                points[resting] += 1
            pairs = _pair(playing, met)
            met.update(map(frozenset, pairs))
            points.update(winner for winner, _ in field.duel(pairs, f"stage {stage}"))
            standings = sorted(by_scalar, key=lambda name: -points[name])
        return standings


def _pair(playing: list[str], met: Collection[frozenset[str]]) -> _Pairing:
    """Pair each challenger with a near one in the standings, avoiding rematches if possible."""
    pending: list[tuple[list[str], _Pairing]] = [(playing, [])]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        left, pairs = pending.pop()
        if not left:
            return pairs
        first, *others = left
        fresh = [other for other in others if frozenset((first, other)) not in met]
        fresh = fresh[:_NEAREST_OPPONENTS]
        pending += [([n for n in others if n != o], [*pairs, (first, o)]) for o in reversed(fresh)]
    return list(zip(playing[::2], playing[1::2], strict=True))
