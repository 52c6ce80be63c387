"""Builds the two sides of the CI gate, and finds what keeps them from being compared."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from zicato.contract.settings import Project
from zicato.jobs.gate.fixture_changes import changed_variable_sources
from zicato.running.checkouts.sibling_directories import sibling_of
from zicato.source.diff import unified_diff
from zicato.source.revision import Revision
from zicato.source.snapshot import Snapshot, is_source, may_hold_keys, mutable_source, read_files


@dataclass(frozen=True)
class Sides:
    """The source of the base and of the head, and the files in which they differ."""

    base: Snapshot
    head: Snapshot
    changed: list[str]
    """The files that differ, in the project and in the siblings it can reach. None is ignored."""
    out_of_reach: list[str]
    """The repository's other files that differ."""

    def diff(self) -> str:
        """Return the change to the source files. One whose name suggests keys is left out."""
        paths = [path for path in self.changed if is_source(path, 0) and not may_hold_keys(path)]
        # The head lacks a file that is too large to be source, but has not deleted it.
        paths = [path for path in paths if path in self.head.files or path in self.head.absent]
        before, after = (
            Snapshot({path: side.files[path] for path in paths if path in side.files})
            for side in (self.base, self.head)
        )
        return unified_diff(before, after).decode(errors="replace")


def make_sides(
    project: Project, revision: Revision, siblings: Callable[[], Collection[str]]
) -> Sides:
    """Return what each side has in place of the frozen project's files."""
    root = project.root

    def is_reached(path: str) -> bool:
        sibling = sibling_of(path)
        return not sibling or not os.path.lexists(root / sibling) or sibling in siblings()

    relevant = set(revision.changed).difference(revision.ignored)
    changed = sorted(filter(is_reached, relevant))
    out_of_reach = relevant.difference(changed)
    base = revision.snapshot.without(out_of_reach)
    files = (p for p in changed if (root / p).is_file() and not (root / p).is_symlink())
    source = [path for path in files if is_source(path, (root / path).stat().st_size)]
    head = Snapshot(
        read_files(project, {*mutable_source(project), *source}),
        tuple(path for path in changed if not os.path.lexists(root / path)),
    )
    return Sides(base, head, changed, sorted(out_of_reach))


def obstacles(project: Project, revision: Revision, sides: Sides) -> Iterator[str]:
    """Yield each reason why the base cannot be run as the commit has it."""
    for path in revision.unreadable:
        if sibling_of(path) not in map(sibling_of, sides.out_of_reach):
            yield (
                f"the submodule {path} lacks the commit that the base has for it. "
                f"Fetch its history: git -C {path} fetch --unshallow"
            )
    for path in changed_variable_sources(project, revision):
        yield (
            f"{path} changes the environment variables that pytest sets up. It loads only the "
            "working tree's version, so both sides would get the new values. Set them in the "
            "harness's own code, which each side has its own version of."
        )
