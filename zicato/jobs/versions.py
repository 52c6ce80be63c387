"""Finds a version of the harness by the name that a user gives it."""

from __future__ import annotations

import re

from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.jobs.gate.contract_changes import settings_at
from zicato.running.record import Harness
from zicato.source.revision import read_revision
from zicato.source.snapshot import Snapshot
from zicato.workspace.store import Workspace


def find_generation(project: Project, name: str) -> tuple[Snapshot, Harness]:
    """Return the stored generation with this name or, if there is none, the git ref."""
    problems: list[str] = []
    if re.fullmatch(r"(.+:)?v\d+", name):
        try:
            epoch, generation = Workspace(project.workspace).generation(name)
            harness = Harness.of(project.settings)._replace(entrypoint=epoch.config.entrypoint)
            return epoch.snapshot(generation), harness
        except ConfigError as error:
            problems += error.problems
    try:
        revision = read_revision(project, name)
    except ConfigError as error:
        raise ConfigError(*problems, *error.problems) from None
    return revision.snapshot, Harness.of(settings_at(project, revision))
