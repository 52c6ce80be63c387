"""Finds the unfinished result that a command continues, if nothing has changed since."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from zicato._util.hashing import digest
from zicato.contract.identity import canonical_entry
from zicato.contract.loading import Contract
from zicato.contract.settings import PYPROJECT, Project
from zicato.engine.cache import run_conditions
from zicato.engine.evaluator import Version
from zicato.running.checkouts.frozen import FrozenProject
from zicato.source.snapshot import may_hold_keys
from zicato.workspace.results import ResultHeader, ResultPlan, Results, StoredResult

_CHOOSES_A_MODEL = re.compile(r"MODEL|DEPLOYMENT|TEMPERATURE")
"""The variables that are compared. Most others differ between two terminals, or hold a key."""


class Unfinished(NamedTuple):
    """Holds an unfinished result of the same command. It is locked if nothing has `changed`."""

    result: StoredResult
    changed: list[str]


def run_inputs(
    project: Project, contract: Contract, frozen: FrozenProject, versions: Mapping[str, Version]
) -> dict[str, str]:
    """Return a hash of each thing that the runs are known to depend on."""
    settings = project.settings
    inputs = {
        path: hashlib.sha256(data).hexdigest()
        for path, data in frozen.files.items()
        if path not in (PYPROJECT, settings.brief)
    }
    # Correcting a key is how many outages end, so it must not cost the runs that were made.
    large = (path for path in frozen.linked if not may_hold_keys(path))
    inputs |= {path: digest(frozen.signatures[path][1:]) for path in large}
    inputs |= {
        f"the source or the settings of {name}": digest([version.snapshot.digest, version.harness])
        for name, version in versions.items()
    }
    inputs["the board"] = digest(list(map(canonical_entry, contract.board.entries)))
    inputs["the prices"] = digest(settings.model_dump(include={"prices"}))
    inputs |= {name: digest(part) for name, part in run_conditions(project, contract.board).items()}
    declared = {name for variant in settings.variants.values() for name in variant.env}
    inputs |= {
        f"the variable {name}": digest(value)
        for name, value in os.environ.items()
        if (name in declared or _CHOOSES_A_MODEL.search(name.upper()))
        and not re.search("KEY|TOKEN|SECRET|PASSWORD", name.upper())
    }
    return {name: value[:16] for name, value in inputs.items()}


def find_unfinished(results: Results, header: ResultHeader, plan: ResultPlan) -> Unfinished | None:
    """Return the unfinished result that can be resumed or, if none can, the latest that cannot."""

    def command(of: ResultHeader) -> tuple[object, ...]:
        return of.variants, of.replicates, of.seed, of.regraded_from

    latest = None
    is_superseded = False
    for result in reversed(results.all()):
        if command(result.header) != command(header) or result.plan.entries != plan.entries:
            continue
        changed = _changes(result.plan, plan)
        if result.header.is_finished:
            if not changed:
                break  # What came before a whole new result has been given up.
            is_superseded = True
        elif not changed and result.try_lock():
            return Unfinished(result, [])
        elif changed and not is_superseded:
            latest = latest or Unfinished(result, changed)
    return latest


def _changes(before: ResultPlan, after: ResultPlan) -> list[str]:
    names = {*before.inputs, *after.inputs}.difference(before.outputs, after.outputs)
    return sorted(name for name in names if before.inputs.get(name) != after.inputs.get(name))
