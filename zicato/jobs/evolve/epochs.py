"""Finds, starts and closes epochs. An epoch lasts for as long as the contract stays the same."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from zicato._util.hashing import digest
from zicato._util.text import count
from zicato.contract.board import Entry
from zicato.contract.loading import Contract
from zicato.contract.proposer import ProposerSpec
from zicato.contract.settings import Project
from zicato.engine.events import Listener, Notice, NoticeCode
from zicato.errors import ConfigError
from zicato.jobs.evolve import events
from zicato.jobs.evolve.options import EvolveOptions
from zicato.source.snapshot import Snapshot, in_scope
from zicato.tournament.holdout import choose_holdout
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.journal import analysis
from zicato.workspace.records import BASELINE, EpochConfig, Experiment, now
from zicato.workspace.store import Workspace


@dataclass(frozen=True)
class LiveProject:
    """The project as it stands, from which an epoch would be made."""

    project: Project
    contract: Contract
    proposer: ProposerSpec
    components: dict[str, str]
    """The hash of each part of the contract."""
    tree: Snapshot
    """The mutable source in the working tree."""

    def changed_since(self, epoch: Epoch) -> list[str]:
        """Return the parts of the contract that differ from the epoch's."""
        stored = epoch.config
        changed = [name for name, new in self.components.items() if stored.components[name] != new]
        # Under "auto" the auxiliary model decides who proposes, and a model is no contract.
        if self.project.settings.proposer == "auto" and stored.proposer in ("search", "llm"):
            return [name for name in changed if name != "proposer"]
        return changed


def find_epoch(workspace: Workspace, live: LiveProject) -> Epoch | None:
    """Return the open epoch that has the project's contract, if there is one."""
    current = workspace.current()
    # Another can be open after a switch to a closed one, or after a crash in the midst of a roll.
    candidates = [current] if current and not current.config.closed_at else workspace.epochs()
    return next(
        (e for e in candidates if not e.config.closed_at and not live.changed_since(e)), None
    )


def resolve_epoch(
    workspace: Workspace, live: LiveProject, options: EvolveOptions, listener: Listener
) -> Epoch:
    """Return the epoch that has the project's contract, and start one if there is none."""
    if epoch := find_epoch(workspace, live):
        _retake_unused_baseline(epoch, live.tree)
        workspace.update_lineage(epoch, [epoch.experiment(BASELINE)])
        workspace.switch(epoch)
        return epoch
    current = workspace.current()
    cause = "there is no epoch yet"
    if current:
        changed = ", ".join(live.changed_since(current))
        cause = f"contract changed ({changed})" if changed else f"epoch {current.id} is closed"
    if not options.auto_epoch:
        option = options.spell("no_auto_epoch")
        raise ConfigError(f"{cause}, and {option} was given. Run `zicato epoch new NAME`.")
    epoch = start_epoch(workspace, live, listener, name=options.epoch_name)
    if current:
        listener(events.EpochRolled(before=current.id, after=epoch.id, cause=cause))
    return epoch


def rebase_epoch(
    workspace: Workspace, live: LiveProject, listener: Listener, *, name: str | None
) -> Epoch:
    """Return an epoch that begins from the working tree. When resuming, there already is one."""
    epoch = find_epoch(workspace, live)
    previous = workspace.current()
    if epoch and epoch.config.origin == live.tree.digest and not epoch.config.v0_parent:
        listener(events.Rebased(before=epoch.id, after=epoch.id))
        workspace.switch(epoch)
        return epoch
    goal = previous.config.goal if previous else ""
    epoch = start_epoch(workspace, live, listener, name=name, goal=goal, rebase=True)
    if previous:
        listener(events.Rebased(before=previous.id, after=epoch.id))
    return epoch


