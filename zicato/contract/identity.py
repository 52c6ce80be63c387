"""The contract hash. Edits that change no meaning change no hash.

Defaults are left out, so a key added by a later release rolls nobody's epoch.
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


def components(project: Project, contract: Contract, proposer: ProposerSpec) -> dict[str, str]:
    """A hash for each of the five components. `digest` of the result is the contract hash."""
    settings, board = project.settings, contract.board

    def sources(specs: Iterable[str]) -> dict[str, list[str]]:
        return {spec: _sources(contract.sources[spec]) for spec in set(specs)}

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
        },
        "proposer": _proposer(proposer),
    }
    return {name: digest(part) for name, part in parts.items()}


def _proposer(spec: ProposerSpec) -> list[Any]:
    if spec.kind in ("skills", "agent"):  # by what it holds, so that the folder may be renamed
        skills = {title: canonical_text(text) for title, text in spec.skills.items()}
        return [spec.kind, skills, _sources(spec.files)]
    return [spec.name] if spec.kind in ("search", "llm") else [spec.name, _sources(spec.files)]


def canonical_entry(entry: Entry) -> Any:
    data = _changes(
        _plain(entry.model_dump(exclude_defaults=True)),
        {"max_turns": DEFAULT_EMULATED_TURNS if entry.user_persona else None}
        | _plain(
            Entry(id="_", input="").model_dump(include={"weight", "wall_clock_budget_seconds"})
        ),
    )
    if isinstance(entry, MarkedTest):  # its fingerprint stands for all that was found out about it
        data = {key: data[key] for key in data.keys() & {*Entry.model_fields, "fingerprint"}}
    data |= {"id": entry.id, "input": entry.input, "context": entry.context}
    data["tags"] = sorted(set(entry.tags))
    for unordered in ("expectations", "judges"):
        data[unordered] = sorted(data.get(unordered, []), key=digest)
    return data


def canonical_scoring(scoring: Scoring) -> Any:
    data, linear = _plain(scoring.model_dump(exclude_none=True)), {"op": "linear"}
    neutral = {
        "per_kind_weights": 1,
        "per_judge_weights": data["default_judge_weight"],
        "drift_kind_aggregation": linear,
    }
    for key, value in neutral.items():
        data[key] = {name: given for name, given in data[key].items() if given != value}
    if scoring.is_sample:  # which takes the sequential gate, whatever this key says
        del data["sequential_gate"]["enabled"]
    if scoring.tournament.structure == "racing":
        data["tournament"]["params"].get("board_ids", []).sort()
    defaults = _plain(Scoring().model_dump()) | {"pass_transform": linear}
    defaults["overfitting"]["max_generations_per_contract"] = 0
    defaults["namespace_monotonicity"] = {
        **dict.fromkeys(scoring.namespace_monotonicity, False),
        **defaults["namespace_monotonicity"],
    }
    return _changes(data, defaults)


def canonical_text(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def _sources(files: Iterable[Path]) -> list[str]:
    return [digest(canonical_text(importlib.util.decode_source(f.read_bytes()))) for f in files]


def _plain(value: Any) -> Any:
    """`value` without float noise, and with 1.0 written as 1."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
        return int(rounded) if rounded.is_integer() else rounded
    return value


def _changes(value: Any, default: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(default, dict)):
        return value
    changed = {k: _changes(v, default.get(k)) for k, v in value.items() if v != default.get(k)}
    return {key: item for key, item in changed.items() if item != {}}
