"""Call the harness once for each user turn. This is the program of a harness's fork server.

`inspect` and `dataclasses` are slow to import, so they are imported only if they are needed.
"""

from __future__ import annotations

import os
import random
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from zicato._util import importing
from zicato.isolation.program import ImportTracker, SharedEventLoop, failure_message, flush_output
from zicato.isolation.wire import Link, Message
from zicato.llm.model import Model, load_backend
from zicato.llm.outages import watch_sdk_backoff
from zicato.running.context import RunContext, warn_if_history_is_unread
from zicato.running.harness.reply import as_text
from zicato.running.telemetry.watch import SpanWatch

if TYPE_CHECKING:
    from zicato.running.harness.debugging import Debugger

Call = Callable[[Any, Any, Any], Any]
"""Takes a user's function, its first argument and the context, and calls the function."""

_CO_COROUTINE = 0x80  # the value of `inspect.CO_COROUTINE`


class HarnessProgram:
    """Imports the harness in the server, and serves one conversation in each forked process.

    `debug_options` has `coverage` and `post_mortem` for an entry that runs as an ordinary test.
    """

    def __init__(
        self,
        *,
        entrypoint: str,
        setup: str | None,
        model: str | None,
        patience: float,
        debug_options: Message | None,
    ) -> None:
        self._entrypoint = entrypoint
        self._patience = patience
        self._debug_options = debug_options
        self._imports = ImportTracker(os.getcwd())
        self._spans = SpanWatch()
        self._loop = SharedEventLoop()
        with self._measuring_coverage():
            self._harness = importing.load(entrypoint)
            self._setup = importing.load(setup) if setup else None
            self._backend = load_backend(model) if model else None
        self._call = calling_convention(self._harness)
        # The rest is done once in the server, so that no run spends time or memory on it.
        if _is_async(self._harness):
            import asyncio  # noqa: F401
        self._spans.warm_up()
        self._imported = self._imports.files_if_changed()
        watch_sdk_backoff(self._spans.report_backoff)

    def serve(self, link: Link) -> None:
        """Set the run up from the first request, and answer each later one as a user turn."""
        context = self._set_up(link, link.receive())
        link.send({"type": "ready", "imported": self._imported})
        if self._debug_options:
            from zicato.running.harness.debugging import Debugger

            debugger = Debugger(link)
            if self._debug_options["post_mortem"]:
                self._serve_until_post_mortem(link, context, debugger)
        while True:
            link.send(self._turn(context, *link.receive()))

    def _set_up(self, link: Link, start: Message) -> RunContext:
        """Seed this process, make the run's context, and call the user's set-up function."""
        os.environ.update(start["environment"])
        random.seed(start["seed"])
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(start["seed"])
        meter = self._spans.meter(link, is_harness=True)
        patience = 0.0 if start["is_last_try"] else self._patience
        model = None
        if self._backend:
            model = Model(
                self._backend,
                patience,
                meter,
                warn=meter.warn,
                observe=meter.call_llm_ended,
                keeps_reasoning=True,
            )
        context = RunContext(start, link, meter, model)
        if self._setup:
            self._loop.resolve(self._setup())
            self._harness = importing.load(self._entrypoint)  # the set-up may have replaced it
        return context

    def _serve_until_post_mortem(self, link: Link, context: RunContext, debugger: Debugger) -> None:
        """Answer turns, and survive their errors, until the request None asks for a post-mortem."""
        while (request := link.receive()) is not None:
            try:
                with debugger.watching(self._harness):
                    answer = self._turn(context, *request)
            except Exception as error:
                answer = failure_message(error)
            link.send(answer)
        debugger.post_mortem()
        link.send({"type": "done"})

    def _turn(
        self, context: RunContext, message: str, history: list[dict[str, str]], is_given: bool
    ) -> Message:
        """Call the harness with one user message, and return the answer for the client.

        `is_given` says that the entry has supplied some of the `history`.
        """
        context.history = history
        pid = os.getpid()
        with self._spans.turn(), self._measuring_coverage():
            reply = as_text(self._loop.resolve(self._call(self._harness, message, context)))
        if os.getpid() != pid:  # a child that the harness forked must not answer too
            os._exit(0)
        if is_given:
            warn_if_history_is_unread(context)
        flush_output()
        return {"type": "reply", "text": reply, "imported": self._imports.files_if_changed()}

    def _measuring_coverage(self) -> AbstractContextManager[None]:
        if self._debug_options is None:
            return nullcontext()
        from zicato.running.harness.debugging import measuring_coverage

        return measuring_coverage(self._debug_options["coverage"])


def calling_convention(function: Callable[..., Any]) -> Call:
    """Return how to call a harness or a proposer: with the context, if its signature wants one."""
    if code := _plain_code(function):
        if code.co_argcount >= 2 and not function.__defaults__:
            return _with_positional_context
        if code.co_argcount == 1 and "ctx" not in code.co_varnames:
            return _without_context
    import inspect

    try:
        others = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # a built-in has no signature
        others = []
    if others and others[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
        second = others[0]
        is_named = second.name in ("ctx", "context")
        is_annotated = re.search("(Run|Proposer)Context", str(second.annotation))
        # Any other optional parameter, such as `temperature=0`, keeps its default.
        if is_named or is_annotated or second.default is second.empty:
            return _with_positional_context
    if any(parameter.name == "ctx" for parameter in others):
        return _with_keyword_context
    return _without_context


def _with_positional_context(function: Any, argument: Any, context: Any) -> Any:
    return function(argument, context)


def _with_keyword_context(function: Any, argument: Any, context: Any) -> Any:
    return function(argument, ctx=context)


def _without_context(function: Any, argument: Any, context: Any) -> Any:
    return function(argument)


def _plain_code(function: object) -> CodeType | None:
    """Return the code of an undecorated function, which can be examined without `inspect`."""
    if isinstance(function, FunctionType) and not vars(function):
        return function.__code__
    return None


def _is_async(function: object) -> bool:
    if code := _plain_code(function):
        return bool(code.co_flags & _CO_COROUTINE)
    import inspect

    return inspect.iscoroutinefunction(function)
