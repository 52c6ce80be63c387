"""Finds the unfinished result that a command continues, if nothing has changed since."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from zicato._util import clock
from zicato._util.hashing import digest
from zicato._util.secrets import is_secret_name
from zicato.contract.identity import canonical_entry
from zicato.contract.loading import Contract
from zicato.contract.settings import PYPROJECT, Project
from zicato.engine.cache import run_conditions
from zicato.engine.evaluator import Version
from zicato.engine.working_tree_watch import TIME_BETWEEN_CHECKS
from zicato.errors import ConfigError
from zicato.jobs.packages import installed_packages
from zicato.jobs.used_files import paths_used
from zicato.running.checkouts.frozen import MAY_BE_LOGS, FrozenProject
from zicato.running.record import RunRecord
from zicato.running.server_pool import ServerPool
from zicato.source.git import repository_top
from zicato.source.snapshot import may_hold_keys
from zicato.workspace.results import ResultHeader, ResultPlan, Results, StoredResult

_CHOOSES_A_MODEL = re.compile(r"MODEL|DEPLOYMENT|TEMPERATURE")
"""The variables that are compared. Most others differ between two terminals."""
_BOARD = "the board"


class Unfinished(NamedTuple):
    """Holds an unfinished result of the same command. It is locked if nothing has `changed`."""

    result: StoredResult
    changed: list[str]


def run_inputs(
    project: Project, contract: Contract, frozen: FrozenProject, versions: Mapping[str, Version]
) -> dict[str, str]:
    """Return a hash of each thing that the runs are known beforehand to depend on."""
    settings = project.settings
    logs = {path for path in frozen.untracked if path.endswith(MAY_BE_LOGS)} - {settings.scoring}
    unused = {PYPROJECT, settings.brief, *frozen.ignored, *logs}
    inputs = {
        path: hashlib.sha256(data).hexdigest()
        for path, data in frozen.files.items()
        if path not in unused
    }
    # Correcting a key is how many outages end, so it must not cost the runs that were made.
    large = (path for path in frozen.linked if not may_hold_keys(path))
    inputs |= {path: digest(frozen.signatures[path][1:]) for path in large}
    inputs |= {
        f"the source or the settings of {name}": digest([version.snapshot.digest, version.harness])
        for name, version in versions.items()
    }
    inputs[_BOARD] = digest(list(map(canonical_entry, contract.board.entries)))
    inputs["the prices"] = digest(settings.model_dump(include={"prices"}))
    inputs |= {name: digest(part) for name, part in run_conditions(project, contract.board).items()}
    inputs["packages"] = digest(installed_packages(repository_top(project.root)))
    declared = {name for variant in settings.variants.values() for name in variant.env}
    inputs |= {
        f"the variable {name}": digest(value)
        for name, value in os.environ.items()
        if (name in declared or _CHOOSES_A_MODEL.search(name.upper())) and not is_secret_name(name)
    }
    return {name: value[:16] for name, value in inputs.items()}


class UsedFiles:
    """Adds to a result's plan the further files that its runs turn out to use."""

    def __init__(
        self, stored: StoredResult, pool: ServerPool, versions: Collection[Version]
    ) -> None:
        self._stored = stored
        self._pool = pool
        self._snapshots = [version.snapshot for version in versions]
        self._known = {*stored.plan.inputs, *(path for s in self._snapshots for path in s.files)}
        self._grader_files: set[str] = set()
        self._next_update = 0.0

    def note(self, record: RunRecord) -> None:
        """Take note of a run, and update the plan now and then, since the job may be killed."""
        self._grader_files.update(record.grader_imported, record.grader_read)
        if (started := clock.now()) >= self._next_update:
            self.update()
            self._next_update = started + TIME_BETWEEN_CHECKS * (clock.now() - started)

    def update(self) -> None:
        pool = self._pool
        plan = self._stored.plan
        paths = paths_used(pool, self._snapshots, self._grader_files).union(plan.files_used)
        stamps = {path: _stamp(pool.project.root / path) for path in paths - self._known}
        # A file that changes while the runs go on is their own state, such as a cache.
        used = {
            path: stamp
            for path, stamp in stamps.items()
            if stamp[1] <= pool.frozen.time_ns and not may_hold_keys(path)
        }
        if used != plan.files_used:
            self._stored.save_plan(plan.model_copy(update={"files_used": used}))


def find_unfinished(
    results: Results, header: ResultHeader, plan: ResultPlan, root: Path
) -> Unfinished | None:
    """Return the unfinished result that can be resumed or, if none can, the latest that cannot."""

    def command(of: ResultHeader) -> tuple[object, ...]:
        return of.variants, of.replicates, of.seed, of.regraded_from

    latest = None
    is_superseded = False
    for result in reversed(results.all()):
        with contextlib.suppress(ConfigError):  # A damaged result must not block new ones.
            if command(result.header) != command(header):
                continue
            changed = _changes(result.plan, plan, root)
            if result.plan.entries != plan.entries and _BOARD not in changed:
                continue  # It is of another selection.
            if result.header.is_finished:
                if not changed:
                    break  # What came before a whole new result has been given up.
                is_superseded = True
            elif not changed and result.try_lock():
                return Unfinished(result, [])
            elif changed and not is_superseded:
                latest = latest or Unfinished(result, changed)
    return latest


def _changes(before: ResultPlan, after: ResultPlan, root: Path) -> list[str]:
    names = {*before.inputs, *after.inputs}.difference(before.outputs, after.outputs)
    changed = {name for name in names if before.inputs.get(name) != after.inputs.get(name)}
    changed.update(path for path, old in before.files_used.items() if _stamp(root / path) != old)
    return sorted(changed)


def _stamp(path: Path) -> tuple[int, int]:
    """Return a file's size and time of change, or zeros. A large index is too slow to hash."""
    with contextlib.suppress(OSError):
        if path.is_file():
            return path.stat().st_size, path.stat().st_mtime_ns
    return 0, 0
