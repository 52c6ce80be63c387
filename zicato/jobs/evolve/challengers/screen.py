"""Runs proposals on a few entries that the champion passes, to veto the plainly broken ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Losses
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import Evaluator, RunKey, SideBySide
from zicato.tournament.replicates import ReplicateKey
from zicato.workspace.records import ScreenResult
from zicato.workspace.runs import SCREEN_PREFIX


def choose_entries(passed: Sequence[str], size: int, turn: int) -> list[str]:
    """Return up to `size` of the entries. Each turn takes the next ones."""
    return [passed[(turn * size + i) % len(passed)] for i in range(min(size, len(passed)))]


def name_of(proposal: Snapshot) -> str:
    """Return the name that a proposal's runs are stored under, since it is no generation yet."""
    return f"{SCREEN_PREFIX}{proposal.digest[:8]}"


def run(
    evaluator: Evaluator,
    rank_by: Callable[[Losses], float],
    names: Sequence[str],
    entries: Sequence[str],
) -> list[ScreenResult]:
    """Run each proposal on the entries, and once more on those that it fails.

    The screen has replicate numbers of its own, so that no duel replays a seed that chose a winner.
    """
    first = evaluator.replicate(ReplicateKey("screen", "first"))
    second = evaluator.replicate(ReplicateKey("screen", "second"))
    runs = SideBySide(evaluator, names, [(entry, first) for entry in entries])
    retries = [key._replace(replicate=second) for key in _failed(runs.losses)]
    failed_twice = _failed(evaluator.run(retries))
    return [
        ScreenResult(
            name=name,
            entries=list(entries),
            runs=len(entries) + sum(key.generation == name for key in retries),
            scalar=rank_by(runs.by_entry(name)),
            failed_twice=[key.entry for key in failed_twice if key.generation == name],
        )
        for name in names
    ]


def _failed(losses: Mapping[RunKey, Loss]) -> list[RunKey]:
    """Return the runs that missed or crashed. One on which a grader failed is not among them."""
    return [key for key, loss in losses.items() if loss.passed is False or not loss.completed]
