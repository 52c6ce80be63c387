"""Making the proposer that the settings name, with its critic."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

from zicato.contract.models import provider_of
from zicato.evolve.casting import Staff
from zicato.evolve.checkup import Checked
from zicato.evolve.launcher import Launcher
from zicato.evolve.sampling import Caller
from zicato.evolve.vetting import Vetter
from zicato.mutation.pools import Pool
from zicato.proposing.command import CommandProposer
from zicato.proposing.custom import CustomProposer
from zicato.proposing.model import ModelProposer
from zicato.proposing.pasting import PasteCheck
from zicato.proposing.remote import Remote
from zicato.proposing.request import Proposer
from zicato.proposing.search import SearchProposer
from zicato.redaction import Redactor
from zicato.running.host import Host


@contextlib.contextmanager
def hire(
    checked: Checked, pools: Mapping[str, Pool], host: Host, launcher: Launcher
) -> Iterator[Staff]:
    spec, contract = checked.live.proposer, checked.live.contract
    quality, model = contract.scoring.proposer_quality, host.project.settings.auxiliary_call_llm
    redact = Redactor(os.environ, host.project.root)
    # Search writes numbers, choices and pool rows, and no text of its own.
    pasting = None if spec.kind == "search" else PasteCheck(contract.board.entries, pools)
    with contextlib.closing(Remote(host, spec, launcher.ledger)) as remote:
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
        critic = remote if spec.is_model and quality.critique_enabled and model else None
        vetter = Vetter(checked.surface, pasting, redact)
        yield Staff(spec, quality, proposer, critic, vetter, Caller(launcher, redact))
