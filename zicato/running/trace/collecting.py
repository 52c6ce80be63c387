"""Puts together the steps that a harness's process reports."""

from __future__ import annotations

from typing import Any

from zicato._util import clock
from zicato.running.record import Step

MOST_CHARACTERS = 50_000_000
"""After this much text, steps keep only their names, so that a run cannot fill the memory."""


class Trace:
    """Collects the steps of one run. Those that arrive during a turn belong to that turn."""

    def __init__(self) -> None:
        self._reported: dict[str, dict[str, Any]] = {}
        self._turn = -1
        self._origin = 0.0
        self._characters = 0

    def begin_turn(self) -> None:
        self._turn += 1
        started = clock.now()
        self._origin = self._origin or started
        self.add(f"turn {self._turn}", {"kind": "turn", "sent_at": started})

    def end_turn(self) -> None:
        step = self._reported[f"turn {self._turn}"]
        step["seconds"] = clock.now() - step["started"]

    def add(self, key: str, fields: dict[str, Any]) -> None:
        """Record a step, or add to the one that has this key. See `step_message`."""
        if self._turn < 0:  # The harness's set-up is no part of the conversation.
            return
        if self._characters > MOST_CHARACTERS:
            fields = {name: fields[name] for name in fields.keys() - {"input", "output"}}
        self._characters += sum(len(str(fields.get(name, ""))) for name in ("input", "output"))
        self._reported.setdefault(key, {"turn": self._turn, "started": fields["sent_at"]}).update(
            fields
        )

    def steps(self) -> list[Step]:
        """Return the steps by turn, and within a turn in the order in which they began."""
        ordered = sorted(
            self._reported.values(), key=lambda s: (s["turn"], s["kind"] != "turn", s["started"])
        )
        return [
            Step(
                **step,
                start_ms=_milliseconds(max(step["started"] - self._origin, 0)),
                duration_ms=_milliseconds(step["seconds"]) if "seconds" in step else None,
            )
            for step in ordered
        ]


def _milliseconds(seconds: float) -> float:
    return round(1000 * seconds, 1)
