"""Checks that what the workspace has stored agrees with what was proposed and measured."""

from __future__ import annotations

from zicato.errors import ConfigError
from zicato.mutation.patches import changed_outside_points
from zicato.mutation.surface import Surface
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.pairs import Pair, Pairs, score_pairs
from zicato.tournament.verdict import Verdict
from zicato.workspace.epoch import Epoch


def containment_problem(epoch: Epoch, generation: str, surface: Surface) -> str:
    """Return how the stored source differs outside the patched points, if it does."""
    experiment = epoch.experiment(generation)
    child = epoch.snapshot(generation)
    assert experiment.parent_generation_id is not None
    patched = [patch.mutation_id for patch in experiment.patches]
    if not experiment.entered:
        parent = epoch.snapshot(experiment.parent_generation_id)
        if path := changed_outside_points(parent, child, patched, surface):
            return f"{path} changed outside the patched points"
    if child.digest != experiment.snapshot:
        return "the stored snapshot is not the one that was proposed"
    return ""


def require_intact(epoch: Epoch, generation: str) -> None:
    """Raise `ConfigError` if a generation's stored source has been edited."""
    if epoch.snapshot(generation).digest != epoch.experiment(generation).snapshot:
        raise ConfigError(
            f"the stored source of {generation} in epoch {epoch.id} was edited, so its scores no "
            "longer describe it. Restore it, or start a new epoch with `zicato epoch new NAME`."
        )


def contradiction(epoch: Epoch, train: Pairs, verdict: Verdict) -> str:
    """Score the stored runs again, and return how they contradict the verdict, if they do."""
    assert verdict.challenger is not None
    duel = train.duel
    pairs = []
    # Later rules may have added pairs that the verdict's scores were not made from.
    for entry, replicate, _, _ in train.all[: verdict.challenger.runs]:
        champion = epoch.runs.read(RunKey(duel.champion, entry, replicate))
        challenger = epoch.runs.read(RunKey(duel.challenger, entry, replicate))
        if champion is None or challenger is None:
            return f"a run of {entry} is not on record"
        pairs.append(Pair(entry, replicate, champion.loss, challenger.loss))
    parent, child = score_pairs(duel, pairs)
    for stored, claimed in ((parent, verdict.champion), (child, verdict.challenger)):
        if claimed is None or not abs(stored.scalar - claimed.scalar) <= FLOAT_TOLERANCE:
            return f"the stored runs score {stored.scalar:.6g}, which is not what the gate saw"
    if duel.scorer.scoring.minimize:  # a saving needs no fall in loss
        return ""
    return gate.margin_rule(parent, child, duel.scorer.scoring, discount=verdict.discount).reason
