"""What the builder's forms show: the draft's values, beside the schemas of the operations."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zicato.builder import comparing, setters
from zicato.builder.operations import BUILDING, ENTRIES_LISTED
from zicato.builder.session import Session
from zicato.contract.board import Entry
from zicato.contract.tournament import BUILT_IN, Params
from zicato.errors import ConfigError
from zicato.tournament.holdout import tagged

PARTS = (
    "drafts",
    "tournament",
    "gate",
    "board",
    "holdout",
    "proposer",
    "weights",
    "outlook",
    "chat",
)

_PARAM_HELP = {
    "field_size": "Challengers that are proposed at a time",
    "replicates": "Runs of each entry in a match",
    "rounds_n": "Pairings for each challenger",
    "eta": "Each rung keeps one in so many",
    "board_fraction": "The share of the board on the first rung",
    "rung0_board_size": "Or its number of entries; 0 to use the share",
    "board_ids": "Race on these entries alone",
    "matchup_budget_seconds": "The runtime that a rung may use for each challenger",
    "final_rung_budget_seconds": "The runtime that the final may use",
    "stages": "Steps of the climb, where no cap ends it",
    "slice_size": "Entries on which a step is first tried",
    "promote_confidence_threshold": "Turns on the evidence gate, as 0.95; empty for off",
    "promote_confidence_replicates": "The most sweeps that the evidence gate may take",
}


def _proposer_folders(root: Path) -> list[str]:
    signs = ("*/skills", "*/*/skills", "proposer*/**/agent.py")
    found = {path.parent.relative_to(root).as_posix() for sign in signs for path in root.glob(sign)}
    return sorted(name for name in found if not name.startswith("."))


def form_values(
    session: Session, preview: dict[str, Any], query: Mapping[str, str]
) -> dict[str, Any]:
    """A file that cannot be parsed has no forms. The preview's errors say how to mend it."""
    draft = session.draft
    values: dict[str, Any] = {
        "draft": draft,
        "preview": preview,
        "drafts": session.list_drafts(),
        "operations": BUILDING,
        "structures": list(session.structures),
        "folders": _proposer_folders(session.project.root),
        "built_in": BUILT_IN,
        "query": query,
        "scoring": None,
        "board": None,
        "current": {},
    }
    try:
        values["scoring"] = scoring = comparing.effective_scoring(draft)
        model = BUILT_IN.get(scoring["tournament"]["structure"], Params)
        values["params"] = {
            key: (setters.field_schema(model, key) if key in model.model_fields else {})
            | {"description": _PARAM_HELP.get(key, "")}
            for key in sorted(
                scoring["tournament"]["params"], key=lambda k: k.startswith("promote_")
            )
        }
        values["current"] = {
            name: setters.values_of(table, scoring) for name, table in setters.KNOBS.items()
        }
        values["current"]["set_holdout"]["ids"] = []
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
