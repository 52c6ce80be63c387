"""One model, whatever serves it: calls are counted, and outages are waited out."""

from __future__ import annotations

import contextvars
import math
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

from zicato._util import importing
from zicato.contract.models import provider_of
from zicato.errors import InfrastructureError, ServiceError, describe
from zicato.llm.chat import Chat, Reply
from zicato.llm.outages import Backoff, as_outage
from zicato.llm.providers import Provider

if TYPE_CHECKING:
    import asyncio

CHARACTERS_PER_TOKEN = 4
"""The estimate for a model that reports no usage."""

reported_usage: contextvars.ContextVar[list[bool] | None] = contextvars.ContextVar(
    "reported_usage", default=None
)
"""Set during a call, so that one which a span or its callable reports is not counted twice."""


class Meter(Protocol):
    def usage(self, input_tokens: int, output_tokens: int) -> None: ...

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """A wait begins, after an attempt that took `lost` seconds."""

    def outage(self, error: InfrastructureError) -> None:
        """The model is gone for good. Whatever the caller does next must not be scored."""


def estimate(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


Backend = Provider | Callable[..., Any]


def load_backend(spec: str) -> Backend:
    return Provider(spec) if provider_of(spec) else importing.load(spec)


class Model:
    def __init__(
        self,
        backend: Backend,
        patience: float,
        meter: Meter,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._backend, self._patience, self._meter = backend, patience, meter
        self._warn = warn
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def call(self, system: str, user: str, model: str = "") -> str:
        return self.chat(Chat(system, user), model).text

    def chat(self, chat: Chat, model: str = "") -> Reply:
        """Only a built-in provider can use tools and a schema. A callable gets the two texts."""
        backoff = Backoff(self._patience)
        while True:
            started, reported = time.monotonic(), list[bool]()
            outside = reported_usage.set(reported)
            try:
                reply = self._send(chat, model)
                if isinstance(reply, Awaitable):
                    reply = self._wait_for(reply)
                return self._count(chat, reply, bool(reported))
            except Exception as error:
                time.sleep(self._delay(error, model, backoff, started))
            finally:
                reported_usage.reset(outside)

    async def achat(self, chat: Chat, model: str = "") -> Reply:
        import asyncio
        import inspect

        backoff = Backoff(self._patience)
        while True:
            started, reported = time.monotonic(), list[bool]()
            outside = reported_usage.set(reported)
            try:
                if inspect.iscoroutinefunction(self._backend):
                    reply = self._send(chat, model)
                else:
                    reply = await asyncio.to_thread(self._send, chat, model)
                if isinstance(reply, Awaitable):
                    reply = await reply
                return self._count(chat, reply, bool(reported))
            except Exception as error:
                await asyncio.sleep(self._delay(error, model, backoff, started))
            finally:
                reported_usage.reset(outside)

    def _send(self, chat: Chat, model: str) -> object:
        if isinstance(self._backend, Provider):
            return self._backend.chat(chat, model)
        return self._backend(chat.system, chat.as_text, model)

    def _wait_for(self, reply: Awaitable[Any]) -> Any:
        """On one loop of our own: the caller may be inside a loop, and clients outlive a call."""
        import asyncio

        async def wait() -> Any:
            return await reply

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def _count(self, chat: Chat, answer: object, reported: bool) -> Reply:
        if not isinstance(answer, Reply | str):
            raise TypeError(f"a call_llm must return text, and this gave a {type(answer).__name__}")
        reply = Reply(answer) if isinstance(answer, str) else answer
        if reply.warning:
            self._warn(reply.warning)
        if not reported:
            written = len(reply.text) + sum(len(call.arguments) for call in reply.calls)
            self._meter.usage(
                estimate(chat.characters) if reply.input_tokens is None else reply.input_tokens,
                estimate(written) if reply.output_tokens is None else reply.output_tokens,
            )
        return reply

    def _delay(self, error: Exception, model: str, backoff: Backoff, started: float) -> float:
        """Seconds until the next attempt. Raises if there will be none."""
        outage = as_outage(error)
        if not model and getattr(error, "status_code", None) == 404:  # the setting is wrong
            outage = InfrastructureError(describe(error), retry=False)
        if outage is None:
            raise error
        delay = backoff.next_delay(outage.retry_after) if outage.retry else None
        if delay is None:
            kind = type(outage) if isinstance(outage, ServiceError) else InfrastructureError
            lasting = kind(str(outage), retry=False)
            self._meter.outage(lasting)
            raise lasting from error
        self._meter.backoff(delay, time.monotonic() - started)
        return delay
