"""Lists the mutation points of a whole snapshot, and says which of them may not be patched."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from zicato.contract.brief import forbidden_ids
from zicato.contract.loading import Contract
from zicato.contract.points import PointSpec
from zicato.contract.settings import Project, Settings
from zicato.errors import ConfigError
from zicato.mutation.attributes import attribute_problems
from zicato.mutation.declared import declared_point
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
    declared: Mapping[str, PointSpec] = field(default_factory=dict)
    """The points that the settings declare. A snapshot in which one cannot be found lacks it."""

    @classmethod
    def of_settings(cls, settings: Settings) -> Surface:
        """Return the surface in which no point is forbidden."""
        return cls(settings.mutable_files, declared=settings.points)

    @classmethod
    def of(cls, project: Project, contract: Contract) -> Surface:
        """Return the surface that a project's settings and contract define."""
        graders = {
            file.relative_to(project.root).as_posix()
            for files in contract.sources.values()
            for file in files
            if file.is_relative_to(project.root)
        }
        settings = project.settings
        return cls(
            settings.mutable_files, forbidden_ids(contract.texts.brief), graders, settings.points
        )

    def read(self, path: str, data: bytes) -> MarkedFile:
        """Return the markers and points of one file."""
        marked = read_markers(path, data, whole=matches(path, self.mutable_files))
        for name, spec in self.declared.items():
            if spec.file == path and not marked.is_grading:
                with contextlib.suppress(ValueError):
                    points = [*marked.points, declared_point(name, spec, data)]
                    marked = replace(marked, points=points)
        return marked

    def check(self, project: Project, tree: Snapshot) -> list[str]:
        """Return the warnings about the working tree's points, or raise `ConfigError`."""
        points = self.points(tree)
        problems = [
            f"{project.where('points', *name.split('.'))}: {problem}"
            for name in self.declared
            for problem in self._declaration_problems(name, tree, points)
        ]
        if problems:
            raise ConfigError(*problems)
        return [
            text for path, data in tree.files.items() for text in self.read(path, data).warnings
        ]

    def _declaration_problems(
        self, name: str, tree: Snapshot, points: Mapping[str, Point]
    ) -> Iterator[str]:
        spec = self.declared[name]
        if spec.file not in tree.files:
            yield f'"{spec.file}" is no file of mutable_trees. Check the path, or add it there.'
            return
        try:
            point = declared_point(name, spec, tree.files[spec.file])
        except ValueError as error:
            yield str(error)
            return
        yield from attribute_problems(point)
        if name not in points:
            yield f"{spec.file} is marked zicato:grading, so nothing in it may change."
        for other in points.values():
            if other.id != name and (other.path, other.extent) == (point.path, point.extent):
                yield f'"{other.id}" covers the same text. Remove one.'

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
