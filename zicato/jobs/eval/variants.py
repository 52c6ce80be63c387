"""Turns the names that a user gives into versions that can be run."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from zicato._util.text import count, one_line
from zicato.contract.settings import PYPROJECT, Project
from zicato.contract.variants import WORKTREE, VariantSpec
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve.ancestry import never_trained_on
from zicato.jobs.versions import FoundVersion, find_version
from zicato.mutation.patches import apply_patches
from zicato.mutation.point import as_number
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.running.callables import spec_problem
from zicato.running.record import Harness
from zicato.source.snapshot import Snapshot, in_scope, matches, take_snapshot
from zicato.workspace.store import Workspace

MAX_VARIANTS = 50
"""Each variant keeps a process that has imported the harness, for the whole job."""

Variants = Mapping[str, FoundVersion]
"""The variants by name. The first is the baseline."""


def load_variants(project: Project, names: Sequence[str], outputs: Collection[Path]) -> Variants:
    """Return the variants with these names, or with none the working tree. Raises `ConfigError`.

    A name that is given again gets a number, as in `small#2`.
    """
    if not names:
        return {WORKTREE: _find_source(project, WORKTREE, outputs)}
    if len(names) > MAX_VARIANTS:
        raise ConfigError(f"{len(names)} variants are more than the limit of {MAX_VARIANTS}.")
    variants = {}
    problems: list[str] = []
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        try:
            unique = f"{name}#{seen[name]}" if seen[name] > 1 else name
            variants[unique] = _load(project, name, outputs)
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*dict.fromkeys(problems))
    return variants


def identical_pairs(project: Project, variants: Variants) -> Iterator[tuple[str, str]]:
    """Yield each variant that has the source and the settings of an earlier one, with that one."""
    settings = project.settings
    unseen = [PYPROJECT, settings.board, settings.brief, settings.scoring, *settings.ignore]
    first_with: dict[tuple[str, Harness], str] = {}
    for name, (snapshot, harness, *_) in variants.items():
        seen = Snapshot(
            {path: data for path, data in snapshot.files.items() if not matches(path, unseen)},
            tuple(path for path in snapshot.absent if not matches(path, unseen)),
            snapshot.links,
        )
        variables = tuple(pair for pair in harness.variables if os.environ.get(pair[0]) != pair[1])
        identity = seen.digest, harness._replace(variables=variables)
        if (first := first_with.setdefault(identity, name)) != name:
            yield name, first


def training_cautions(project: Project, variants: Variants, entries: Sequence[str]) -> list[str]:
    """Return a caution for each generation that evolve chose by some of these entries."""
    cautions = []
    workspace = Workspace(project.workspace)
    for name, variant in variants.items():
        if (epoch := variant.epoch) and variant.snapshot.digest != epoch.config.origin:
            trained = epoch.board.by_id.keys() - never_trained_on(workspace, epoch)
            if shared := len(trained.intersection(entries)):
                cautions.append(
                    f"Evolve trained {name} on {count(shared, 'entry', 'entries')} of these "
                    f"{len(entries):,}, so it will probably do worse on new tasks than shown here"
                )
    return cautions


def _load(project: Project, name: str, outputs: Collection[Path]) -> FoundVersion:
    """Return the variant that a table defines or, if there is none, the source with this name."""
    tables = project.settings.variants
    if name in tables:
        return _from_table(project, name, tables[name], outputs)
    try:
        return _find_source(project, name, outputs)
    except ConfigError as error:
        raise ConfigError(
            f'there is no variant "{one_line(name, 80)}". {suggest(name, [WORKTREE, *tables])} '
            "A variant is worktree, a table under [tool.zicato.variants], a generation or a git "
            "ref.",
            *(f"  {problem}" for problem in error.problems),
        ) from None


def _find_source(project: Project, name: str, outputs: Collection[Path]) -> FoundVersion:
    if name == WORKTREE:
        return FoundVersion(take_snapshot(project), Harness.of(project.settings))
    return find_version(project, name, outputs=outputs)


def _from_table(
    project: Project, name: str, spec: VariantSpec, outputs: Collection[Path]
) -> FoundVersion:
    """Return a table's source, with the table's changes."""

    def problem(key: str, text: object) -> ConfigError:
        return ConfigError(f"{project.where('variants', name, key)}: {text}")

    try:
        source = _find_source(project, spec.source, outputs)
    except ConfigError as error:
        raise problem("source", error) from None
    for key in ("entrypoint", "harness_call_llm"):
        # The working tree says nothing of the modules that another source has.
        if spec.source == WORKTREE and (text := spec_problem(project, key, getattr(spec, key))):
            raise problem(key, text)
    try:
        snapshot = _with_points(project, source.snapshot, spec.points)
    except Refused as refusal:
        raise problem("points", refusal) from None
    harness = source.harness._replace(
        entrypoint=spec.entrypoint or source.harness.entrypoint,
        model=spec.harness_call_llm or source.harness.model,
        variables=tuple(sorted(spec.env.items())),
    )
    revision = source.revision and replace(source.revision, snapshot=snapshot)
    return source._replace(snapshot=snapshot, harness=harness, revision=revision)


def _with_points(project: Project, snapshot: Snapshot, contents: Mapping[str, str]) -> Snapshot:
    """Return the snapshot with new content in some mutation points. Raises `Refused`."""
    if not contents:
        return snapshot
    trees, patterns = project.settings.mutable_trees, project.settings.mutable_files
    files = snapshot.files
    mutable = Snapshot({path: files[path] for path in files if in_scope(path, trees, patterns)})
    surface = Surface.of_settings(project.settings)
    points = surface.points(mutable)

    def is_unchanged(name: str, content: str) -> bool:
        if (point := points.get(name)) is None:
            return False
        if point.is_number:
            return as_number(content) == as_number(point.content)
        return content == point.content or (point.kind, f"{content}\n") == ("code", point.content)

    patches = [
        Patch(mutation_id=name, new_content=content)
        for name, content in contents.items()
        if not is_unchanged(name, content)
    ]
    patched = apply_patches(mutable, patches, surface) if patches else mutable
    return replace(snapshot, files={**files, **patched.files})
