"""The gauntlet, single elimination and double elimination."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from zicato.tournament.field import Field


class Gauntlet:
    """Sends its one challenger straight to the final."""

    def play(self, field: Field) -> Sequence[str]:
        return field.fork()


class SingleElimination:
    """A challenger is out at its first loss."""

    def play(self, field: Field) -> Sequence[str]:
        alive = field.fork()
        out: list[str] = []
        for stage in itertools.count(1):
            if len(alive) < 2:
                break
            alive, losers = _knock_out(field, alive, f"stage {stage}")
            out = losers + out
        return alive + out


class DoubleElimination:
    """A challenger is out at its second loss, and the two brackets' survivors meet."""

    def play(self, field: Field) -> Sequence[str]:
        unbeaten = field.fork()
        beaten_once: list[str] = []
        out: list[str] = []
        for stage in itertools.count(1):
            if len(unbeaten) < 2 and len(beaten_once) < 2:
                break
            unbeaten, dropped = _knock_out(field, unbeaten, f"winners {stage}")
            beaten_once, losers = _knock_out(field, beaten_once + dropped, f"losers {stage}")
            out = losers + out
        if not beaten_once:
            return unbeaten
        # Stored scalars are transitive, so the unbeaten side cannot lose and need a rematch.
        return [*field.duel([(unbeaten[0], beaten_once[0])], "final")[0], *out]


def _knock_out(field: Field, alive: list[str], stage: str) -> tuple[list[str], list[str]]:
    """Play one stage, and return its survivors and its losers.

    A challenger without an opponent comes first among the survivors, so it gets no second bye.
    """
    pairs = list(zip(alive[::2], alive[1::2], strict=False))
    results = field.duel(pairs, stage) if pairs else []
    losers = field.rank({loser: field.latest[loser] for _, loser in results})
    return alive[2 * len(pairs) :] + [winner for winner, _ in results], losers
