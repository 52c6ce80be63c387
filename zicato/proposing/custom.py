"""A user's `propose(request)`, in a process of its own so that a hang or a crash costs one slot."""

from __future__ import annotations

import contextlib
import json
import os

from zicato import importing
from zicato.errors import InfrastructureError
from zicato.mutation.proposal import Refused
from zicato.proposing.request import ProposalRequest
from zicato.running.dialogue import Dialogue, Failed, Overdue, raise_for
from zicato.running.host import Host, split_environment
from zicato.running.isolation.client import ServerLost
from zicato.running.isolation.program import Loop, failure
from zicato.running.isolation.wire import Link
from zicato.running.record import Usage

SECONDS = 600.0
_PROGRAM = f"{__name__}:ProposerProgram"


class CustomProposer:
    """The process lasts for the whole invocation, so the function may keep state."""

    sees_everything = False

    def __init__(self, spec: str, host: Host, usage: Usage) -> None:
        self._spec, self._host, self._usage = spec, host, usage
        self._environment, _ = split_environment(os.environ)
        self._process = contextlib.ExitStack()
        self._dialogue: Dialogue | None = None

    def propose(self, request: ProposalRequest) -> object:
        try:
            if self._dialogue is None:
                server = self._host.server(_PROGRAM, {"spec": self._spec}, self._environment)
                raise_for(server.status)
                process = self._process.enter_context(server.fork())
                self._dialogue = Dialogue(process, self._usage, set())
            answer = self._dialogue.ask(request, SECONDS)
        except ServerLost as error:
            self.close()
            self._host.release(None)
            raise InfrastructureError(str(error)) from None
        except Failed as error:
            self.close()
            cause = "gave" if isinstance(error, Overdue) else "failed:"
            raise Refused(f"the proposer {cause} {error}") from None
        if answer["type"] == "raised":
            raise Refused(f"the proposer raised an error:\n{answer['error']}")
        return answer["proposal"]

    def close(self) -> None:
        self._process.close()
        self._dialogue = None


class ProposerProgram:
    def __init__(self, spec: str) -> None:
        self._propose = importing.load(spec)

    def serve(self, link: Link) -> None:
        loop = Loop()
        while True:
            request = link.receive()
            try:
                proposal = loop.resolve(self._propose(request))
                json.dumps(proposal, allow_nan=False)
                answer = {"type": "done", "proposal": proposal}
            except Exception as error:
                answer = failure(error)
                if answer["type"] == "error":  # this process, and its state, are still sound
                    answer["type"] = "raised"
            link.send(answer)
