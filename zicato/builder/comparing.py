"""How two drafts differ: by meaning, key by key, and as text."""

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


def effective_scoring(draft: Draft) -> Json:
    """Every key with the value that counts, defaults too. Raises `ConfigError`."""
    scoring = parse_scoring(draft.scoring, "the scoring")[0]
    data, tournament = scoring.model_dump(), scoring.tournament
    data["tournament"]["params"] = tournament.params | tournament.resolved.model_dump()
    return data


def compare(a: Draft, b: Draft) -> Json:
    """Each difference has the value in `a`, and then that in `b`. Raises `ConfigError`."""
    keys_a, keys_b = (dict(_leaves(effective_scoring(draft))) for draft in (a, b))
    board_a, board_b = a.parsed_board, b.parsed_board
    old, new = board_a.by_id, board_b.by_id
    changed = [
        name
        for name in old
        if name in new
        and old[name] != new[name]
        and identity.canonical_entry(old[name]) != identity.canonical_entry(new[name])
    ]
    return {
        "scoring": {
            key: [keys_a.get(key), keys_b.get(key)]
            for key in {**keys_a, **keys_b}
            if keys_a.get(key) != keys_b.get(key)
        },
        "board": {
            "added": [name for name in new if name not in old],
            "removed": [name for name in old if name not in new],
            "changed": changed,
            "meta": board_a.meta != board_b.meta,
        },
        "brief": identity.canonical_text(a.brief) != identity.canonical_text(b.brief),
        "proposer": [a.proposer, b.proposer] if a.proposer != b.proposer else None,
    }


def text_diff(a: Draft, b: Draft, settings: Settings) -> str:
    def snapshot(draft: Draft) -> Snapshot:
        texts = {getattr(settings, part): text for part, text in asdict(draft.texts).items()}
        texts["pyproject.toml"] = f"proposer = {draft.proposer!r}\n"
        return Snapshot({name: text.encode() for name, text in texts.items()})

    return shorten(unified_diff(snapshot(a), snapshot(b)).decode(), _DIFF_CHARACTERS)


def _leaves(data: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
