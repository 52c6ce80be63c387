"""What a draft would mean: its faults, its cost, and its epoch. Evolve's own plan says so."""

from __future__ import annotations

import importlib
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato._util.hashing import digest
from zicato.builder.draft import Draft, Json
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.jobs.audit.job import PROBE_SWEEPS
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.plan import Plan, Structures
from zicato.jobs.evolve.project_checks import check_pools, require_points
from zicato.report.terminal.cost import cost_warnings
from zicato.workspace.health import margin_findings
from zicato.workspace.records import NoiseFloor

PREFLIGHT_SWEEPS, PREFLIGHT_POINTS = 5, 3


@dataclass
class Assessment:
    errors: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    """Each has a `message` and a `severity`: warn, or refuse. Neither blocks an apply."""
    cost: Json | None = None
    contract_hash: str | None = None
    epoch: str | None = None
    """The current one."""
    rolls_epoch: bool = False
    changed: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """The parts whose live files have changed since the draft began."""

    def warn(self, *messages: str, severity: str = "warn") -> None:
        self.warnings += [{"severity": severity, "message": message} for message in messages]


def assess(
    project: Project, draft: Draft, structures: Structures, floor: NoiseFloor | None
) -> Assessment:
    """`floor` is the draft's own. Without one, that of the current epoch stands in."""
    _forget_imports(project)
    try:
        project = project.reloaded(proposer=draft.proposer)
        plan = Plan(project, EvolveOptions(draft=draft.texts), structures)
        live, warnings = plan.checked.live, check_pools(plan.checked, plan.checked.live.tree)[1]
    except ConfigError as error:
        return Assessment([problem.replace("command line: ", "") for problem in error.problems])
    current, going_on = plan.workspace.current(), plan.find_epoch()
    cost, terms = plan.cost(going_on), plan.round_config(going_on)
    sweeps = PREFLIGHT_SWEEPS + PROBE_SWEEPS * PREFLIGHT_POINTS
    more: dict[str, Any] = {
        "gain_runs": plan.gain_runs(going_on),
        "proposer_calls": plan.proposer_calls(cost.slots),
        "preflight_runs": sweeps * len(terms.split.train),
    }
    found = Assessment(
        cost=asdict(cost) | more,
        contract_hash=digest(live.components),
        epoch=current.id if current else None,
        rolls_epoch=bool(current and not going_on),
        changed=live.changed_since(current) if current and not going_on else [],
    )
    floor = floor or (current.config.noise_floor if current else None)
    for finding in margin_findings(plan.contract.scoring, floor):
        found.warn(f"{finding.summary} {finding.remedy}", severity="refuse")
    if floor is None and plan.contract.scoring.by_margin_alone:
        found.warn(
            "One duel decides, and its noise is unknown. Run preflight, or use sequential_gate."
        )
    notes = [*plan.checked.warnings, *warnings, *(x.text for x in cost_warnings(cost, None))]
    found.warn(*(note.replace("command line: ", "") for note in notes))
    try:
        require_points(plan.checked, live.tree)
    except ConfigError as error:
        found.warn(f"evolve cannot run: {error}")
    return found


def _forget_imports(project: Project) -> None:
    """So that a grader which was written after the server started is found."""
    for name, module in list(sys.modules.items()):
        file = str(vars(module).get("__file__")) if type(module) is type(sys) else ""
        is_ours = name.partition(".")[0] in ("zicato", "pytest_zicato", "__main__")
        if file.startswith(f"{project.root}/") and "site-packages" not in file and not is_ours:
            del sys.modules[name]
    importlib.invalidate_caches()
