"""The program of a run's process: it calls the harness once per user turn."""

from __future__ import annotations

import dataclasses
import inspect
import json
import os
import random
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from zicato._util import importing
from zicato.isolation.program import Imports, Loop, failure, flush_output
from zicato.isolation.wire import Link, Message
from zicato.llm.model import Model, load_backend
from zicato.llm.outages import watch_sdk_backoff
from zicato.running.context import RunContext
from zicato.running.telemetry.meter import SpanMeter
from zicato.running.telemetry.watch import SpanWatch

if TYPE_CHECKING:
    from zicato.running.harness.debugging import Debugger


class HarnessProgram:
    """`tools` is given for an entry that runs as an ordinary test."""

    def __init__(
        self,
        entrypoint: str,
        setup: str | None,
        model: str | None,
        patience: float,
        tools: Message | None,
    ) -> None:
        self._imports = Imports(os.getcwd())
        self._entrypoint, self._patience, self._tools = entrypoint, patience, tools
        self._spans = SpanWatch()
        with self._measuring():
            harness = importing.load(entrypoint)
            self._setup = importing.load(setup) if setup else None
            self._backend = load_backend(model) if model else None
        self._call = calling_convention(harness)
        if inspect.iscoroutinefunction(harness):
            import asyncio  # noqa: F401  # once here, and not in every run
        self._spans.warm_up()
        self._imported = self._imports.news()
        self._harness = harness
        # Here, since each page that a run is first to touch must be copied for it.
        watch_sdk_backoff(lambda seconds: self._meter.backoff(seconds))

    def serve(self, link: Link) -> None:
        start = link.receive()
        os.environ.update(start["environment"])
        random.seed(start["seed"])
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(start["seed"])
        self._loop = Loop()
        self._meter: SpanMeter = self._spans.meter(link, drifts=True)
        patience = 0.0 if start["is_last_try"] else self._patience
        model = None
        if self._backend:
            model = Model(self._backend, patience, self._meter, self._meter.warn)
        self._context = RunContext(start, link, self._meter, model)
        self._history: list[dict[str, str]] = []
        if self._setup:
            self._loop.resolve(self._setup())
            self._harness = importing.load(self._entrypoint)  # the set-up may have replaced it
        link.send({"type": "ready", "imported": self._imported})
        if self._tools:
            from zicato.running.harness.debugging import Debugger

            debugger = Debugger(link)
            if self._tools["post_mortem"]:
                self._serve_until_post_mortem(link, debugger)
        while True:
            link.send(self._turn(link.receive()))

    def _serve_until_post_mortem(self, link: Link, debugger: Debugger) -> None:
        while (message := link.receive()) is not None:
            try:
                with debugger.watching(self._harness):
                    answer = self._turn(message)
            except Exception as error:  # the process stays, for the post-mortem
                answer = failure(error)
            link.send(answer)
        debugger.post_mortem()
        link.send({"type": "done"})

    def _turn(self, message: str) -> Message:
        self._context.history = [dict(earlier) for earlier in self._history]
        pid = os.getpid()
        with self._spans.turn(), self._measuring():
            reply = _as_text(self._loop.resolve(self._call(self._harness, message, self._context)))
        if os.getpid() != pid:  # a child that the harness forked has no say
            os._exit(0)
        self._history += [
            {"role": "user", "content": message},
            {"role": "assistant", "content": reply},
        ]
        flush_output()
        return {"type": "reply", "text": reply, "imported": self._imports.news()}

    def _measuring(self) -> AbstractContextManager[None]:
        if self._tools is None:
            return nullcontext()
        from zicato.running.harness.debugging import measuring

        return measuring(self._tools["coverage"])


def calling_convention(function: Callable[..., Any]) -> Callable[[Any, Any, Any], Any]:
    try:
        others = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # a built-in
        others = []
    # An optional second argument, such as `temperature=0`, is not a place for the context.
    if others and others[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
        second = others[0]
        named = second.name in ("ctx", "context") or re.search(
            "(Run|Proposer)Context", str(second.annotation)
        )
        if named or second.default is second.empty:
            return lambda harness, message, context: harness(message, context)
    if any(parameter.name == "ctx" for parameter in others):
        return lambda harness, message, context: harness(message, ctx=context)
    return lambda harness, message, context: harness(message)


def _as_text(reply: object) -> str:
    return (
        reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False, default=_plain)
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        raise TypeError("the harness returned a generator. Join the stream, and return its text.")
    return str(value)
