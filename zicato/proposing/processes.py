"""Processes that call the model, or users' code, so that a hang or a crash costs one proposal."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from zicato.contract.proposer import AGENT, ProposerSpec
from zicato.errors import InfrastructureError, ServiceError
from zicato.isolation.client import Process, Server, ServerLost
from zicato.llm.chat import Chat, Reply, ToolCall
from zicato.llm.model import estimate
from zicato.mutation.proposal import Refused
from zicato.proposing.request import Exchange, Message
from zicato.running.dialogue import Dialogue, Failed, Overdue, raise_for
from zicato.running.record import Usage
from zicato.running.server_pool import ServerPool, split_environment

_PROGRAM = "zicato.proposing.program:ProposerProgram"


class TooSlow(Refused):
    """It is not asked again, since that would take as long."""


class Account(Protocol):
    """The ledger, as a proposer meets it. Any thread may call it."""

    def add(self, usage: Usage) -> None: ...

    def warn(self, text: str) -> None: ...

    def calling(self, tokens: int) -> contextlib.AbstractContextManager[None]:
        """Around a call with a prompt of this size. Raises if a cap is in the way."""


class Session:
    """One proposal's use of one process, within one deadline."""

    def __init__(self, process: Process, account: Account, exchange: Exchange, seconds: float):
        self.process, self._account, self._exchange = process, account, exchange
        self._seconds, self._dialogue = seconds, Dialogue(process, self, set())
        self.has_chatted, self._last = False, Chat("", "")

    def note(self, role: str, content: str) -> None:
        self._exchange.append(Message(role=role, content=content))

    def add(self, usage: Usage) -> None:
        self._account.add(usage)
        if not self.has_chatted:  # users' code tells of a call only afterwards
            with self._account.calling(0):
                pass

    def chat(self, chat: Chat) -> Reply:
        # What went before is in the exchange already, so only what is new is added.
        if chat.system != self._last.system:
            self.note("system", chat.system)
        if added := chat.user.removeprefix(self._last.user).strip():
            self.note("user", added)
        self.has_chatted, self._last = True, chat
        with self._account.calling(estimate(chat.characters)):
            reply = Reply(*self.ask("chat", chat))
        reply = reply._replace(calls=[ToolCall(*call) for call in reply.calls])
        calls = (f"{call.name}({call.arguments})" for call in reply.calls)
        self.note("assistant", "\n".join(filter(None, [reply.text, *calls])))
        return reply

    def ask(self, job: str, *arguments: object) -> Any:
        try:
            answer = self._dialogue.ask((job, *arguments), self._seconds - self._dialogue.seconds)
        finally:
            self._exchange += [Message(**event) for event in self._dialogue.events]
            self._dialogue.events.clear()
            while self._dialogue.warnings:
                self._account.warn(self._dialogue.warnings.pop())
        if answer["type"] == "raised":
            raise Refused(f"the proposer raised an error:\n{answer['error']}")
        return answer["value"]


class ProposerProcesses:
    def __init__(self, pool: ServerPool, spec: ProposerSpec, account: Account) -> None:
        settings = pool.project.settings
        self._pool, self._account, self._reuses = pool, account, spec.kind != "command"
        self._seconds = settings.proposer_timeout_seconds
        self.environment, _ = split_environment(os.environ)
        self._arguments = {
            "function": spec.name if spec.kind == "function" else None,
            "agent": str(pool.project.root / spec.name / AGENT) if spec.kind == "agent" else None,
            "model": None if spec.kind == "command" else settings.auxiliary_call_llm,
            "patience": settings.outage_patience_seconds,
        }
        self._lock = threading.RLock()
        self._server: Server | None = None
        self._idle: list[tuple[Process, contextlib.ExitStack]] = []

    @contextlib.contextmanager
    def session(self, exchange: Exchange) -> Iterator[Session]:
        """Raises `Refused` or `InfrastructureError`."""
        session = None
        try:
            process, life = self._take()
            with life:
                try:
                    yield (session := Session(process, self._account, exchange, self._seconds))
                except Refused:  # the process is sound, and may hold state
                    self._keep(process, life)
                    raise
                self._keep(process, life)
        except ServerLost as error:
            self.close()
            raise InfrastructureError(str(error)) from None
        except ServiceError as error:
            if session and session.has_chatted and self._model_answers():
                raise Refused(f"the model keeps failing on this request alone: {error}") from None
            raise
        except Overdue:
            raise TooSlow(
                f"the proposer gave no answer within {self._seconds:g} s "
                "(proposer_timeout_seconds)."
            ) from None
        except Failed as error:
            raise Refused(f"the proposer failed: {error}") from None

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()
            if self._server:
                self._server.close()
            self._server = None

    def _model_answers(self) -> bool:
        with contextlib.suppress(InfrastructureError, ServerLost, Failed, Refused):
            process, life = self._take()
            with life:
                Session(process, self._account, [], self._seconds).ask("greet")
                return True
        return False

    def _take(self) -> tuple[Process, contextlib.ExitStack]:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if self._server is None:
                self._server = self._pool.lease(_PROGRAM, self._arguments, self.environment)
            raise_for(self._server.status)
            life = contextlib.ExitStack()
            return life.enter_context(self._server.fork()), life

    def _keep(self, process: Process, life: contextlib.ExitStack) -> None:
        if self._reuses:  # a command's process goes, and with it whatever the command left running
            with self._lock:
                self._idle.append((process, life.pop_all()))
