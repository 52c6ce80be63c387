"""Checks a promotion that rests on pairs whose two runs were not made at the same time.

No list of what a run depends on is ever complete, so those runs are simply made again.
"""

from __future__ import annotations

from collections.abc import Callable

from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.measures import Measures
from zicato.tournament.paired.pairs import Pair, Pairs, score_pairs


def still_holds(pairs: Pairs, passes: Callable[[Score, Score], bool]) -> bool:
    """Return whether fresh runs have the same scores, and `passes` is still true with them."""
    duel = pairs.duel
    keys = []
    for entry, replicate, _, _ in _doubtful(pairs):
        keys.append(RunKey(duel.champion, entry, replicate))
        if duel.evaluator.is_old(challenger := RunKey(duel.challenger, entry, replicate)):
            keys.append(challenger)
    if not keys:
        return True
    fresh = duel.evaluator.run_again(keys)
    if len(fresh) < len(keys):
        return False

    def renewed(pair: Pair) -> Pair:
        return pair._replace(
            champion=fresh.get(RunKey(duel.champion, *pair[:2]), pair.champion),
            challenger=fresh.get(RunKey(duel.challenger, *pair[:2]), pair.challenger),
        )

    def outcome(pair: Pair) -> list[object]:
        return [(run.score, run.completed) for run in (pair.champion, pair.challenger)]

    is_same = all(outcome(renewed(pair)) == outcome(pair) for pair in pairs.all)
    return is_same and passes(*score_pairs(duel, map(renewed, pairs.all)))


def _doubtful(pairs: Pairs) -> list[Pair]:
    """Return the pairs in which a fresh run of the champion could count against the challenger.

    A crash or a timeout of the champion is always in doubt: an outage may have caused it.
    """
    duel = pairs.duel
    total = Measures(duel.scorer, pairs.entries).total

    def is_doubtful(pair: Pair) -> bool:
        entry, replicate, champion, challenger = pair
        sides = RunKey(duel.champion, entry, replicate), RunKey(duel.challenger, entry, replicate)
        can_rise = champion.score is not None and champion.score < 1
        matters = can_rise or total(entry, champion) > total(entry, challenger) + FLOAT_TOLERANCE
        return not champion.completed or (matters and not duel.evaluator.made_together(*sides))

    return list(filter(is_doubtful, pairs.all))
