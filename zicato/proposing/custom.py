"""A user's `propose`, named in the settings or defined in a folder's `agent.py`."""

from __future__ import annotations

from collections.abc import Mapping

from zicato.proposing.remote import Remote
from zicato.proposing.replies import find_proposal
from zicato.proposing.request import Briefing, Exchange


class CustomProposer:
    def __init__(self, remote: Remote, skills: Mapping[str, str]) -> None:
        self._remote, self._skills = remote, skills

    def propose(self, briefing: Briefing, exchange: Exchange) -> object:
        with self._remote.session(exchange) as session:
            proposal = session.ask("propose", briefing, self._skills)
            if not isinstance(proposal, str):
                return proposal
            if not exchange or exchange[-1].content != proposal:
                session.note("assistant", proposal)
            return find_proposal(proposal)
