"""Finds a version of the harness by the name that a user gives it."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.jobs.gate.contract_changes import settings_at
from zicato.running.record import Harness
from zicato.source.revision import Revision, read_revision
from zicato.source.snapshot import Snapshot
from zicato.workspace.epoch import Epoch
from zicato.workspace.store import Workspace


class FoundVersion(NamedTuple):
    """Holds a version's source and how to call it, with the commit or the epoch that it is from."""

    snapshot: Snapshot
    harness: Harness
    revision: Revision | None = None
    epoch: Epoch | None = None


def find_version(project: Project, name: str, *, outputs: Collection[Path] = ()) -> FoundVersion:
    """Return the stored generation with this name or, if there is none, the git ref.

    `outputs` are the files that this command writes. Raises `ConfigError`.
    """
    problems: list[str] = []
    if re.fullmatch(r"(.+:)?v\d+", name):
        try:
            epoch, generation = Workspace(project.workspace).generation(name)
            harness = Harness.of(project.settings)._replace(entrypoint=epoch.config.entrypoint)
            return FoundVersion(epoch.snapshot(generation), harness, epoch=epoch)
        except ConfigError as error:
            if ":" in name:  # No git ref has a colon.
                raise
            problems += error.problems
    try:
        revision = read_revision(project, name, outputs=outputs)
    except ConfigError as error:
        raise ConfigError(*problems, *error.problems) from None
    return FoundVersion(revision.snapshot, Harness.of(settings_at(project, revision)), revision)
