"""Lists the builder's operations. The forms, the copilot and MCP all run them through `call`.

The descriptions in this module are sent to models, as the definitions of their tools.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from zicato.builder import comparing, edits, setters
from zicato.builder.arguments import checked_arguments, nullable
from zicato.builder.draft import Draft, Json
from zicato.builder.editor import DraftEditor
from zicato.contract.kinds import registry
from zicato.errors import ConfigError, cannot_write, suggest
from zicato.report.view import NO_EPOCH, EpochView, runs_json

ENTRIES_LISTED = 50
"""How many entries a page or a tool result lists. The others are found by searching."""

Effect = Literal["reads", "edits", "needs_consent"]
"""An operation needs the user's consent if it writes the project's files or spends runs."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """Describes one operation: its arguments, its effect, and the function that runs it."""

    description: str
    run: Callable[..., Json | None]
    """Takes the `DraftEditor`, and then the arguments by name. An edit returns None."""
    properties: Json = field(default_factory=dict)
    required: tuple[str, ...] = ()
    effect: Effect = "edits"
    is_setter: bool = False
    """Whether it sets keys of the scoring. It then allows null, and `Scoring` checks the values."""

    @property
    def schema(self) -> Json:
        """Return the JSON Schema of the arguments."""
        shape = {"type": "object", "properties": self.properties, "additionalProperties": False}
        return shape | {"required": list(self.required)}

    @property
    def tool_schema(self) -> Json:
        """Return the schema for a model. A setter's allows null, which restores a default."""
        offered = {name: kind for name, kind in self.properties.items() if kind is not _BASED_ON}
        return self.schema | {"properties": nullable(offered) if self.is_setter else offered}


def _argument(kind: str, description: str, **more: Any) -> Json:
    """Return the JSON Schema of an argument."""
    return {"type": kind, "description": description, **more}


def _strings(description: str) -> Json:
    return _argument("array", description, items={"type": "string"})


_string = partial(_argument, "string")


def _operation(
    description: str,
    run: Callable[..., Json | None],
    /,
    *,
    effect: Effect = "edits",
    **arguments: Json,
) -> Operation:
    """Return an operation. An argument whose name ends in an underscore is optional."""
    return Operation(
        description=description,
        run=run,
        properties={name.rstrip("_"): schema for name, schema in arguments.items()},
        required=tuple(name for name in arguments if not name.endswith("_")),
        effect=effect,
    )


def _editing(edit: Callable[..., Draft]) -> Callable[..., None]:
    """Return a `run` function that applies an edit to the working draft."""
    return lambda editor, /, **arguments: editor.edit(partial(edit, **arguments))


def _setter(name: str, description: str) -> Operation:
    """Return the operation for one table of `setters.SETTERS`."""
    table = setters.SETTERS[name]
    properties = setters.schema_of(table)
    run = _editing(lambda draft, /, **arguments: setters.apply(draft, table, arguments))
    if name == "set_holdout":
        properties["ids"] = _strings(
            "The entries to hold out. If any is named, no fraction is drawn"
        )
        run = _editing(edits.set_holdout)
    notes = "Give only what changes; a mapping is given whole, and null restores a default."
    return Operation(
        description=f"{description} {notes}", run=run, properties=properties, is_setter=True
    )


def _set_structure(editor: DraftEditor, structure: str) -> None:
    editor.edit(lambda draft: edits.set_structure(draft, structure, editor.structures))


def _get_draft(editor: DraftEditor, *, contains: str = "") -> Json:
    """Return the working draft with defaults filled in, and the entries that contain a text."""
    draft = editor.draft
    board = draft.parsed_board
    found = list(draft.entries_holding(contains).values())
    return {
        "scoring": comparing.effective_scoring(draft),
        "proposer": draft.proposer,
        "brief": draft.brief,
        "structures": list(editor.structures),
        "board_meta": board.meta.model_dump(exclude={"board_meta"}),
        "matching_entries": len(found),
        "entries": list(map(json.loads, found[:ENTRIES_LISTED])),
    }


def _estimate_cost(editor: DraftEditor) -> Json:
    """Return the cost of the next round. Raises `ConfigError` if the draft has errors."""
    if (found := editor.assess()).cost is None:
        raise ConfigError(*found.errors)
    return found.cost


def _validate(editor: DraftEditor) -> Json:
    found = editor.assess()
    return {"valid": not found.errors, "errors": found.errors, "warnings": found.warnings}


