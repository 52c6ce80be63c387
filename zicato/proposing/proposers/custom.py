"""Calls a user's `propose`, which the settings name or a directory's `agent.py` defines."""

from __future__ import annotations

from collections.abc import Mapping

from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting.replies import find_proposal
from zicato.proposing.request import MessageLog, ProposerInput


class CustomProposer:
    """Runs the user's function in a separate process. It may return a dict or a model's text."""

    def __init__(self, processes: ProposerProcesses, skills: Mapping[str, str]) -> None:
        self._processes = processes
        self._skills = skills

    def propose(self, inputs: ProposerInput, messages: MessageLog) -> object:
        with self._processes.connect(messages) as connection:
            proposal = connection.ask("propose", inputs, self._skills)
            if not isinstance(proposal, str):
                return proposal
            # A reply that came from `ctx.call_llm` has been recorded already.
            if not messages or messages[-1].content != proposal:
                connection.record("assistant", proposal)
            return find_proposal(proposal)
