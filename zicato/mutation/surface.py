"""Lists the mutation points of a whole snapshot, and says which of them may not be patched."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from zicato.contract.brief import forbidden_ids
from zicato.contract.loading import Contract
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.mutation.markers import MarkedFile, read_markers
from zicato.mutation.point import Point
from zicato.source.snapshot import Snapshot, matches


@dataclass(frozen=True)
class Surface:
    """Decides where a snapshot may change."""

    mutable_files: Sequence[str] = ()
    """Glob patterns for the files that are each one point."""
    forbidden: Collection[str] = ()
    """Ids that the brief forbids."""
    grader_files: Collection[str] = ()
    """The files that define a grader, a scoring plugin or a marked test."""

    @classmethod
    def of(cls, project: Project, contract: Contract) -> Surface:
        """Return the surface that a project's settings and contract define."""
        graders = {
            file.relative_to(project.root).as_posix()
            for files in contract.sources.values()
            for file in files
            if file.is_relative_to(project.root)
        }
        return cls(project.settings.mutable_files, forbidden_ids(contract.texts.brief), graders)

    def read(self, path: str, data: bytes) -> MarkedFile:
        """Return the markers and points of one file."""
        return read_markers(path, data, whole=matches(path, self.mutable_files))

    def points(self, snapshot: Snapshot) -> dict[str, Point]:
        """Return every point by id, or raise `ConfigError` with the problems of all files."""
        points: dict[str, Point] = {}
        problems: list[str] = []
        for path, data in sorted(snapshot.files.items()):
            try:
                marked = self.read(path, data)
            except ConfigError as error:
                problems += error.problems
                continue
            for point in marked.points:
                if (first := points.setdefault(point.id, point)) is not point:
                    problems.append(
                        f"{point.where}: {first.path}:{first.line} has the same id. Rename one."
                    )
        if problems:
            raise ConfigError(*problems)
        return points

    def size(self, snapshot: Snapshot) -> int:
        """Return how many characters of text the snapshot's points hold."""
        return sum(
            len(point.content)
            for path, data in snapshot.files.items()
            for point in self.read(path, data).outermost
            if not point.is_number
        )

    def why_forbidden(self, point: Point) -> str | None:
        """Return why a point may not be patched, or None if it may."""
        if point.id in self.forbidden:
            return "forbidden by the brief"
        return "in a file that grades" if point.path in self.grader_files else None

    def patchable_points(self, snapshot: Snapshot) -> dict[str, Point]:
        """Return the points that may be patched, by id."""
        return {name: p for name, p in self.points(snapshot).items() if not self.why_forbidden(p)}
