"""Earlier experiments, as a proposer may know them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from zicato.proposing.request import PastExperiment
from zicato.tournament.verdict import gist
from zicato.workspace.epoch import Epoch

MEMORY = 24


def recall(epochs: Sequence[Epoch]) -> list[PastExperiment]:
    """The latest few, oldest first. `epochs` begins with the current one."""
    latest_first = (past for epoch in epochs for past in _experiments(epoch, epoch is epochs[0]))
    return list(islice(latest_first, MEMORY))[::-1]


def _experiments(epoch: Epoch, is_current: bool) -> Iterator[PastExperiment]:
    prefix = "" if is_current else f"{epoch.id}:"
    for number in range(epoch.config.generations - 1, 0, -1):
        past = epoch.experiment(f"v{number}")
        if past.hypothesis and past.outcome and not past.placebo:
            yield PastExperiment(
                generation=prefix + past.generation_id,
                parent=f"{prefix}{past.parent_generation_id}",
                round_index=past.round_index,
                hypothesis=past.hypothesis.model_dump(),
                patches=[patch.model_dump(exclude_none=True) for patch in past.patches],
                decision=past.outcome.tournament_decision,
                reason=gist(past.outcome.reason),  # the holdout may give away only yes or no
                scalar_delta=past.outcome.scalar_score_delta,
            )
