"""Collects earlier experiments, in the form in which a proposer may know them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from zicato.mutation.proposal import Proposal
from zicato.proposing.recombine import Child
from zicato.proposing.request import PastExperiment
from zicato.tournament.minimize.saving import saving_in
from zicato.tournament.reasons import ReasonCode
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Experiment, Outcome

RECENT_GENERATIONS = 48
"""How many generations recombination looks at. The number of pairs grows with its square."""


def recall(
    epoch: Epoch,
    earlier: Sequence[Epoch],
    *,
    most: int | None = None,
    pending: Sequence[str] = (),
    unfit: Callable[[PastExperiment], bool] = lambda past: False,
) -> list[PastExperiment]:
    """Return the latest experiments, oldest first, without those of `earlier` that are `unfit`."""
    # A round that was killed while closing has already written outcomes, which must not show.
    undecided = (epoch.experiment(name).model_copy(update={"outcome": None}) for name in pending)
    own = _as_known(chain(reversed(list(undecided)), _decided(epoch)), "")
    others = (past for old in earlier for past in _as_known(_decided(old), f"{old.id}:"))
    return list(islice(chain(own, (past for past in others if not unfit(past))), most))[::-1]


def with_changes(past: PastExperiment, epoch: Epoch, visible: Collection[str]) -> PastExperiment:
    """Return a decided experiment of `epoch` with the `visible` entries that it fixed and broke."""
    name = past.generation.rpartition(":")[2]
    outcome = epoch.experiment(name).outcome
    if past.decision == "pending" or not outcome or not (scores := epoch.scores(name)):
        return past
    opening = None if scores.champion else epoch.scores(outcome.champion)
    champion = scores.champion or (opening.train if opening else None)
    before = champion.entry_scores if champion else {}
    after = scores.train.entry_scores
    changes = {e: after[e] - before[e] for e in sorted(after) if e in before and e in visible}
    largest_first = sorted(changes, key=lambda entry: -abs(changes[entry]))
    return replace(
        past,
        fixed=[entry for entry in largest_first if changes[entry] > 0],
        broke=[entry for entry in largest_first if changes[entry] < 0],
    )


def losing_children(epoch: Epoch, champion: str, opening: dict[str, float]) -> Iterator[Child]:
    """Yield the champion's recent children, each with how it changed the entries' scores.

    `opening` has the champion's scores, for a child that never met it in a final.
    """
    for past in islice(_decided(epoch), RECENT_GENERATIONS):
        if past.parent_generation_id != champion or not (past.patches and past.hypothesis):
            continue
        if scores := epoch.scores(past.generation_id):
            theirs = scores.champion.entry_scores if scores.champion else opening
            own = scores.train.entry_scores
            changes = {entry: own[entry] - theirs[entry] for entry in own if entry in theirs}
            proposal = Proposal(hypothesis=past.hypothesis, patches=past.patches)
            yield Child(past.generation_id, proposal, changes)


def _decided(epoch: Epoch) -> Iterator[Experiment]:
    """Yield the challengers of the epoch's closed rounds, newest first."""
    return (epoch.experiment(f"v{n}") for n in range(epoch.config.generations - 1, 0, -1))


def _as_known(experiments: Iterable[Experiment], prefix: str) -> Iterator[PastExperiment]:
    """Yield what a proposer may know of each experiment. `prefix` names another epoch."""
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
                # Only the code, since the full reason can name entries of the holdout.
                reason=outcome.code.value if outcome and outcome.code else "",
                scalar_delta=_change(outcome) if outcome else None,
            )


def _change(outcome: Outcome) -> float | None:
    """Return the change in loss or, under `minimize`, the relative change in spending.

    A saving that was rejected for its quality counts as a rise, so that search turns back.
    """
    if (saving := saving_in(outcome.rules)) is None:
        return outcome.scalar_score_delta
    is_rejected = outcome.tournament_decision == "rejected"
    did_harm = is_rejected and outcome.code is not ReasonCode.INSUFFICIENT_SAVING
    return saving if did_harm else -saving
