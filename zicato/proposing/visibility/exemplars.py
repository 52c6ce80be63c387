"""Shows a proposer how runs failed, as short windows of events that reveal no task or output."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from zicato._util.text import words_only
from zicato.contract.board import Entry
from zicato.running.record import RunRecord

# These limits are judgements: more would explain a failure better, but reveal more of its task.
EVENTS_BEFORE = 3
"""How many events before the first sign of trouble are shown."""
EVENTS_AFTER = 2
"""How many events after it are shown."""
DETAIL_WORDS = 16
DETAIL_CHARACTERS = 200
"""An event's detail is cut at whichever of these two limits comes first."""
NAME_CHARACTERS = 60
"""The limit for the name of a drift kind or a metric."""

WITHHELD = "_"
"""Replaces each word that is not shown."""

Event = Mapping[str, Any]


class Censor:
    """Masks the free text in one run's events. Only words that are known to be safe stay."""

    def __init__(self, entry: Entry, record: RunRecord, source_words: Collection[str]) -> None:
        """`source_words` are the words of the harness's source."""
        private = [
            entry.id,
            *entry.task_texts,
            *entry.revealing_texts,
            json.dumps(entry.context, ensure_ascii=False),
        ]
        private += [message["content"] for message in record.transcript]
        private += [event["text"] for event in record.events if event["type"] == "reasoning"]
        self._private_words = set(words_only(" ".join(private)).split())
        self._source_words = source_words

    def name(self, name: str) -> str:
        """Mask the name of a drift kind or a metric, which a harness could build from the task."""
        is_from_source = all(word in self._source_words for word in words_only(name).split())
        if is_from_source and len(name) <= NAME_CHARACTERS:
            return name
        return _mask(name[:NAME_CHARACTERS], lambda word: word not in self._private_words)

    def detail(self, text: str) -> str:
        """Shorten an event's detail, and keep only words that the source has and the run lacks."""
        start = " ".join(text.split()[:DETAIL_WORDS])[:DETAIL_CHARACTERS]
        return _mask(
            start, lambda word: word in self._source_words and word not in self._private_words
        )


def window(record: RunRecord, censor: Censor) -> list[Event]:
    """Return the events around a run's first drift or failed step, masked.

    A failed run without either gives its last events. Any other run gives an empty list.
    """
    events = record.events
    trouble = (i for i, e in enumerate(events) if e["type"] == "drift" or e.get("ok") is False)
    center = next(trouble, None)
    if center is None:
        if not events or record.passed is not False:
            return []
        center = len(events) - 1
    nearby = events[max(center - EVENTS_BEFORE, 0) : center + EVENTS_AFTER + 1]
    end = {"type": "end", "status": record.status, "passed": record.passed}
    return [*(_masked_event(event, censor) for event in nearby), end]


def most_varied(windows: Iterable[list[Event]], limit: int) -> list[list[Event]]:
    """Return up to `limit` distinct windows. Each sequence of event types gets one first."""
    by_shape: dict[str, list[list[Event]]] = {}
    for events in filter(None, windows):
        shape = str([(event["type"], event.get("kind")) for event in events])
        alike = by_shape.setdefault(shape, [])
        if events not in alike:
            alike.append(events)
    ranked = [(rank, events) for alike in by_shape.values() for rank, events in enumerate(alike)]
    ranked.sort(key=lambda pair: pair[0])
    return [events for _, events in ranked[:limit]]


def _masked_event(event: Event, censor: Censor) -> Event:
    """Return the fields of an event that a proposer may see."""
    shown = {key: event[key] for key in ("type", "severity", "ok") if key in event}
    shown |= {key: censor.name(event[key]) for key in ("kind", "name") if key in event}
    if event.get("detail"):
        shown["detail"] = censor.detail(event["detail"])
    return shown


def _mask(text: str, is_safe: Callable[[str], bool]) -> str:
    return re.sub(r"[^\W_]+", lambda m: m[0] if is_safe(m[0].casefold()) else WITHHELD, text)
