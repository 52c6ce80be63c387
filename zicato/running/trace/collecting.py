"""Puts together the steps that a harness's process reports."""

from __future__ import annotations

from typing import Any

from zicato._util import clock
from zicato.running.record import Step
from zicato.running.trace.tool_reports import Report, joined, with_asked_arguments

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
        if "input" in fields or "output" in fields:
            self._characters += len(str(fields.get("input"))) + len(str(fields.get("output")))
        first = {"key": key, "turn": self._turn, "started": fields["sent_at"]}
        self._reported.setdefault(key, first).update(fields)

    def steps(self, ending: str) -> list[Step]:
        """Return the steps by turn, and within a turn in the order in which they began.

        `ending` says what ended the last turn, for the error of a tool that was still running.
        """
        ordered = sorted(self._reported.values(), key=_position)
        if tools := [step for step in ordered if step["kind"] == "tool_call"]:
            others = [step for step in ordered if step["kind"] != "tool_call"]
            ordered = with_asked_arguments(sorted(others + joined(tools), key=_position))
        unfinished = {"error": f"still running when {ending}"}
        return [self._step(unfinished | s if s.get("is_running") else s) for s in ordered]

    def _step(self, report: Report) -> Step:
        return Step(
            **report,
            start_ms=_milliseconds(max(report["started"] - self._origin, 0)),
            duration_ms=_milliseconds(report["seconds"]) if "seconds" in report else None,
        )


def _position(report: Report) -> tuple[int, bool, float]:
    return report["turn"], report["kind"] != "turn", report["started"]


def _milliseconds(seconds: float) -> float:
    return round(1000 * seconds, 1)
