"""Tryouts: a few entries that the champion passes, run on candidates before any is chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from zicato.scoring.scalar import Scorer
from zicato.tournament.evaluator import Evaluator, RunKey
from zicato.workspace.records import ScreenResult
from zicato.workspace.runs import SCREENED


def panel(passed: Sequence[str], size: int, turn: int) -> list[str]:
    """Each turn takes the next entries."""
    return [passed[(turn * size + i) % len(passed)] for i in range(min(size, len(passed)))]


def screen_name(digest: str) -> str:
    return f"{SCREENED}{digest[:8]}"


def try_out(
    arena: Evaluator, scorer: Scorer, names: Sequence[str], entries: Sequence[str]
) -> Mapping[str, ScreenResult]:
    """Under replicate numbers of its own, so that no duel replays a seed that chose a candidate."""

    def failed(units: Sequence[RunKey]) -> list[RunKey]:
        losses = arena.run(units)  # a run that a grader broke on is absent, and so no failure
        return [u for u, loss in losses.items() if loss.passed is False or not loss.completed]

    first, second = (arena.replicate("screen", key) for key in ("first", "second"))
    units = [RunKey(name, entry, first) for entry in entries for name in names]
    doubts = [unit._replace(replicate=second) for unit in failed(units)]
    confirmed, losses = failed(doubts), arena.run(units)
    return {
        name: ScreenResult(
            name=name,
            entries=list(entries),
            runs=len(entries) + sum(unit.generation == name for unit in doubts),
            scalar=scorer.score(
                {u.entry: [loss] for u, loss in losses.items() if u.generation == name}
            ).scalar,
            failed_twice=[unit.entry for unit in confirmed if unit.generation == name],
        )
        for name in names
    }
