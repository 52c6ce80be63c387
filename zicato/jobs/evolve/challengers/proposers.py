"""Creates the proposer that the settings name, with all that is needed to use it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from zicato._util.redaction import Redactor
from zicato.contract.models import provider_of
from zicato.contract.proposer import ProposerSpec
from zicato.contract.scoring import ProposerQuality
from zicato.engine.job import Execution
from zicato.jobs.evolve.challengers.sampling import Caller
from zicato.jobs.evolve.challengers.validation import ProposalValidator
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.mutation.example_pools import Pool
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.proposers.command import CommandProposer
from zicato.proposing.proposers.custom import CustomProposer
from zicato.proposing.proposers.model import ModelProposer
from zicato.proposing.proposers.search import SearchProposer
from zicato.proposing.request import Proposer
from zicato.proposing.visibility.leakage import LeakageCheck


@dataclass(frozen=True, kw_only=True)
class ProposerSetup:
    """The proposer of an invocation, its critic, and the checks on what they return."""

    spec: ProposerSpec
    quality: ProposerQuality
    proposer: Proposer
    critic: ProposerProcesses | None
    validator: ProposalValidator
    caller: Caller


@contextlib.contextmanager
def create_proposer(
    checked: CheckedProject, pools: Mapping[str, Pool], execution: Execution
) -> Iterator[ProposerSetup]:
    """Provide the proposer, and end its processes afterwards."""
    spec = checked.live.proposer
    contract = checked.live.contract
    quality = contract.scoring.proposer_quality
    servers = execution.runner.pool
    model = servers.project.settings.auxiliary_call_llm
    redact = Redactor(os.environ, servers.project.root)
    leakage = LeakageCheck(contract.board.entries, pools) if spec.capabilities.writes_text else None
    has_critic = spec.capabilities.uses_best_of_n and quality.critique_enabled and model
    with contextlib.closing(ProposerProcesses(servers, spec, execution.budget)) as processes:
        proposer: Proposer
        match spec.kind:
            case "search":
                proposer = SearchProposer(pools)
            case "llm" | "skills":
                native = bool(provider_of(model or ""))
                proposer = ModelProposer(processes, spec.skills, native=native)
            case "command":
                proposer = CommandProposer(processes, spec.argv, checked.surface)
            case "agent" | "function":
                proposer = CustomProposer(processes, spec.skills)
        yield ProposerSetup(
            spec=spec,
            quality=quality,
            proposer=proposer,
            critic=processes if has_critic else None,
            validator=ProposalValidator(checked.surface, leakage, redact),
            caller=Caller(execution, redact),
        )