def start_epoch(
    workspace: Workspace,
    live: LiveProject,
    listener: Listener,
    *,
    name: str | None,
    goal: str = "",
    rebase: bool = False,
) -> Epoch:
    """Close the open epochs, and start a new one.

    Its baseline is the current champion, if evolve has ever promoted one. Otherwise, and with
    `rebase`, it is the working tree.
    """
    epochs = workspace.epochs()
    previous = workspace.current()
    name = new_epoch_name(workspace, name)
    settings = live.project.settings
    contract = live.contract
    baseline = origin = live.tree
    carried = None
    if (
        previous
        and not rebase
        and (previous.config.champion != BASELINE or previous.config.v0_parent)
    ):
        carried = f"{previous.id}:{previous.config.champion}"
        baseline = _rescope(previous.snapshot(previous.config.champion), previous, live)
        if baseline.digest != live.tree.digest:  # else the user has applied it
            origin = _rescope(previous.origin(), previous, live)

    holdout, stale = new_holdout(workspace, contract, name)
    if stale:
        entries = count(len(stale), "holdout entry", "holdout entries")
        text = (
            f"a proposer has already read {entries}. "
            "Add new entries for a holdout that can be trusted."
        )
        listener(Notice(NoticeCode.SECRET_VISIBLE, text))
    for epoch in epochs:
        close_epoch(workspace, epoch, listener)
    config = EpochConfig(
        id=name,
        goal=goal,
        contract_hash=digest(live.components),
        components=live.components,
        entrypoint=settings.entrypoint,
        mutable_trees=settings.mutable_trees,
        mutable_files=settings.mutable_files,
        proposer=live.proposer.name,
        parent=previous.id if previous else None,
        v0_parent=carried,
        rebased_from=f"{previous.id}:{previous.config.champion}" if previous and rebase else None,
        origin=origin.digest,
        holdout=holdout,
    )
    epoch = workspace.create(config, contract.texts, live.project.tests, baseline, origin)
    workspace.update_lineage(epoch)
    workspace.switch(epoch)
    return epoch


def new_holdout(workspace: Workspace, contract: Contract, name: str) -> tuple[list[str], set[str]]:
    """Return the holdout of a new epoch, and those of its entries that a proposer has read."""
    read = {tuple(entry.task_texts) for entry in _entries_shown(workspace.epochs())}
    seen = {entry.id for entry in contract.board.entries if tuple(entry.task_texts) in read}
    holdout = choose_holdout(contract.board, contract.scoring.overfitting, name, seen=seen)
    return holdout, seen.intersection(holdout)


def new_epoch_name(workspace: Workspace, name: str | None) -> str:
    """Return the name after checking it, or the next of e0, e1, ... if none is given."""
    taken = {known.casefold() for known in workspace.epoch_ids()}
    if name is None:
        return next(f"e{n}" for n in itertools.count(len(taken)) if f"e{n}" not in taken)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ConfigError(
            f'"{name}" cannot name an epoch. Use up to 64 letters, digits, "_", "-" and ".".'
        )
    if name.casefold() in taken:
        raise ConfigError(f'there is already an epoch "{name}". Choose another name.')
    return name


def close_epoch(workspace: Workspace, epoch: Epoch, listener: Listener) -> None:
    """Make an epoch read-only and write its `analysis.md`, unless it is closed already."""
    if not epoch.config.closed_at:
        epoch.config.closed_at = now()
        files.write_text(epoch.folder / "analysis.md", analysis(epoch))
        workspace.update_lineage(epoch)
        epoch.save()
        listener(events.EpochClosed(workspace=workspace.folder, epoch=epoch.id))


def _retake_unused_baseline(epoch: Epoch, tree: Snapshot) -> None:
    """Replace a baseline that has never run, so that fixing a broken harness needs no new epoch."""
    config = epoch.config
    unused = not config.v0_parent and not epoch.rounds() and not any(epoch.runs.of(BASELINE))
    if unused and config.origin != tree.digest:
        epoch.add_generation(Experiment(generation_id=BASELINE, snapshot=tree.digest), tree)
        config.origin = tree.digest
        epoch.save()


def _rescope(snapshot: Snapshot, previous: Epoch, live: LiveProject) -> Snapshot:
    """Drop the trees that are no longer mutable, and take new ones from the working tree."""
    was = previous.config
    settings = live.project.settings
    new = {
        p: d
        for p, d in live.tree.files.items()
        if not in_scope(p, was.mutable_trees, was.mutable_files)
    }
    kept = {
        p: d
        for p, d in snapshot.files.items()
        if in_scope(p, settings.mutable_trees, settings.mutable_files)
    }
    return Snapshot(new | kept)


def _entries_shown(epochs: list[Epoch]) -> Iterator[Entry]:
    """Yield the entries whose text a proposer may have read in these epochs."""
    for epoch in epochs:
        if epoch.config.train_text_shown:
            yield from (e for e in epoch.board.entries if e.id not in epoch.config.holdout)
