"""Calls a model through any backend, counts its usage, and waits for outages to pass."""

from __future__ import annotations

import contextvars
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from zicato._util import clock, importing
from zicato._util.reasoning import without_reasoning
from zicato.contract.models import provider_of
from zicato.errors import InfrastructureError, ServiceError, describe
from zicato.llm.chat import Chat, Reply
from zicato.llm.outages import Backoff, as_outage
from zicato.llm.providers import Provider
from zicato.llm.usage import ModelCall

if TYPE_CHECKING:
    import asyncio

logger = logging.getLogger(__name__)

CHARACTERS_PER_TOKEN = 4
"""The usual rule of thumb for English, which is applied if a model reports no usage."""

Revise = Callable[[ModelCall], None]
"""Adds to a call that is already counted what a further description of it says."""

reported_usage: contextvars.ContextVar[list[Revise] | None] = contextvars.ContextVar(
    "reported_usage", default=None
)
"""Holds an empty list during a model call.

A span or a callable that reports the call's usage appends to it, so that the usage is not counted
twice.
"""


class Meter(Protocol):
    """Receives what happens in a model's calls, as it happens."""

    def usage(self, call: ModelCall) -> None:
        """Record one finished call."""

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """Record that a wait begins, after a failed attempt that took `lost` seconds."""

    def outage(self, error: InfrastructureError) -> None:
        """Record that retries have ended. Whatever the caller does next must not be scored."""


Observer = Callable[[Chat, str, Reply | BaseException, float], None]
"""Is given a call's chat, the model asked for, the reply or the error, and when it began."""


def estimate_tokens(characters: int) -> int:
    """Return about how many tokens a text of this length has."""
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


class UserFunction(NamedTuple):
    """Holds a user's `call_llm(system, user, model)`, and the spec that names it."""

    spec: str
    call: Callable[..., Any]


Backend = Provider | UserFunction


def load_backend(spec: str) -> Backend:
    """Return the built-in provider or the user's callable that `spec` names."""
    return Provider(spec) if provider_of(spec) else UserFunction(spec, importing.load(spec))


class Model:
    """Calls a backend, and retries during an outage for up to `patience` seconds.

    Reasoning is removed from the text of each reply, unless `keeps_reasoning` is true.
    """

    def __init__(
        self,
        backend: Backend,
        patience: float,
        meter: Meter,
        *,
        warn: Callable[[str], None] = lambda text: None,
        observe: Observer = lambda chat, model, outcome, started: None,
        keeps_reasoning: bool = False,
    ) -> None:
        self._keeps_reasoning = keeps_reasoning
        self._backend = backend
        self._patience = patience
        self._meter = meter
        self._warn = warn
        self._observe = observe
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def call(self, system: str, user: str, model: str = "") -> str:
        """Return the text of the reply to one message."""
        return self.chat(Chat(system, user), model).text

    def chat(self, chat: Chat, model: str = "") -> Reply:
        """Return the reply to a chat, or raise `InfrastructureError` if an outage does not pass.

        Only a built-in provider can use tools and a schema. A callable gets just the system and
        user texts.
        """
        backoff = Backoff(self._patience)
        while True:
            started = clock.now()
            reported: list[Revise] = []
            previous = reported_usage.set(reported)
            try:
                reply = self._send(chat, model)
                if isinstance(reply, Awaitable):
                    reply = self._wait_for(reply)
                return self._record(chat, model, reply, reported, started)
            except Exception as error:
                time.sleep(self._after_failure(chat, model, error, backoff, started))
            finally:
                reported_usage.reset(previous)

    async def achat(self, chat: Chat, model: str = "") -> Reply:
        """Do what `chat` does, without blocking the caller's event loop."""
        import asyncio
        import inspect

        backend = self._backend
        is_async = isinstance(backend, UserFunction) and inspect.iscoroutinefunction(backend.call)
        backoff = Backoff(self._patience)
        while True:
            started = clock.now()
            reported: list[Revise] = []
            previous = reported_usage.set(reported)
            try:
                if is_async:
                    reply = self._send(chat, model)
                else:
                    reply = await asyncio.to_thread(self._send, chat, model)
                if isinstance(reply, Awaitable):
                    reply = await reply
                return self._record(chat, model, reply, reported, started)
            except Exception as error:
                await asyncio.sleep(self._after_failure(chat, model, error, backoff, started))
            finally:
                reported_usage.reset(previous)

    def _send(self, chat: Chat, model: str) -> object:
        if isinstance(self._backend, Provider):
            return self._backend.chat(chat, model)
        return self._backend.call(chat.system, chat.as_text, model)

    def _wait_for(self, reply: Awaitable[Any]) -> Any:
        """Wait for an async backend, on an event loop that runs in a thread of this object's own.

        The caller may already be inside a loop, and an async client must stay on one loop from call
        to call.
        """
        import asyncio

        async def wait() -> Any:
            return await reply

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def _record(
        self, chat: Chat, model: str, answer: object, reported: list[Revise], started: float
    ) -> Reply:
        """Return the backend's answer as a `Reply`, and pass on its warning and its usage."""
        if not isinstance(answer, Reply | str):
            raise TypeError(f"a call_llm must return text, and this gave a {type(answer).__name__}")
        reply = Reply(answer) if isinstance(answer, str) else answer
        if reply.warning:
            self._warn(reply.warning)
        call = reply.usage
        if isinstance(self._backend, UserFunction):
            call = call._replace(names=[model or self._backend.spec])
        if call.tokens_are == "missing":
            written = len(reply.text) + sum(len(tool.arguments) for tool in reply.calls)
            call = call._replace(
                input=estimate_tokens(chat.characters),
                output=estimate_tokens(written),
                tokens_are="estimated",
            )
        for revise in reported:
            revise(call)
        if not reported:
            self._meter.usage(call)
        self._observe(chat, model, reply, started)
        if self._keeps_reasoning:
            return reply
        return reply._replace(text=without_reasoning(reply.text))

    def _after_failure(
        self, chat: Chat, model: str, error: Exception, backoff: Backoff, started: float
    ) -> float:
        """Return the seconds to wait before the next attempt, or report the failure and raise."""
        try:
            return self._retry_delay(error, model, backoff, started)
        except Exception:
            self._observe(chat, model, error, started)
            raise

    def _retry_delay(self, error: Exception, model: str, backoff: Backoff, started: float) -> float:
        """Return the seconds to wait before the next attempt, or raise if there will be none."""
        outage = as_outage(error)
        # If the configured model is not found, the setting is wrong and the harness is not.
        if not model and getattr(error, "status_code", None) == 404:
            outage = InfrastructureError(describe(error), retry=False)
        if outage is None:
            raise error
        delay = backoff.next_delay(outage.retry_after) if outage.retry else None
        if delay is None:
            logger.debug("giving up on the model after a %s", type(error).__name__)
            error_type = type(outage) if isinstance(outage, ServiceError) else InfrastructureError
            final = error_type(str(outage), retry=False)
            self._meter.outage(final)
            raise final from error
        logger.debug("retrying the model in %.2f s after a %s", delay, type(error).__name__)
        self._meter.backoff(delay, clock.now() - started)
        return delay
