"""Ask an isolated process for answers, within deadlines that do not count time lost to outages."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, Protocol

from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable
from zicato.isolation.client import Ended, Process
from zicato.isolation.wire import Message
from zicato.llm.usage import ModelCall

logger = logging.getLogger(__name__)

MAX_EVENTS = 100_000
"""Keeps a harness that reports events or calls without end from using up this process's memory."""
_FLUSH_PATIENCE_SECONDS = 30.0
"""How long to wait while a process exports its spans. Its own limit for that is far lower."""


class Failed(Exception):
    """The process raised, died or exceeded a limit. The message is written for the user."""


class Overdue(Failed):
    """The process used up its time."""


def raise_for(answer: Message) -> None:
    """Raise `InfrastructureError` if the answer reports an outage, and `Failed` for an error."""
    if answer["type"] == "outage":
        kind = InfrastructureError
        if answer["is_unavailable"]:
            kind = ServiceUnavailable
        elif answer["from_service"]:
            kind = ServiceError
        raise kind(answer["error"], retry=answer["retry"], retry_after=answer["retry_after"])
    if answer["type"] == "error":
        raise Failed(answer["error"])


class CallSink(Protocol):
    """Is told of each model call that a process reports. A key may come again, with more facts."""

    def add(self, key: str, call: ModelCall, /) -> None: ...


class ProcessCalls:
    """Sends a process one request at a time, and collects what it reports before each answer.

    Model calls are added to `calls`, and the project's files that it imports to `imported`.
    """

    def __init__(self, process: Process, calls: CallSink, imported: set[str]) -> None:
        self.process = process
        self._calls = calls
        self._call_reports = {"usage": 0, "step": 0}
        self._imported = imported
        self.events: list[dict[str, Any]] = []
        self.warnings: set[str] = set()
        self.on_step: Callable[[str, dict[str, Any]], None] = lambda key, fields: None
        """Is given each report of a step of the trace. See `trace.reporting.step_message`."""
        self.read_line: Callable[[], str] = lambda: "quit"
        """Supplies the input of a debugger in the process."""
        self.waited = False
        """Whether the process has waited to retry a model call."""
        self.seconds = 0.0
        """The time spent on all answers so far, less the waits for outages and for the user."""

    def ask(self, request: Any, seconds: float) -> Message:
        """Send a request, and return the answer. Raises `Failed` or `InfrastructureError`."""
        now = self.process.stopwatch.read
        started = now()
        excused = 0.0  # the seconds that do not count against the deadline
        excused_until = started
        finished = None
        self.process.send(request)
        try:
            while True:
                if finished:
                    deadline = finished + _FLUSH_PATIENCE_SECONDS
                else:
                    deadline = started + seconds + excused
                answer = self.process.receive(deadline)
                if answer["type"] == "flushing":  # its work is done, and it is exporting spans
                    finished = finished or now()
                elif answer["type"] == "backoff":
                    logger.debug("a model call failed; retrying in %.2f s", answer["seconds"])
                    self.waited = True
                    # Concurrent calls may wait at the same time, and each moment is excused once.
                    begin = max(now() - answer["lost"], excused_until)
                    end = now() + answer["seconds"]
                    excused += max(end - begin, 0)
                    excused_until = max(end, excused_until)
                elif answer["type"] == "prompt":
                    asked = now()
                    self.process.send(self.read_line())
                    excused += now() - asked
                elif not self._collect_report(answer):
                    raise_for(answer)
                    self._imported.update(answer.get("imported", ()))
                    return answer
        except TimeoutError:
            raise Overdue(f"no answer within {seconds:.3g} s") from None
        except Ended as ended:
            raise Failed(f"The process {ended}.") from None
        finally:
            self.seconds += max((finished or now()) - started - excused, 0)

    def _collect_report(self, message: Message) -> bool:
        """Record usage, a step, a warning or an event. Return False for any other message."""
        if message["type"] in self._call_reports:
            self._call_reports[message["type"]] += 1
            if self._call_reports[message["type"]] > MAX_EVENTS:
                raise Failed(f"The run exceeded the limit of {MAX_EVENTS:,} model and tool calls.")
        if message["type"] == "usage":
            call = ModelCall(*message["call"])
            self._calls.add(message["key"], call)
            step = {
                "kind": "model_call",
                "name": next(iter(call.names), ""),
                "input_tokens": call.input,
                "output_tokens": call.output,
                "sent_at": message["sent_at"],
            }
            self.on_step(message["key"], step)
        elif message["type"] == "step":
            self.on_step(message["key"], message["step"])
        elif message["type"] == "warning":
            self.warnings.add(message["text"])
        elif message["type"] == "event":
            if len(self.events) >= MAX_EVENTS:
                raise Failed(f"The run exceeded the limit of {MAX_EVENTS:,} events.")
            self.events.append(message["event"])
        else:
            return False
        return True
