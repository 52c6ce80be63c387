"""Making the proposer that the settings name, with its critic."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

from zicato._util.redaction import Redactor
from zicato.contract.models import provider_of
from zicato.engine.scheduler import Scheduler
from zicato.jobs.evolve.challengers.best_of_n import ProposerSetup
from zicato.jobs.evolve.challengers.sampling import Caller
from zicato.jobs.evolve.challengers.validation import ProposalValidator
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.mutation.pools import Pool
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.proposers.command import CommandProposer
from zicato.proposing.proposers.custom import CustomProposer
from zicato.proposing.proposers.model import ModelProposer
from zicato.proposing.proposers.search import SearchProposer
from zicato.proposing.request import Proposer
from zicato.proposing.visibility.leakage import LeakageCheck
from zicato.running.server_pool import ServerPool


@contextlib.contextmanager
def create_proposer(
    checked: CheckedProject, pools: Mapping[str, Pool], pool: ServerPool, launcher: Scheduler
) -> Iterator[ProposerSetup]:
    spec, contract = checked.live.proposer, checked.live.contract
    quality, model = contract.scoring.proposer_quality, pool.project.settings.auxiliary_call_llm
    redact = Redactor(os.environ, pool.project.root)
    # Search writes numbers, choices and pool rows, and no text of its own.
    pasting = None if spec.kind == "search" else LeakageCheck(contract.board.entries, pools)
    with contextlib.closing(ProposerProcesses(pool, spec, launcher.ledger)) as remote:
        proposer: Proposer
        match spec.kind:
            case "search":
                proposer = SearchProposer(pools)
            case "llm" | "skills":
                proposer = ModelProposer(remote, spec.skills, native=bool(provider_of(model or "")))
            case "command":
                proposer = CommandProposer(remote, spec.argv, checked.surface)
            case "agent" | "function":
                proposer = CustomProposer(remote, spec.skills)
        critic = (
            remote
            if spec.capabilities.uses_best_of_n and quality.critique_enabled and model
            else None
        )
        vetter = ProposalValidator(checked.surface, pasting, redact)
        yield ProposerSetup(spec, quality, proposer, critic, vetter, Caller(launcher, redact))
