"""Two last checks, from the files, that a crowning is what it claims to be."""

from __future__ import annotations

from zicato.mutation.patches import strayed
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.pairs import Pair, score_pairs
from zicato.tournament.promotion.final import PromotionTest
from zicato.tournament.verdict import Verdict
from zicato.workspace.epoch import Epoch


def containment_problem(epoch: Epoch, generation: str, surface: Surface) -> str:
    """Return how the stored source differs outside the patched points, if it does."""
    experiment, child = epoch.experiment(generation), epoch.snapshot(generation)
    assert experiment.parent_generation_id is not None
    patched = [patch.mutation_id for patch in experiment.patches]
    if not experiment.entered:
        parent = epoch.snapshot(experiment.parent_generation_id)
        if path := strayed(parent, child, patched, surface):
            return f"{path} changed outside the patched points"
    if child.digest != experiment.snapshot:
        return "the stored snapshot is not the one that was proposed"
    return ""


def snapshot_problem(epoch: Epoch, generation: str, snapshot: Snapshot) -> str:
    if snapshot.digest == epoch.experiment(generation).snapshot:
        return ""
    return (
        f"the stored source of {generation} in epoch {epoch.id} was edited, so its scores no "
        "longer describe it. Restore it, or start a new epoch with `zicato epoch new NAME`."
    )


def contradiction(epoch: Epoch, crowning: PromotionTest, verdict: Verdict) -> str:
    """Whether the stored runs, scored again, fail to give the numbers of the verdict."""
    duel, pairs = crowning.train.duel, []
    assert verdict.challenger is not None
    # Later rules may have added pairs that the verdict's scores were not made from.
    for entry, replicate, _, _ in crowning.train.all[: verdict.challenger.runs]:
        ours = epoch.runs.read(RunKey(duel.champion, entry, replicate))
        theirs = epoch.runs.read(RunKey(duel.challenger, entry, replicate))
        if ours is None or theirs is None:
            return f"a run of {entry} is not on record"
        pairs.append(Pair(entry, replicate, ours.loss, theirs.loss))
    parent, child = score_pairs(duel, pairs)
    for stored, claimed in ((parent, verdict.champion), (child, verdict.challenger)):
        if claimed is None or not abs(stored.scalar - claimed.scalar) <= FLOAT_TOLERANCE:
            return f"the stored runs score {stored.scalar:.6g}, which is not what the gate saw"
    return gate.margin_rule(parent, child, duel.scorer.scoring, verdict.discount).reason
