"""Prepares the table of entries that every kind of result has. `entries.js` draws it."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from zicato._util.text import printable
from zicato.contract.board import Entry, MarkedTest
from zicato.running.record import RunRecord
from zicato.running.trace.text import call_rows, trace_rows

_START_OF_INPUT = 200
"""How much of an input its closed row has. An open row has all of it."""

Row = tuple[str, str]


class Tally(NamedTuple):
    """Holds how one version did on one entry."""

    score: float
    passed: int
    runs: int

    @classmethod
    def of(cls, runs: Sequence[tuple[float | None, bool]]) -> Tally:
        """Return the tally of runs, given the score of each and whether it succeeded."""
        scores = (float(succeeded) if score is None else score for score, succeeded in runs)
        return cls(round(fmean(scores), 4), sum(succeeded for _, succeeded in runs), len(runs))


@dataclass(kw_only=True)
class EntryTable:
    """Holds the entries of a result, and how each version did on them."""

    entries: Sequence[Entry]
    tallies: Mapping[str, Mapping[str, Tally]]
    """By version, and then by entry."""
    pair: tuple[str, str]
    """The two versions that are compared at first. They are the same if there is only one."""
    runs: Callable[[str, str], Sequence[RunRecord]]
    """Loads the runs of a version on an entry."""
    command: str = ""
    """What to run for the replies that a file leaves out. The entry's id is appended."""
    holdout: Collection[str] = ()
    left_out: int = field(default=0, init=False)
    """For how many entries `data` has left out the replies."""

    def data(self, *, max_bytes: int, max_cells: int, route: str = "") -> dict[str, Any]:
        """Return what the page's script needs. With a `route`, it fetches replies there."""
        shown = [e for e in self.entries if any(e.id in side for side in self.tallies.values())]
        details = {} if route else self._details_within(shown, max_bytes, max_cells)
        self.left_out = 0 if route else len(shown) - len(details)
        return {
            "versions": list(self.tallies),
            "pair": self.pair,
            "entries": [
                {
                    "id": entry.id,
                    "tags": [
                        *dict.fromkeys([*entry.tags, *["holdout"] * (entry.id in self.holdout)])
                    ],
                    "input": printable(entry.task_texts[-1][:_START_OF_INPUT]),
                    "cells": [side.get(entry.id) for side in self.tallies.values()],
                }
                for entry in shown
            ],
            "details": details,
            "route": route,
            "command": self.command,
        }

    def _details_within(
        self, entries: Sequence[Entry], max_bytes: int, max_cells: int
    ) -> dict[str, Any]:
        """Return the details that fit: first of the pair, for the entries that did worst."""

        def interest(entry: Entry) -> tuple[bool, bool, float]:
            before, after = (self.tallies[name].get(entry.id) for name in self.pair)
            scores = [tally.score if tally else 1 for tally in (before, after)]
            return scores[1] >= scores[0], scores[1] == scores[0] == 1, scores[1]

        ranked = sorted(entries, key=interest)
        others = [[name] for name in reversed(list(self.tallies)) if name not in self.pair]
        found: dict[str, Any] = {}
        for versions in [list(dict.fromkeys(self.pair)), *others]:
            for entry in ranked:
                if max_bytes <= 0 or max_cells <= 0:
                    return found
                more = details(entry, {name: self.runs(name, entry.id) for name in versions})
                max_bytes -= len(json.dumps(more["runs"] if entry.id in found else more))
                max_cells -= len(versions)
                found.setdefault(entry.id, more)["runs"] |= more["runs"]
        return found


def details(entry: Entry, runs: Mapping[str, Sequence[RunRecord]]) -> dict[str, Any]:
    """Return an entry's task, and for each version the latest run that failed and that passed."""
    return {
        "task": _as_written(_task_rows(entry)),
        "runs": {
            name: [
                {"passed": passed, "rows": _as_written(_run_rows(entry, record))}
                for passed, record in sorted({run.succeeded: run for run in records}.items())
            ]
            for name, records in runs.items()
        },
    }


def _as_written(rows: Iterator[Row]) -> list[Row]:
    return [(label, printable(text)) for label, text in rows]


def _task_rows(entry: Entry) -> Iterator[Row]:
    if entry.input is not None:
        yield "input", entry.input
    if entry.user_persona:
        yield "user's goal", entry.user_persona.goal
    for expectation in entry.expectations:
        # A description quotes a text as Python would, which hides its line breaks.
        described = expectation.describe()
        for text in expectation.checker.answers:
            described = described.replace(repr(text), f"\u201c{text}\u201d")
        yield "expected", described
    if entry.context:
        yield "context", json.dumps(entry.context, ensure_ascii=False, indent=1)


def _run_rows(entry: Entry, record: RunRecord) -> Iterator[Row]:
    """Yield all that is stored of a run, with nothing shortened."""
    if entry.input is None:
        yield from trace_rows(record, limit=sys.maxsize, message_limit=sys.maxsize)
    elif record.status in ("completed", "ungraded"):
        yield "reply", record.final_output
    label = "failed" if isinstance(entry, MarkedTest) else "grader"
    yield from ((label, check.detail) for check in record.checks if check.detail)
    if len(entry.expectations) > 1:
        pairs = zip(entry.expectations, record.checks, strict=False)
        yield from (("missed", one.describe()) for one, check in pairs if check.score == 0)
    for violation in record.violations:
        yield "judge", f"{violation.judge} ({violation.severity}): {violation.detail}"
    if record.error:
        yield "error", record.error
    if entry.input is not None:
        yield from call_rows(record, limit=sys.maxsize)
    if record.events:
        yield "events", "\n".join(" ".join(map(str, event.values())) for event in record.events)
    if record.printed:
        yield "printed", record.printed