def _on_epoch(read: Callable[..., Json]) -> Callable[..., Json]:
    """Return a `run` function that passes the view of the named or current epoch to `read`."""
    return lambda editor, epoch=None, **more: read(EpochView.of(editor.workspace, epoch), **more)


def _get_runs(view: EpochView, entry_id: str, generation: str) -> Json:
    return {"epoch": view.config.id, **runs_json(entry_id, view.runs(entry_id, [generation]))}


def _get_status(editor: DraftEditor, *, epoch: str | None = None) -> Json:
    """Return an epoch's status and health, with its latest gains and what it has spent."""
    if epoch is None and editor.workspace.current() is None:
        return NO_EPOCH
    view = EpochView.of(editor.workspace, epoch)
    gains = [run.model_dump(include={"first_champion", "champion", "gain"}) for run in view.gains]
    more = {"epochs": editor.workspace.epoch_ids(), "gains": gains[:10], "spent": view.spent}
    return view.status_json() | view.health_json() | more


_ENTRY = (
    'As on a line of board.jsonl, such as {"id": "refund", "input": "...", "expectation": '
    '{"kind": "equals", "spec": "yes"}}. Kinds: '
) + ", ".join(registry.BUILT_IN)
_JUDGE = 'Such as {"name": "polite", "mode": "inline", "body": "a rule", "severity": "warning"}'
_PARAMS = (
    "field_size, replicates; rounds_n (swiss); eta, board_fraction, rung0_board_size (racing); "
    "stages, slice_size (climb); promote_confidence_threshold, promote_confidence_replicates"
)
_BASED_ON = _string("The version that a form shows, so that it overwrites no later edit")
"""Only the forms use this argument. Models are not offered it."""
_DRAFT_NAME = _string('A draft, "session" for the working one, or "live"')
_EPOCH = _string("The current one if left out")

