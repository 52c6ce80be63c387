"""Compares two drafts, both by their values and as text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from zicato._util.text import shorten
from zicato.builder.draft import Draft, Json
from zicato.contract import identity
from zicato.contract.scoring import parse_scoring
from zicato.contract.settings import Settings
from zicato.source.diff import unified_diff
from zicato.source.snapshot import Snapshot

_DIFF_CHARACTERS = 40_000
"""The diff is part of the answer to every edit, so a large import must not make it huge."""


def effective_scoring(draft: Draft) -> Json:
    """Return the draft's scoring with all defaults filled in. Raises `ConfigError`."""
    scoring = parse_scoring(draft.scoring, "the scoring")[0]
    data = scoring.model_dump()
    tournament = scoring.tournament
    data["tournament"]["params"] = tournament.params | tournament.resolved.model_dump()
    return data


def compare(a: Draft, b: Draft) -> Json:
    """Return how two drafts differ, ignoring formatting. Raises `ConfigError`.

    A changed value is given as a pair: the value in `a`, and then the value in `b`.
    """
    values_a = dict(_leaves(effective_scoring(a)))
    values_b = dict(_leaves(effective_scoring(b)))
    old = a.parsed_board.by_id
    new = b.parsed_board.by_id
    changed = [
        name
        for name in old
        if name in new
        and old[name] != new[name]
        and identity.canonical_entry(old[name]) != identity.canonical_entry(new[name])
    ]
    return {
        "scoring": {
            key: [values_a.get(key), values_b.get(key)]
            for key in {**values_a, **values_b}
            if values_a.get(key) != values_b.get(key)
        },
        "board": {
            "added": [name for name in new if name not in old],
            "removed": [name for name in old if name not in new],
            "changed": changed,
            "meta": a.parsed_board.meta != b.parsed_board.meta,
        },
        "brief": identity.canonical_text(a.brief) != identity.canonical_text(b.brief),
        "proposer": [a.proposer, b.proposer] if a.proposer != b.proposer else None,
    }


def text_diff(a: Draft, b: Draft, settings: Settings) -> str:
    """Return a unified diff of two drafts, under the names of the project's files."""

    def snapshot(draft: Draft) -> Snapshot:
        texts = {getattr(settings, part): text for part, text in asdict(draft.texts).items()}
        texts["pyproject.toml"] = f"proposer = {draft.proposer!r}\n"
        return Snapshot({name: text.encode() for name, text in texts.items()})

    return shorten(unified_diff(snapshot(a), snapshot(b)).decode(), _DIFF_CHARACTERS)


def _leaves(data: Json, *, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a nested dict, with its dotted key."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _leaves(value, prefix=f"{prefix}{key}.")
        else:
            yield prefix + key, value
