"""Collects the values that the builder's templates show."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zicato.builder import comparing, edits, setters
from zicato.builder.editor import DraftEditor
from zicato.builder.operations import BUILDING, ENTRIES_LISTED
from zicato.contract.board import Entry
from zicato.contract.kinds import registry
from zicato.contract.tournament import BUILT_IN, Params
from zicato.errors import ConfigError
from zicato.tournament.holdout import tagged

PARTS = ("toolbar", "entries", "purpose", "spending", "expert", "drafts", "outlook", "chat")
"""The parts of the page that are redrawn after an edit. Each is a template in `builder/`."""

_STRUCTURE_HELP = {
    "climb_if_capped": "With a limit on runs, it improves the agent in many small steps. Without "
    "one, it tries one challenger in each round. Start with this.",
    "gauntlet": "One challenger in each round meets the best version so far.",
    "climb": "Each round improves the agent in several small steps, and tests the last one.",
    "racing": "Several challengers start on a few entries, and only the best go on to more.",
    "swiss": "Several challengers meet in pairs a fixed number of times, which ranks them all.",
    "single_elim": "Several challengers meet in pairs, and each is out after one defeat.",
    "double_elim": "Several challengers meet in pairs, and each is out after two defeats.",
}
_MAIN_PARAMS = ("field_size", "replicates")
"""The params that decide most of a round's cost. The others are expert settings."""
_PARAM_HELP = {
    "field_size": "How many challengers are proposed at a time",
    "replicates": "How many times each entry runs in a match",
    "rounds_n": "How many matches each challenger plays",
    "eta": "After each stage of the race, keep the best 1 in eta challengers",
    "board_fraction": "The share of the board that the first stage uses",
    "rung0_board_size": "The number of entries in the first stage; 0 to use board_fraction",
    "board_ids": "Use only these entries in the race",
    "matchup_budget_seconds": "The runtime that each challenger may use in one stage, in seconds",
    "final_rung_budget_seconds": "The runtime that the final may use, in seconds",
    "stages": "The number of steps in a climb, unless a limit on runs is set",
    "slice_size": "The number of entries on which each step is first tried",
    "promote_confidence_threshold": "The evidence gate's confidence, such as 0.95; empty for off",
    "promote_confidence_replicates": "The evidence gate's limit on passes over the board",
}


def _proposer_folders(root: Path) -> list[str]:
    """Return the project's directories that look like proposers, to suggest them in the form."""
    patterns = ("*/skills", "*/*/skills", "proposer*/**/agent.py")
    paths = (path for pattern in patterns for path in root.glob(pattern))
    found = {path.parent.relative_to(root).as_posix() for path in paths}
    return sorted(name for name in found if not name.startswith("."))


def _param_schemas(tournament: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of each param of the tournament, with the evidence gate's last."""
    model = BUILT_IN.get(tournament["structure"], Params)
    schemas = {}
    for key in sorted(tournament["params"], key=lambda key: key.startswith("promote_")):
        schema = setters.field_schema(model, key) if key in model.model_fields else {}
        schemas[key] = schema | {"description": _PARAM_HELP.get(key, "")}
    return schemas


def form_values(
    editor: DraftEditor, preview: dict[str, Any], query: Mapping[str, str]
) -> dict[str, Any]:
    """Return the variables for the templates. `query` holds the search text and the open entry.

    If the scoring or the board cannot be parsed, its value is None and its forms are not shown.
    The errors in the preview then say how to fix it.
    """
    draft = editor.draft
    values: dict[str, Any] = {
        "draft": draft,
        "preview": preview,
        "drafts": editor.list_drafts(),
        "operations": BUILDING,
        "structures": list(editor.structures),
        "folders": _proposer_folders(editor.project.root),
        "built_in": BUILT_IN,
        "expectation_kinds": registry.kind_names(),
        "structure_help": _STRUCTURE_HELP,
        "main_params": _MAIN_PARAMS,
        "version_of": edits.version_of,
        "budget": editor.max_runs,
        "has_model": editor.project.settings.auxiliary_call_llm is not None,
        "query": query,
        "scoring": None,
        "board": None,
        "current": {},
    }
    try:
        values["scoring"] = scoring = comparing.effective_scoring(draft)
        values["params"] = _param_schemas(scoring["tournament"])
        values["current"] = {
            name: setters.values_of(table, scoring) for name, table in setters.SETTERS.items()
        }
        values["current"]["set_holdout"]["ids"] = []  # in case the board cannot be parsed
        values["board"] = board = draft.parsed_board
        values["current"]["set_holdout"]["ids"] = tagged(board)
    except ConfigError:
        return values
    found = [board.by_id[name] for name in draft.entries_holding(query.get("find", ""))]
    opened = board.by_id.get(query.get("entry", ""))
    listed = found[:ENTRIES_LISTED]
    return values | {
        "entries": [*listed, opened] if opened and opened not in listed else listed,
        "unlisted": len(found) - len(listed),
        "blank": Entry(id="_", input=""),
    }


def with_edits_from_elsewhere(
    editor: DraftEditor, name: str, arguments: Any, was: dict[str, Any]
) -> dict[str, Any]:
    """Return a setter's one mapping, with only the keys changed that differ from what it `was`."""
    [(key, typed)] = arguments.items()
    now = setters.values_of(setters.SETTERS[name], comparing.effective_scoring(editor.draft))[key]
    kept = {k: v for k, v in now.items() if k in typed or k not in was}
    return {key: kept | {k: v for k, v in typed.items() if k not in was or was[k] != v}}
