"""Computes the contract hash, which changes only when an edit changes the contract's meaning.

Values at their defaults are left out, so a key that a later release adds starts no new epoch.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zicato._util.hashing import digest
from zicato.contract.board import DEFAULT_EMULATED_TURNS, Entry, MarkedTest
from zicato.contract.loading import Contract
from zicato.contract.proposer import ProposerSpec
from zicato.contract.scoring import Scoring
from zicato.contract.settings import Project

SIGNIFICANT_DIGITS = 12
"""Floats are rounded to this many digits, so that 0.1 + 0.2 and 0.3 have the same hash."""


def components(project: Project, contract: Contract, proposer: ProposerSpec) -> dict[str, str]:
    """Return a hash for each of the five components. Their `digest` is the contract hash."""
    settings = project.settings
    board = contract.board

    def sources(specs: Iterable[str]) -> dict[str, list[str]]:
        return {spec: _source_hashes(contract.sources[spec]) for spec in set(specs)}

    parts = {
        "board": {
            "entries": {entry.id: canonical_entry(entry) for entry in board.entries},
            "disable_drift": sorted({kind.lower() for kind in board.meta.disable_drift}),
            "judge_only": board.meta.judge_only,
            "graders": sources(spec for entry in board.entries for spec in entry.graders),
        },
        "brief": canonical_text(contract.texts.brief),
        "scoring": [canonical_scoring(contract.scoring), sources(contract.scoring.plugins)],
        "harness": {
            "entrypoint": settings.entrypoint,
            "mutable_trees": sorted(set(settings.mutable_trees)),
            "mutable_files": sorted(set(settings.mutable_files)),
            **settings.model_dump(include={"points"}, exclude_defaults=True),
        },
        "proposer": _canonical_proposer(proposer),
    }
    return {name: digest(part) for name, part in parts.items()}


def _canonical_proposer(spec: ProposerSpec) -> list[Any]:
    """Return what identifies a proposer."""
    if spec.kind in ("skills", "agent"):  # A folder counts by content, so it may be renamed.
        skills = {title: canonical_text(text) for title, text in spec.skills.items()}
        return [spec.kind, skills, _source_hashes(spec.files)]
    return (
        [spec.name] if spec.kind in ("search", "llm") else [spec.name, _source_hashes(spec.files)]
    )


def canonical_entry(entry: Entry) -> Any:
    """Return an entry as JSON data that is the same for all entries that mean the same."""
    blank = Entry(id="_", input="")
    defaults = _round_floats(blank.model_dump(include={"weight", "wall_clock_budget_seconds"}))
    defaults["max_turns"] = DEFAULT_EMULATED_TURNS if entry.user_persona else None
    data = _without_defaults(_round_floats(entry.model_dump(exclude_defaults=True)), defaults)
    if isinstance(entry, MarkedTest):  # Its fingerprint stands for all its other extra fields.
        data = {key: data[key] for key in data.keys() & {*Entry.model_fields, "fingerprint"}}
    data |= {"id": entry.id, "input": entry.input, "context": entry.context}
    data["tags"] = sorted(set(entry.tags))
    for unordered in ("expectations", "judges"):
        data[unordered] = sorted(data.get(unordered, []), key=digest)
    return data


def canonical_scoring(scoring: Scoring) -> Any:
    """Return the scoring as JSON data, without the values that are defaults or have no effect."""
    data = _round_floats(scoring.model_dump(exclude_none=True))
    linear = {"op": "linear"}
    neutral = {
        "per_kind_weights": 1,
        "per_judge_weights": data["default_judge_weight"],
        "drift_kind_aggregation": linear,
    }
    for key, value in neutral.items():
        data[key] = {name: given for name, given in data[key].items() if given != value}
    if scoring.is_sample or scoring.minimize:  # These are sequential, whatever this key says.
        del data["sequential_gate"]["enabled"]
    if not scoring.minimize:
        del data["quality_tolerance"]
    if scoring.tournament.structure == "racing":
        data["tournament"]["params"].get("board_ids", []).sort()
    defaults = _round_floats(Scoring().model_dump()) | {"pass_transform": linear}
    defaults["overfitting"]["max_generations_per_contract"] = 0
    defaults["namespace_monotonicity"] = {
        **dict.fromkeys(scoring.namespace_monotonicity, False),
        **defaults["namespace_monotonicity"],
    }
    return _without_defaults(data, defaults)


def canonical_text(text: str) -> str:
    """Return `text` without spaces at the ends of lines, or blank lines at either end."""
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def _source_hashes(files: Iterable[Path]) -> list[str]:
    return [digest(canonical_text(importlib.util.decode_source(f.read_bytes()))) for f in files]


def _round_floats(value: Any) -> Any:
    """Return `value` with its floats rounded, and with whole floats such as 1.0 as integers."""
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_round_floats(item) for item in value]
    if isinstance(value, float):
        rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
        return int(rounded) if rounded.is_integer() else rounded
    return value


def _without_defaults(value: Any, default: Any) -> Any:
    """Return `value` without the keys, at any depth, whose values equal those in `default`."""
    if not (isinstance(value, dict) and isinstance(default, dict)):
        return value
    changed = {
        k: _without_defaults(v, default.get(k)) for k, v in value.items() if v != default.get(k)
    }
    return {key: item for key, item in changed.items() if item != {}}
