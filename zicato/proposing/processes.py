"""Runs model calls and users' proposers in separate processes.

A hang or a crash then costs one proposal, and not the whole evolve. The code inside those
processes is `zicato.proposing.program`.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from zicato.contract.proposer import ProposerSpec
from zicato.errors import InfrastructureError, ServiceError
from zicato.isolation.client import Process, Server, ServerLost
from zicato.isolation.program import new_call_key
from zicato.llm.chat import Chat, Reply, ToolCall
from zicato.llm.model import estimate_tokens
from zicato.llm.usage import ModelCall
from zicato.mutation.proposal import Refused
from zicato.proposing.request import Message, MessageLog
from zicato.running.billing import Bill
from zicato.running.process_calls import Failed, Overdue, ProcessCalls, raise_for
from zicato.running.server_pool import ServerPool, split_environment

logger = logging.getLogger(__name__)

_PROGRAM = "zicato.proposing.program:ProposerProgram"


class TooSlow(Refused):
    """The proposer exceeded its time limit. It is not asked again, which would take as long."""


class ProposerBudget(Protocol):
    """Counts a proposer's calls against the job's limits. Any thread may call it."""

    def billing(self) -> contextlib.AbstractContextManager[Bill]:
        """Provide a bill for the calls of one proposal. Raises if a limit forbids a proposal."""

    def warn(self, text: str) -> None:
        """Pass a warning on to the user."""

    def calling(self, tokens: int) -> contextlib.AbstractContextManager[None]:
        """Reserve room during a call with a prompt of this size. Raises if a limit forbids it."""

    def running_command(self, bill: Bill) -> contextlib.AbstractContextManager[None]:
        """Reserve room while a command fills this bill. Raises if a limit forbids it."""


class Connection:
    """Sends the requests of one proposal to one process. They share one time limit."""

    def __init__(
        self,
        process: Process,
        budget: ProposerBudget,
        bill: Bill,
        messages: MessageLog,
        seconds: float,
    ) -> None:
        self.process = process
        self.has_chatted = False
        """Whether zicato itself has prompted the model, as opposed to the user's code."""
        self._budget = budget
        self._bill = bill
        self._messages = messages
        self._seconds = seconds
        self._process_calls = ProcessCalls(process, self, set())
        self._last_chat = Chat("", "")

    def record(self, role: str, content: str) -> None:
        """Append a message to those that are stored for this attempt."""
        self._messages.append(Message(role=role, content=content))

    def add(self, key: str, call: ModelCall) -> None:
        """Count a model call that the process reports. Raises if it exceeded a limit."""
        self._bill.add(key, call)
        # The user's code reports a call only after making it, so the limits are checked here.
        if not self.has_chatted:
            with self._budget.calling(0):
                pass

    @contextlib.contextmanager
    def running_command(self) -> Iterator[Callable[[ModelCall], None]]:
        """Wait until the limits allow a command, and provide a function that counts its calls."""
        with self._budget.running_command(self._bill):
            yield lambda call: self._bill.add(new_call_key(), call)

    def warn(self, text: str) -> None:
        """Pass a warning on to the user."""
        self._budget.warn(text)

    def chat(self, chat: Chat) -> Reply:
        """Call the auxiliary model, and record the reply and the new part of the prompt."""
        if chat.system != self._last_chat.system:
            self.record("system", chat.system)
        if added := chat.user.removeprefix(self._last_chat.user).strip():
            self.record("user", added)
        self.has_chatted = True
        self._last_chat = chat
        with self._budget.calling(estimate_tokens(chat.characters)):
            reply = Reply(*self.ask("chat", chat))
        reply = reply._replace(
            usage=ModelCall(*reply.usage), calls=[ToolCall(*call) for call in reply.calls]
        )
        calls = (f"{call.name}({call.arguments})" for call in reply.calls)
        self.record("assistant", "\n".join(filter(None, [reply.text, *calls])))
        return reply

    def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of the handler in `zicato.proposing.program`, and return its result."""
        seconds_left = self._seconds - self._process_calls.seconds
        try:
            answer = self._process_calls.ask((method, *arguments), seconds_left)
        finally:
            self._messages.extend(Message(**event) for event in self._process_calls.events)
            self._process_calls.events.clear()
            while self._process_calls.warnings:
                self._budget.warn(self._process_calls.warnings.pop())
        if answer["type"] == "raised":
            raise Refused(f"the proposer raised an error:\n{answer['error']}")
        return answer["value"]


class ProposerProcesses:
    """Starts the proposer's fork server on first use, and provides a process for each proposal."""

    def __init__(self, pool: ServerPool, spec: ProposerSpec, budget: ProposerBudget) -> None:
        settings = pool.project.settings
        is_command = spec.capabilities.is_command
        self.environment, _ = split_environment(os.environ)
        self._pool = pool
        self._budget = budget
        # Ending a command's process also ends whatever the command left running.
        self._reuses_processes = not is_command
        self._seconds = settings.proposer_timeout_seconds
        self._program_arguments = {
            "function": spec.function,
            "agent_file": str(spec.agent_file) if spec.agent_file else None,
            "model": None if is_command else settings.auxiliary_call_llm,
            "patience": settings.outage_patience_seconds,
        }
        self._lock = threading.RLock()
        self._server: Server | None = None
        self._idle: list[tuple[Process, contextlib.ExitStack]] = []

    @contextlib.contextmanager
    def connect(self, messages: MessageLog) -> Iterator[Connection]:
        """Yield a connection to a process, for one proposal.

        Raises `Refused` if the failure is the proposal's, and `InfrastructureError` for an outage.
        """
        connection = None
        try:
            process, cleanup = self._acquire()
            with cleanup, self._budget.billing() as bill:
                connection = Connection(process, self._budget, bill, messages, self._seconds)
                try:
                    yield connection
                except Refused:  # the process still works, and may hold the user's state
                    self._keep_for_reuse(process, cleanup)
                    raise
                self._keep_for_reuse(process, cleanup)
        except ServerLost as error:
            logger.debug("the proposer's fork server was lost; the next proposal restarts it")
            self.close()
            raise InfrastructureError(str(error)) from None
        except ServiceError as error:
            if connection and connection.has_chatted and self._model_answers():
                logger.debug("the model answers a short prompt, so its error is not an outage")
                raise Refused(f"the model keeps failing on this request alone: {error}") from None
            raise
        except Overdue:
            logger.debug("a proposer exceeded its limit of %g s", self._seconds)
            raise TooSlow(
                f"the proposer gave no answer within {self._seconds:g} s "
                "(proposer_timeout_seconds)."
            ) from None
        except Failed as error:
            raise Refused(f"the proposer failed: {error}") from None

    def close(self) -> None:
        """End the idle processes and the fork server."""
        with self._lock:
            while self._idle:
                _, cleanup = self._idle.pop()
                cleanup.close()
            if self._server:
                self._server.close()
            self._server = None

    def _model_answers(self) -> bool:
        """Return whether the model answers a trivial prompt."""
        with contextlib.suppress(InfrastructureError, ServerLost, Failed, Refused):
            process, cleanup = self._acquire()
            with cleanup, self._budget.billing() as bill:
                Connection(process, self._budget, bill, [], self._seconds).ask("ping")
                return True
        return False

    def _acquire(self) -> tuple[Process, contextlib.ExitStack]:
        """Return an idle or a new process, with the exit stack that ends it."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if self._server is None:
                logger.debug("starting the proposer's fork server")
                self._server = self._pool.lease(_PROGRAM, self._program_arguments, self.environment)
            raise_for(self._server.status)
            cleanup = contextlib.ExitStack()
            return cleanup.enter_context(self._server.fork()), cleanup

    def _keep_for_reuse(self, process: Process, cleanup: contextlib.ExitStack) -> None:
        """Move a process to the idle list, so that `cleanup` no longer ends it."""
        if self._reuses_processes:
            with self._lock:
                self._idle.append((process, cleanup.pop_all()))
