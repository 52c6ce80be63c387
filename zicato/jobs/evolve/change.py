"""Describes what applying the champion would do to the user's source, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zicato.errors import ConfigError
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.mutation.merge import merge_champion
from zicato.mutation.proposal import Hypothesis
from zicato.source.diff import unified_diff
from zicato.workspace.epoch import Epoch
from zicato.workspace.store import Workspace


@dataclass(frozen=True, kw_only=True)
class UnappliedChange:
    """The champion's change, as far as the user's source does not have it yet."""

    ideas: Sequence[tuple[str, Hypothesis]] = ()
    """Each generation that led to the champion, oldest first, with the idea behind it."""
    patch: str = ""
    conflicts: Sequence[str] = ()
    """Why it cannot be applied. The patch then starts from the source that evolve first saw."""


def unapplied_change(
    workspace: Workspace, epoch: Epoch, checked: CheckedProject, source: str
) -> UnappliedChange:
    """Return the change from the working tree to the champion. `source` is the last one applied."""
    champion = epoch.config.champion
    if champion == source:
        return UnappliedChange()
    try:
        ancestry = workspace.ancestry(epoch, champion)
    except ConfigError as damaged:
        return UnappliedChange(conflicts=damaged.problems)
    tree = checked.live.tree
    merged, conflicts = merge_champion(ancestry, tree, checked.surface)
    sides = (ancestry[0], ancestry[-1]) if conflicts else (tree, merged)
    return UnappliedChange(
        ideas=_ideas(workspace, epoch, source),
        patch=unified_diff(*sides).decode(errors="replace"),
        conflicts=conflicts,
    )


def _ideas(workspace: Workspace, epoch: Epoch, source: str) -> list[tuple[str, Hypothesis]]:
    """Follow the champion's parents back to `source`, through earlier epochs if need be."""
    ideas = []
    prefix = ""
    name = epoch.config.champion
    while prefix + name != source:
        experiment = epoch.experiment(name)
        if experiment.parent_generation_id:
            if experiment.hypothesis:
                ideas.append((prefix + name, experiment.hypothesis))
            name = experiment.parent_generation_id
            continue
        carried = epoch.config.v0_parent and workspace.generation(epoch.config.v0_parent)
        if not carried or carried[0].config.origin != epoch.config.origin:
            break
        epoch, name = carried
        prefix = f"{epoch.id}:"
    return ideas[::-1]
