"""Challengers that no proposer made: the user's own change, and a champion after a rebase."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zicato._util.text import name_some
from zicato.engine.events import Listener
from zicato.errors import ConfigError
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.mutation.merge import transplant
from zicato.report.terminal.text import Line
from zicato.source.revision import read_revision
from zicato.source.snapshot import Snapshot, in_scope, is_source
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE, GenerationSummary
from zicato.workspace.store import Workspace


@dataclass(frozen=True)
class UserCandidate:
    idea: str
    snapshot: Snapshot
    warning: str = ""


def candidates(checked: CheckedProject, sources: Sequence[str]) -> list[UserCandidate]:
    """Return an entrant for each source, less those that repeat an earlier one."""
    found: dict[str, UserCandidate] = {}
    for entrant in (_candidate(checked, source) for source in sources):
        found.setdefault(entrant.snapshot.digest, entrant)
    return list(found.values())


def _candidate(checked: CheckedProject, source: str) -> UserCandidate:
    """`source` is `worktree` or a git ref. Only the mutable source is taken."""
    live = checked.live
    if source == "worktree":
        return UserCandidate("your change: the working tree", live.tree)
    revision, settings = read_revision(live.project, source), live.project.settings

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
        warning = f"{source} also differs in {name_some(left)}, which a generation does not hold."
    return UserCandidate(f"your change: {source} ({revision.commit[:8]})", snapshot, warning)


def require_baseline(workspace: Workspace) -> None:
    """Or the working tree would become the very baseline that it is meant to challenge."""
    if workspace.current() is None:
        raise ConfigError(
            "--zicato-candidate=worktree: there is no champion to challenge yet. Compare with a "
            "commit by --zicato-gate=HEAD, or run `zicato epoch new NAME` before you edit."
        )


def undecided(
    entrants: Sequence[UserCandidate],
    epoch: Epoch,
    known: Sequence[GenerationSummary],
    listener: Listener,
) -> list[UserCandidate]:
    """Return the entrants that have no verdict yet. Raises `ConfigError` if that leaves none."""
    decided = {kin.snapshot: kin for kin in reversed(known) if kin.decision != "pending"}
    left, problems = [], []
    for entrant in entrants:
        if twin := decided.get(entrant.snapshot.digest):
            fate = f"was {twin.decision}" if twin.decision else f"is the baseline of {epoch.id}"
            problems.append(
                f"--zicato-candidate ({entrant.idea}): its mutable source is that of {twin.id}, "
                f"which {fate}. Change it, or compare two commits with --zicato-gate."
            )
        else:
            left.append(entrant)
    if problems and not left:
        raise ConfigError(*problems)
    for problem in problems:
        listener(Line(problem, "warning"))
    return left


def former_champion(
    workspace: Workspace, epoch: Epoch, checked: CheckedProject, listener: Listener
) -> list[UserCandidate]:
    """In a rebased epoch's first round, the old champion's change on top of the new baseline."""
    if not epoch.config.rebased_from or epoch.config.rounds:
        return []
    name, baseline = epoch.config.rebased_from, epoch.snapshot(BASELINE)
    snapshot, conflicts = transplant(
        workspace.line(*workspace.generation(name)), baseline, checked.surface
    )
    for conflict in conflicts:
        listener(Line(f"{conflict}, so {name} enters without that change.", "warning"))
    if snapshot == baseline:
        return []
    return [UserCandidate(f"the change of the former champion, {name}", snapshot)]