BUILDING: dict[str, Operation] = {
    "set_structure": _operation(
        "Choose the tournament structure. This drops the params that only the old one has.",
        _set_structure,
        structure=_string("gauntlet, swiss, single_elim, double_elim, racing or climb"),
    ),
    "set_param": _operation(
        "Set one param of the structure, or of the evidence gate.",
        _editing(edits.set_param),
        key=_string(_PARAMS),
        value={"description": "Null removes the key"},
    ),
    "set_holdout": _setter("set_holdout", "Set the holdout, its Ladder and the placebo."),
    "set_proposer": _operation(
        "Choose who proposes.",
        DraftEditor.set_proposer,
        proposer=_string("auto, search, llm, a folder, pkg.module:callable or command:ARGV"),
    ),
    "set_proposer_quality": _setter("set_proposer_quality", "Set how proposals are sampled."),
    "set_screening": _setter("set_screening", "Set how candidates are screened."),
    "set_experiment_memory": _setter("set_experiment_memory", "Set what the proposer remembers."),
    "set_weights": _setter("set_weights", "Set the weights of the loss."),
    "set_namespace_weights": _setter("set_namespace_weights", "Set the channels' weights."),
    "set_gate": _setter("set_gate", "Set what a promotion needs, and the sequential gate."),
    "edit_board_entry": _operation(
        "Add an entry, or replace the whole of the one with its id.",
        _editing(edits.edit_board_entry),
        entry=_argument("object", _ENTRY),
        replaces_=_string("The id that it had, to rename it; empty to refuse an id that is taken"),
        based_on_=_BASED_ON,
    ),
    "remove_board_entry": _operation(
        "Remove an entry.", _editing(edits.remove_board_entry), entry_id=_string("Its id")
    ),
    "add_judge": _operation(
        "Add a judge to an entry.",
        _editing(edits.add_judge),
        entry_id=_string("Its id"),
        judge=_argument("object", _JUDGE),
    ),
    "remove_judge": _operation(
        "Remove a judge from an entry.",
        _editing(edits.remove_judge),
        entry_id=_string("Its id"),
        name=_string("The judge's"),
    ),
    "set_board_meta": _operation(
        "Set the board's header.",
        _editing(edits.set_board_meta),
        disable_drift_=_strings("Kinds of drift that do not count"),
        judge_only_=_argument("boolean", "Ask the harness to observe itself, and not to steer"),
    ),
    "import_board": _operation(
        "Add many entries. One whose id is on the board replaces that entry.",
        _editing(edits.import_board),
        jsonl=_string("One JSON object per line"),
        replace_all_=_argument("boolean", "Remove all other entries"),
    ),
    "set_brief": _operation(
        "Replace the brief.",
        _editing(edits.set_brief),
        text=_string("Markdown, which proposers read"),
        based_on_=_BASED_ON,
    ),
    "get_draft": _operation(
        f"The working draft, with defaults filled in, and up to {ENTRIES_LISTED} entries.",
        _get_draft,
        effect="reads",
        contains_=_string("Only entries that hold this text"),
    ),
    "estimate_cost": _operation(
        "The least and most runs of the next round, by term.", _estimate_cost, effect="reads"
    ),
    "validate": _operation("The draft's errors, and advice.", _validate, effect="reads"),
    "preview_apply": _operation(
        "The diff from live, the contract hash, the cost, and whether the epoch would roll.",
        DraftEditor.preview_apply,
        effect="reads",
    ),
    "preflight": _operation(
        "Measure the draft's noise and signal. This spends runs, so it needs the user's consent.",
        DraftEditor.preflight,
        effect="needs_consent",
        max_runs=_argument(
            "integer", "The most that the user agreed to. estimate_cost gives preflight_runs"
        ),
    ),
    "fork": _operation(
        "Copy the working draft under a new name, and work on that.",
        DraftEditor.fork,
        name=_string("The new name"),
    ),
    "switch": _operation("Work on another draft.", DraftEditor.switch, name=_string("Its name")),
    "rename_draft": _operation(
        "Rename the working draft.", DraftEditor.rename_draft, name=_string("The new name")
    ),
    "delete_draft": _operation(
        "Delete a draft. This cannot be undone, so it needs the user's consent.",
        DraftEditor.delete_draft,
        effect="needs_consent",
        name=_string("Its name"),
    ),
    "resolve_conflict": _operation(
        "Settle one of the conflicts that preview_apply lists. This can be undone.",
        DraftEditor.resolve_conflict,
        name=_string("The conflict's name"),
        keep=_string('Whose version to keep: "draft" or "files"'),
    ),
    "list_drafts": _operation(
        "The drafts, and which is the working one.", DraftEditor.list_drafts, effect="reads"
    ),
    "compare": _operation(
        "How two drafts differ.",
        DraftEditor.compare,
        effect="reads",
        name_a=_DRAFT_NAME,
        name_b=_DRAFT_NAME,
    ),
    "undo": _operation(
        "Take back the working draft's last edit, whoever made it.", DraftEditor.undo
    ),
    "revert_to_live": _operation(
        "Drop the working draft's edits. This can be undone.",
        DraftEditor.revert_to_live,
        keep_edits_=_argument("boolean", "Change nothing. A draft always follows the live files"),
    ),
    "apply": _operation(
        "Write the draft to the live files. The next evolve then rolls the epoch, so this needs "
        "the user's consent.",
        DraftEditor.apply,
        effect="needs_consent",
        contract_hash=_string("As preview_apply gave it"),
    ),
    "undo_apply": _operation(
        "Take the last apply out of the live files, and put its edits back into their draft. This "
        "needs the user's consent.",
        DraftEditor.undo_apply,
        effect="needs_consent",
    ),
}
"""The operations on drafts, which the forms offer too."""

RESULTS: dict[str, Operation] = {
    "get_status": _operation(
        "An epoch's champion, gains, latest rounds and health.",
        _get_status,
        effect="reads",
        epoch_=_EPOCH,
    ),
    "get_generation": _operation(
        "A generation's hypothesis, diff, scores, and decision rule by rule.",
        _on_epoch(EpochView.generation_json),
        effect="reads",
        generation=_string("Such as v3"),
        epoch_=_EPOCH,
    ),
    "get_runs": _operation(
        "The stored runs of one generation on one entry, with transcripts.",
        _on_epoch(_get_runs),
        effect="reads",
        entry_id=_string("Its id"),
        generation=_string("Such as v3"),
        epoch_=_EPOCH,
    ),
}
"""The operations that read the results of evolve, for the copilot and MCP."""

OPERATIONS = BUILDING | RESULTS


def call(editor: DraftEditor, name: str, arguments: object) -> Json:
    """Check the arguments, run an operation, and return its result. Raises `ConfigError`.

    An edit returns the same as `preview_apply`, so that the caller sees its consequences.
    """
    if (operation := OPERATIONS.get(name)) is None:
        raise ConfigError(f'there is no operation "{name}". {suggest(name, OPERATIONS)}')
    checked = checked_arguments(arguments, operation.schema, lenient=operation.is_setter)
    try:
        result = operation.run(editor, **checked)
        return editor.preview_apply() if result is None else result
    except OSError as error:
        raise ConfigError(cannot_write(error)) from None
