"""Predicts what applying a draft would do: its errors, its cost, and its effect on the epoch.

The answers come from the same planning code that evolve uses, so the two cannot disagree.
"""

from __future__ import annotations

import importlib
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ValidationError

from zicato._util.hashing import digest
from zicato.builder.draft import Draft, Json, Rejected
from zicato.contract.settings import Project, Settings
from zicato.errors import ConfigError
from zicato.jobs.audit.job import PROBE_SWEEPS
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.plan import Plan, Structures
from zicato.jobs.evolve.project_checks import check_pools, require_points
from zicato.report.terminal.cost import cost_warnings
from zicato.workspace.health import margin_findings
from zicato.workspace.records import NoiseFloor

PREFLIGHT_SWEEPS = 5
"""Passes over the train entries that measure noise. More passes cost more, but vary less."""
PREFLIGHT_POINTS = 3
"""How many mutation points a preflight degrades, to see whether the board notices."""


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
    """The parts whose live files have changed since the draft was made."""

    def warn(self, *messages: str, severity: str = "warn") -> None:
        self.warnings += [{"severity": severity, "message": message} for message in messages]


class _DraftProject(Project):
    """Stands for the project with the draft's settings in place of those in its file."""

    def where(self, key: str, *inner: str) -> str:
        """Return only the key for an overridden setting, since no file or command line has it."""
        return key if key in self.flags else super().where(key)


def assess(
    project: Project, draft: Draft, structures: Structures, floor: NoiseFloor | None
) -> Assessment:
    """Return the assessment of a draft.

    `floor` is the noise that a preflight measured for it. If None, the current epoch's is used.
    """
    _forget_imports(project)
    try:
        project = _with_proposer(project, draft.proposer)
        plan = Plan(project, EvolveOptions(draft=draft.texts), structures)
        live = plan.checked.live
        _, pool_warnings = check_pools(plan.checked, live.tree)
    except ConfigError as error:
        return Assessment(errors=list(error.problems))
    current = plan.workspace.current()
    continued = plan.find_epoch()  # None if the next evolve would start a new epoch
    rolls_epoch = current is not None and continued is None
    cost = plan.cost(continued)
    sweeps = PREFLIGHT_SWEEPS + PROBE_SWEEPS * PREFLIGHT_POINTS
    extra_costs: dict[str, Any] = {
        "gain_runs": plan.gain_runs(continued),
        "proposer_calls": plan.proposer_calls(cost.slots),
        "preflight_runs": sweeps * len(plan.round_config(continued).split.train),
    }
    assessment = Assessment(
        cost=asdict(cost) | extra_costs,
        contract_hash=digest(live.components),
        epoch=current.id if current else None,
        rolls_epoch=rolls_epoch,
        changed=live.changed_since(current) if current and rolls_epoch else [],
    )
    floor = floor or (current.config.noise_floor if current else None)
    for finding in margin_findings(plan.contract.scoring, floor):
        assessment.warn(f"{finding.summary} {finding.remedy}", severity="refuse")
    if floor is None and plan.contract.scoring.by_margin_alone:
        assessment.warn(
            "A single duel decides each promotion, and its noise has not been measured. "
            "Run preflight, or turn on sequential_gate."
        )
    notes = [
        *plan.checked.warnings,
        *pool_warnings,
        *(warning.text for warning in cost_warnings(cost, None)),
    ]
    assessment.warn(*notes)
    try:
        require_points(plan.checked, live.tree)
    except ConfigError as error:
        assessment.warn(f"evolve cannot run: {error}")
    return assessment


def _with_proposer(project: Project, proposer: str) -> Project:
    """Return the project with another `proposer` setting. Raises `ConfigError`."""
    try:
        # Checked here, because `reloaded` would attribute an error to the command line.
        Settings.model_validate(project.settings.model_dump() | {"proposer": proposer})
    except ValidationError as error:
        raise Rejected.invalid(error) from None
    return _DraftProject(**vars(project.reloaded(proposer=proposer)))


def _forget_imports(project: Project) -> None:
    """Unload the project's modules, so that graders written since the last import are found."""
    for name, module in list(sys.modules.items()):
        file = str(vars(module).get("__file__")) if type(module) is type(sys) else ""
        is_ours = name.partition(".")[0] in ("zicato", "pytest_zicato", "__main__")
        if file.startswith(f"{project.root}/") and "site-packages" not in file and not is_ours:
            del sys.modules[name]
    importlib.invalidate_caches()
