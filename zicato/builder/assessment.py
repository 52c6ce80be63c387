"""Predicts what applying a draft would do: its errors, its cost, and its effect on the epoch.

The answers come from the same planning code that evolve uses, so the two cannot disagree.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ValidationError

from zicato._util.hashing import digest
from zicato.builder import project_modules
from zicato.builder.draft import Draft, Json, Rejected
from zicato.builder.preflight import FULL_SWEEPS
from zicato.contract.settings import Project, Settings
from zicato.engine.options import Caps
from zicato.errors import ConfigError
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.plan import Plan, Structures
from zicato.jobs.evolve.project_checks import check_pools, require_points
from zicato.report.estimate import estimate_sentences, find_basis
from zicato.report.terminal.cost import cost_warnings
from zicato.workspace.epoch import Epoch
from zicato.workspace.health import margin_findings
from zicato.workspace.records import NoiseFloor


@dataclass(kw_only=True)
class Assessment:
    """Holds the predictions for one draft. A draft with errors cannot be applied."""

    errors: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    """Each has a `message` and a `severity`: warn, or refuse. Neither blocks an apply."""
    cost: Json | None = None
    contract_hash: str | None = None
    epoch: str | None = None
    """The id of the current epoch."""
    rolls_epoch: bool = False
    changed: list[str] = field(default_factory=list)
    """The parts of the contract that differ from the current epoch's."""
    outdated: list[str] = field(default_factory=list)
    """The parts in which an edit of the draft conflicts with one of the live files."""

    def warn(self, *messages: str, severity: str = "warn") -> None:
        self.warnings += [{"severity": severity, "message": message} for message in messages]


class _DraftProject(Project):
    """Stands for the project with the draft's settings in place of those in its file."""

    def where(self, key: str, *inner: str) -> str:
        """Return only the key for an overridden setting, since no file or command line has it."""
        return key if key in self.flags else super().where(key, *inner)


def assess(
    project: Project,
    draft: Draft,
    structures: Structures,
    preflight: Json | None,
    max_runs: int | None,
) -> Assessment:
    """Return the assessment of a draft.

    `preflight` is what was measured for its board. If None, the current epoch's noise is used.
    """
    project_modules.unload(project.root)  # Graders may have been written since the last import.
    try:
        project = _with_proposer(project, draft.proposer)
        plan = Plan(project, EvolveOptions(draft=draft.texts, caps=Caps(runs=max_runs)), structures)
        live = plan.checked.live
        _, pool_warnings = check_pools(plan.checked, live.tree)
    except ConfigError as error:
        return Assessment(errors=list(error.problems))
    current = plan.workspace.current()
    continued = plan.find_epoch()  # None if the next evolve would start a new epoch
    rolls_epoch = current is not None and continued is None
    cost = plan.cost(continued)
    basis = find_basis(plan.workspace, project.settings.concurrency or 1)
    extra_costs: dict[str, Any] = {
        "gain_runs": plan.gain_runs(continued),
        "proposer_calls": plan.proposer_calls(cost.slots),
        "preflight_runs": FULL_SWEEPS * len(plan.round_config(continued).split.train),
        "dollars_and_time": list(estimate_sentences(cost, basis)),
    }
    assessment = Assessment(
        cost=asdict(cost) | extra_costs,
        contract_hash=digest(live.components),
        epoch=current.id if current else None,
        rolls_epoch=rolls_epoch,
        changed=live.changed_since(current) if current and rolls_epoch else [],
    )
    same_board = None if "board" in assessment.changed else current
    replicates = plan.contract.scoring.tournament.resolved.replicates
    floor = _noise_floor(preflight, same_board, replicates)
    for finding in margin_findings(plan.contract.scoring, floor):
        assessment.warn(f"{finding.summary} {finding.remedy}", severity="refuse")
    if floor is None and plan.contract.scoring.by_margin_alone:
        assessment.warn(
            "A single comparison decides each promotion, and its noise is not known. "
            "Run the preflight, or repeat runs until the result is clear (sequential_gate)."
        )
    notes = [
        *plan.checked.warnings,
        *pool_warnings,
        *(warning.text for warning in cost_warnings(cost, max_runs)),
    ]
    assessment.warn(*notes)
    try:
        require_points(plan.checked, live.tree)
    except ConfigError as error:
        assessment.warn(f"evolve cannot run: {error}")
    return assessment


def _noise_floor(preflight: Json | None, epoch: Epoch | None, replicates: int) -> NoiseFloor | None:
    """Return the noise of a duel with this many replicates, if it is known.

    Noise that was measured with more replicates grows with fewer. With more, it may not shrink,
    since runs that are made together can move together.
    """
    if preflight and "replicates" in preflight:
        noise = {key: preflight[key] for key in ("delta_std", "max_abs_delta")}
        floor, measured_with = NoiseFloor(generation="", sweeps=0, **noise), preflight["replicates"]
    elif epoch and epoch.config.noise_floor:
        floor = epoch.config.noise_floor
        measured_with = epoch.scoring.tournament.resolved.replicates
    else:
        return None
    if replicates > measured_with:
        return None
    factor = math.sqrt(measured_with / replicates)
    return floor.model_copy(update={"delta_std": floor.delta_std * factor})


def _with_proposer(project: Project, proposer: str) -> Project:
    """Return the project with another `proposer` setting. Raises `ConfigError`."""
    try:
        # Checked here, because `reloaded` would attribute an error to the command line.
        Settings.model_validate(project.settings.model_dump() | {"proposer": proposer})
    except ValidationError as error:
        raise Rejected.invalid(error) from None
    return _DraftProject(**vars(project.reloaded(proposer=proposer)))
