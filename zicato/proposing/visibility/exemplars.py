"""How failures unfolded, as short windows of events that give away no task and no output."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from zicato._util.text import fold
from zicato.contract.board import Entry
from zicato.running.record import RunRecord

BEFORE, AFTER = 3, 2
DETAIL_WORDS = 16
WITHHELD = "_"

Event = Mapping[str, Any]


class Censor:
    """For one run's free text. It lets through what is known to be safe, and nothing else."""

    def __init__(self, entry: Entry, record: RunRecord, source_words: Collection[str]) -> None:
        said = [
            entry.id,
            *entry.said,
            *entry.giveaways,
            json.dumps(entry.context, ensure_ascii=False),
        ]
        said += [message["content"] for message in record.transcript]
        said += [event["text"] for event in record.events if event["type"] == "reasoning"]
        self._private, self._source = set(fold(" ".join(said)).split()), source_words

    def name(self, name: str) -> str:
        """Of a drift kind or a metric, which a harness could have made from the task."""
        words = fold(name).split()
        literal = all(word in self._source for word in words) and len(name) <= 60
        return name if literal else self._masked(name[:60], lambda word: word not in self._private)

    def detail(self, text: str) -> str:
        start = " ".join(text.split()[:DETAIL_WORDS])[:200]
        return self._masked(start, lambda w: w in self._source and w not in self._private)

    def _masked(self, text: str, safe: Callable[[str], bool]) -> str:
        return re.sub(r"[^\W_]+", lambda m: m[0] if safe(m[0].casefold()) else WITHHELD, text)


def window(record: RunRecord, censor: Censor) -> list[Event]:
    """The events around the first sign of trouble, or a failed run's last. Empty for a good run."""
    events = record.events
    signs = (i for i, e in enumerate(events) if e["type"] == "drift" or e.get("ok") is False)
    anchor = next(signs, None)
    if anchor is None and (not events or record.passed is not False):
        return []
    anchor = len(events) - 1 if anchor is None else anchor
    shown = [
        _event(event, censor) for event in events[max(anchor - BEFORE, 0) : anchor + AFTER + 1]
    ]
    return [*shown, {"type": "end", "status": record.status, "passed": record.passed}]


def most_varied(windows: Iterable[list[Event]], most: int) -> list[list[Event]]:
    """One of each shape, before a second of any."""
    by_shape: dict[str, list[list[Event]]] = {}
    for events in filter(None, windows):
        alike = by_shape.setdefault(str([(e["type"], e.get("kind")) for e in events]), [])
        if events not in alike:
            alike.append(events)
    turns = [(turn, events) for alike in by_shape.values() for turn, events in enumerate(alike)]
    return [events for _, events in sorted(turns, key=lambda pair: pair[0])[:most]]


def _event(event: Event, censor: Censor) -> Event:
    shown = {key: event[key] for key in ("type", "severity", "ok") if key in event}
    shown |= {key: censor.name(event[key]) for key in ("kind", "name") if key in event}
    return shown | ({"detail": censor.detail(event["detail"])} if event.get("detail") else {})
