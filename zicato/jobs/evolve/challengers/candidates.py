"""Challengers that no proposer made: the user's changes, and the old champion after a rebase."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zicato._util.text import name_some
from zicato.contract.variants import WORKTREE
from zicato.engine.events import Listener, Notice, NoticeCode
from zicato.engine.options import Spell
from zicato.errors import ConfigError
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.mutation.merge import merge_champion
from zicato.source.revision import read_revision
from zicato.source.snapshot import Snapshot, in_scope, is_source
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE, GenerationSummary
from zicato.workspace.store import Workspace


@dataclass(frozen=True)
class UserCandidate:
    """A whole source that waits to enter a round as a challenger."""

    idea: str
    snapshot: Snapshot
    warning: str = ""


def load(checked: CheckedProject, sources: Sequence[str]) -> list[UserCandidate]:
    """Return a candidate for each source, without those that repeat an earlier one."""
    found: dict[str, UserCandidate] = {}
    for candidate in (_candidate(checked, source) for source in sources):
        found.setdefault(candidate.snapshot.digest, candidate)
    return list(found.values())


def _candidate(checked: CheckedProject, source: str) -> UserCandidate:
    """Return the mutable source of the working tree or of a git ref, as a candidate."""
    live = checked.live
    if source == WORKTREE:
        return UserCandidate("your change: the working tree", live.tree)
    revision = read_revision(live.project, source)
    settings = live.project.settings

    def mutable(path: str) -> bool:
        return in_scope(path, settings.mutable_trees, settings.mutable_files)

    files = revision.snapshot.files
    snapshot = Snapshot(
        {
            p: d
            for p, d in files.items()
            if p in live.tree.files or (mutable(p) and is_source(p, len(d)))
        }
    )
    checked.surface.points(snapshot)
    warning = ""
    if left := [path for path in revision.changed if path in files and path not in snapshot.files]:
        warning = (
            f"{source} also differs in {name_some(left)}. That is not mutable source, so the "
            "challenger runs without it."
        )
    return UserCandidate(f"your change: {source} ({revision.commit[:8]})", snapshot, warning)


def require_baseline(workspace: Workspace, spell: Spell) -> None:
    """Raise `ConfigError` if the working tree would become the baseline that it is to challenge."""
    if workspace.current() is None:
        raise ConfigError(
            f"{spell('candidate')}={WORKTREE}: there is no champion to challenge yet. Compare with "
            f"a commit by {spell('gate')}=HEAD, or run `zicato epoch new NAME` before you edit."
        )


def undecided(
    candidates: Sequence[UserCandidate],
    epoch: Epoch,
    known: Sequence[GenerationSummary],
    listener: Listener,
    spell: Spell,
) -> list[UserCandidate]:
    """Return the candidates that have no verdict yet. Raises `ConfigError` if that leaves none."""
    decided = {
        generation.snapshot: generation
        for generation in reversed(known)
        if generation.decision != "pending"
    }
    left = []
    problems = []
    for candidate in candidates:
        if twin := decided.get(candidate.snapshot.digest):
            fate = f"was {twin.decision}" if twin.decision else f"is the baseline of {epoch.id}"
            problems.append(
                f"{spell('candidate')} ({candidate.idea}): its mutable source is that of "
                f"{twin.id}, which {fate}. Change it, or compare two commits with {spell('gate')}."
            )
        else:
            left.append(candidate)
    if problems and not left:
        raise ConfigError(*problems)
    for problem in problems:
        listener(Notice(NoticeCode.CANDIDATE, problem))
    return left


def former_champion(
    workspace: Workspace, epoch: Epoch, checked: CheckedProject, listener: Listener
) -> list[UserCandidate]:
    """Return the old champion's change on top of the new baseline, in the round after a rebase."""
    if not epoch.config.rebased_from or epoch.config.rounds:
        return []
    name = epoch.config.rebased_from
    baseline = epoch.snapshot(BASELINE)
    snapshot, conflicts = merge_champion(
        workspace.ancestry(*workspace.generation(name)), baseline, checked.surface
    )
    for conflict in conflicts:
        text = f"{conflict}, so {name} enters without that change."
        listener(Notice(NoticeCode.CANDIDATE, text))
    if snapshot == baseline:
        return []
    return [UserCandidate(f"the change of the former champion, {name}", snapshot)]
