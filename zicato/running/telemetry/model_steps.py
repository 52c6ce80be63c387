"""Give the model calls of a trace their messages, errors and times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from zicato._util import clock
from zicato.errors import describe
from zicato.isolation.program import new_call_key
from zicato.isolation.wire import Link
from zicato.llm.chat import Chat, Reply
from zicato.running.telemetry.calls import CountedCall, SpanNode
from zicato.running.trace.messages import Message, SentMessages, as_output, message
from zicato.running.trace.reporting import step_message


class ModelStep(NamedTuple):
    """Holds what one span, or one use of `ctx.call_llm`, says of a model call besides its usage."""

    started: float
    seconds: float
    sent: Sequence[Message]
    reply: Message | None
    error: str | None

    @classmethod
    def of_chat(cls, chat: Chat, outcome: Reply | BaseException, started: float) -> ModelStep:
        """Return the step of a call of `ctx.call_llm` that has just ended."""
        sent = [{"role": "system", "content": chat.system}, *chat.first_messages]
        seconds = clock.now() - started
        if isinstance(outcome, Reply):
            return cls(started, seconds, sent, message("assistant", outcome.text), None)
        return cls(started, seconds, sent, None, describe(outcome))


class ModelSteps:
    """Reports the model steps of one run. Of each fact, the first description is kept.

    That is the innermost one, which knows best what the model was sent.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sent = SentMessages()
        self._last_failure: tuple[float, set[str]] = (0.0, set())
        """When the last failed span ended, and the libraries that have described that failure."""

    def describe(self, calls: Sequence[CountedCall], step: ModelStep) -> None:
        """Add to counted calls what `step` says of them all: how they began, and how they ended."""
        first, last = calls[0], calls[-1]
        facts: dict[CountedCall, dict[str, Any]] = {first: {}, last: {}}
        if first is last and "started" not in first.traced:
            facts[first] |= {"started": step.started, "seconds": step.seconds}
        if step.sent and "input" not in first.traced:
            facts[first]["input"] = self._sent.news(step.sent, step.reply)
        if step.reply and "output" not in last.traced:
            facts[last]["output"] = as_output(step.reply)
        if step.error and "error" not in last.traced:
            facts[last]["error"] = step.error
        for counted, fields in facts.items():
            if fields:
                counted.traced.update(fields)
                self._link.send(step_message(counted.key, kind="model_call", **fields))

    def failed(self, name: str, step: ModelStep) -> None:
        """Report a call that failed without using tokens, and so was not counted."""
        self._link.send(
            step_message(
                new_call_key(),
                kind="model_call",
                name=name,
                input=self._sent.news(step.sent, None) if step.sent else None,
                error=step.error,
                started=step.started,
                seconds=step.seconds,
            )
        )

    def failed_span(self, node: SpanNode, name: str, step: ModelStep, library: str) -> None:
        """Report such a call's span, unless a span below or beside it has told of the failure."""
        if node.model_failed_below:
            return
        for above in node.path_to_root():
            above.model_failed_below = True
        ended, libraries = self._last_failure
        if node.started < ended and library not in libraries:
            libraries.add(library)
        else:
            self._last_failure = (clock.now(), {library})
            self.failed(name, step)
