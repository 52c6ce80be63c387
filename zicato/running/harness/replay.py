"""Gives a run the replies of an earlier one, so that they are graded again without the harness."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from zicato._util.text import one_line, was_shortened
from zicato.running.record import RunRecord


class Replay(contextlib.ExitStack):
    """Stands in for a `Conversation`. `redact` is what stored messages have been through."""

    def __init__(self, earlier: RunRecord, record: RunRecord, redact: Callable[[str], str]) -> None:
        super().__init__()
        self.earlier = earlier
        self.imported: set[str] = set()
        self.checkout = None
        self._record = record
        self._redact = redact
        self._turns = 0

    def begin(self, environment: Mapping[str, str], start: dict[str, Any]) -> None:
        record = self._record
        record.is_replayed = True
        record.events = self.earlier.events
        record.steps_left_out = self.earlier.steps_left_out
        record.lost_from_calls = self.earlier.lost_from_calls
        record.printed = self.earlier.printed
        record.runtime_ms = self.earlier.runtime_ms

    def say(self, message: str, budget: float) -> None:
        """Record the earlier reply to this message, or the crash or timeout that took its place."""
        record = self._record
        turn = self.earlier.transcript[len(record.transcript) :][:2]
        sent = turn[0]["content"] if turn else None
        if sent not in (message, self._redact(message)) and not was_shortened(sent or ""):
            record.status = "missing"
            record.error = f"no reply to the message {one_line(message, 80)!r} is stored."
            record.remedy = "Leave this entry out with --deselect, or score the harness again."
            return
        self._turns += 1
        record.trace = [step.model_copy() for step in self.earlier.trace if step.turn < self._turns]
        record.transcript += [{"role": "user", "content": message}, *turn[1:]]
        if len(turn) == 1:
            record.status = self.earlier.status
            record.error = self.earlier.error

    def end(self) -> None:
        """Do nothing, since there is no process to end."""

    def offer_post_mortem(self) -> None:
        """Do nothing, since there is no process to debug."""
