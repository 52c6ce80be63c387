"""Earlier experiments, as a proposer may know them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from zicato.mutation.proposal import Proposal
from zicato.proposing.recombine import Child
from zicato.proposing.request import PastExperiment
from zicato.tournament.verdict import gist
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Experiment

CHILDREN = 48


def recall(
    epoch: Epoch,
    earlier: Sequence[Epoch],
    most: int,
    pending: Sequence[str] = (),
    unfit: Callable[[PastExperiment], bool] = lambda past: False,
) -> list[PastExperiment]:
    """The latest few, oldest first. `unfit` leaves out those of `earlier` epochs."""
    # Not by their outcome, which a round that was killed while closing has already written.
    undecided = (epoch.experiment(name).model_copy(update={"outcome": None}) for name in pending)
    own = _recollect(chain(reversed(list(undecided)), _settled(epoch)), "")
    others = (past for old in earlier for past in _recollect(_settled(old), f"{old.id}:"))
    return list(islice(chain(own, (past for past in others if not unfit(past))), most))[::-1]


def losing_children(epoch: Epoch, champion: str, opening: dict[str, float]) -> Iterator[Child]:
    """The latest few. `opening` has the champion's scores, for a child that never met it."""
    for past in islice(_settled(epoch), CHILDREN):
        if past.parent_generation_id != champion or not (past.patches and past.hypothesis):
            continue
        if scores := epoch.scores(past.generation_id):
            theirs = scores.champion.entry_scores if scores.champion else opening
            own = scores.train.entry_scores
            changes = {entry: own[entry] - theirs[entry] for entry in own if entry in theirs}
            proposal = Proposal(hypothesis=past.hypothesis, patches=past.patches)
            yield Child(past.generation_id, proposal, changes)


def _settled(epoch: Epoch) -> Iterator[Experiment]:
    return (epoch.experiment(f"v{n}") for n in range(epoch.config.generations - 1, 0, -1))


def _recollect(experiments: Iterable[Experiment], prefix: str) -> Iterator[PastExperiment]:
    for past in experiments:
        if past.hypothesis and not past.placebo:
            outcome = past.outcome
            yield PastExperiment(
                generation=prefix + past.generation_id,
                parent=f"{prefix}{past.parent_generation_id}",
                round_index=past.round_index,
                hypothesis=past.hypothesis.model_dump(),
                patches=[patch.model_dump(exclude_none=True) for patch in past.patches],
                decision=outcome.tournament_decision if outcome else "pending",
                reason=gist(outcome.reason) if outcome else "",  # the holdout says only yes or no
                scalar_delta=outcome.scalar_score_delta if outcome else None,
            )
