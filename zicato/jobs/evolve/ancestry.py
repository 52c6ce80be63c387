"""Finds where a champion's line of ancestors began, and which entries it was trained on."""

from __future__ import annotations

from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.source.snapshot import Snapshot
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE, ORIGIN
from zicato.workspace.store import Workspace


def users_source(workspace: Workspace, epoch: Epoch, checked: CheckedProject) -> str:
    """Return the last champion that the user has applied, or else where the line began."""
    tree = checked.live.tree

    def contents(snapshot: Snapshot) -> dict[str, str]:
        return {name: point.content for name, point in checked.surface.points(snapshot).items()}

    newest_first = reversed(workspace.generations(epoch))
    champions = [known for known in newest_first if known.decision in (None, "promoted")]
    found = next((known for known in champions if known.snapshot == tree.digest), None)
    if found is None and tree.digest != epoch.config.origin:  # it may be edited around its points
        theirs = contents(tree)
        found = next(
            (known for known in champions if contents(epoch.snapshot(known.id)) == theirs), None
        )
    found = found or next(
        (known for known in champions if known.snapshot == epoch.config.origin), None
    )
    return found.id if found else ORIGIN


def never_trained_on(workspace: Workspace, epoch: Epoch) -> list[str]:
    """Return the holdout, less the entries that an earlier epoch's promotions were trained on.

    An entry that was only renamed, or only reworded, is still the same task.
    """
    ids: set[str] = set()
    texts: set[tuple[str, ...]] = set()
    earlier = epoch
    while earlier.config.parent:
        earlier = workspace.epoch(earlier.config.parent)
        if earlier.config.champion != BASELINE:
            held = set(earlier.config.holdout)
            train = [entry for entry in earlier.board.entries if entry.id not in held]
            ids.update(entry.id for entry in train)
            texts.update(tuple(entry.task_texts) for entry in train)
    return [
        name
        for name in epoch.config.holdout
        if name not in ids and tuple(epoch.board.by_id[name].task_texts) not in texts
    ]
