"""A user's `propose`, named in the settings or defined in a folder's `agent.py`."""

from __future__ import annotations

from collections.abc import Mapping

from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting.replies import find_proposal
from zicato.proposing.request import Exchange, ProposerInput


class CustomProposer:
    def __init__(self, remote: ProposerProcesses, skills: Mapping[str, str]) -> None:
        self._remote, self._skills = remote, skills

    def propose(self, briefing: ProposerInput, exchange: Exchange) -> object:
        with self._remote.session(exchange) as session:
            proposal = session.ask("propose", briefing, self._skills)
            if not isinstance(proposal, str):
                return proposal
            if not exchange or exchange[-1].content != proposal:
                session.note("assistant", proposal)
            return find_proposal(proposal)
