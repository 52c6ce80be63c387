"""Asking an isolated process for one answer after another, on a clock that stops for outages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable
from zicato.isolation.client import Ended, Process
from zicato.isolation.wire import Message
from zicato.running.record import Usage

MAX_EVENTS = 100_000
_FLUSH_PATIENCE = 30.0  # the process bounds its flush far below this


class Failed(Exception):
    """The process raised, died or passed a limit. The message is what a user should read."""


class Overdue(Failed):
    """The process used up its time."""


def raise_for(answer: Message) -> None:
    if answer["type"] == "outage":
        kind = ServiceError if answer["from_service"] else InfrastructureError
        kind = ServiceUnavailable if answer["is_unavailable"] else kind
        raise kind(answer["error"], retry=answer["retry"], retry_after=answer["retry_after"])
    if answer["type"] == "error":
        raise Failed(answer["error"])


class Tally(Protocol):
    def add(self, other: Usage, /) -> None: ...


class Dialogue:
    def __init__(self, process: Process, usage: Tally, imported: set[str]) -> None:
        self.process, self._usage, self._imported = process, usage, imported
        self.events: list[dict[str, Any]] = []
        self.read_line: Callable[[], str] = lambda: "quit"
        self.waited = False
        self.warnings: set[str] = set()
        self.seconds = 0.0
        """Spent waiting for answers so far, back-off aside."""

    def ask(self, order: Any, seconds: float) -> Message:
        """Raises `Failed` or `InfrastructureError`."""
        now = self.process.stopwatch.read
        started = excused_until = now()
        excused, finished = 0.0, None
        self.process.send(order)
        try:
            while True:
                deadline = finished + _FLUSH_PATIENCE if finished else started + seconds + excused
                answer = self.process.receive(deadline)
                if answer["type"] == "flushing":  # its work is done, and it is exporting spans
                    finished = finished or now()
                elif answer["type"] == "backoff":
                    # Calls may wait side by side, and each moment is excused once.
                    self.waited = True
                    begin = max(now() - answer["lost"], excused_until)
                    end = now() + answer["seconds"]
                    excused, excused_until = excused + max(end - begin, 0), max(end, excused_until)
                elif answer["type"] == "prompt":
                    asked = now()
                    self.process.send(self.read_line())
                    excused += now() - asked
                elif not self._note(answer):
                    raise_for(answer)
                    self._imported.update(answer.get("imported", ()))
                    return answer
        except TimeoutError:
            raise Overdue(f"no answer within {seconds:.3g} s") from None
        except Ended as ended:
            raise Failed(f"The process {ended}.") from None
        finally:
            self.seconds += max((finished or now()) - started - excused, 0)

    def _note(self, answer: Message) -> bool:
        if answer["type"] == "usage":
            self._usage.add(
                Usage(
                    calls=answer["calls"],
                    input_tokens=answer["input"],
                    output_tokens=answer["output"],
                )
            )
        elif answer["type"] == "warning":
            self.warnings.add(answer["text"])
        elif answer["type"] == "event":
            if len(self.events) >= MAX_EVENTS:
                raise Failed(f"The run passed the limit of {MAX_EVENTS:,} events.")
            self.events.append(answer["event"])
        else:
            return False
        return True
