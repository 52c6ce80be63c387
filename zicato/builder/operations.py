"""Every operation of the builder, once. The forms, the copilot and MCP all go through `call`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from zicato.builder import comparing, edits, setters
from zicato.builder.draft import Draft, Json, Rejected
from zicato.builder.session import Session
from zicato.contract.validation import Location
from zicato.errors import ConfigError, cannot_write, suggest
from zicato.report.view import NO_EPOCH, EpochView

ENTRIES_LISTED = 50

_KINDS: dict[str, type] = {
    "string": str,
    "integer": int,
    "boolean": bool,
    "object": dict,
    "array": list,
}


@dataclass(frozen=True)
class Operation:
    description: str
    run: Callable[..., Json | None]
    """Takes the session, and then the arguments by name."""
    properties: Json = field(default_factory=dict)
    required: tuple[str, ...] = ()
    effect: Literal["reads", "edits", "needs_consent"] = "edits"
    checks_values: bool = False
    """Whether the contract's own models check the arguments, so that we check only their names."""

    @property
    def schema(self) -> Json:
        shape = {"type": "object", "properties": self.properties, "additionalProperties": False}
        return shape | {"required": list(self.required)}

    @property
    def tool_schema(self) -> Json:
        """`schema` as a model is shown it, which admits the null that restores a default."""
        return (
            self.schema | {"properties": _nullable(self.properties)}
            if self.checks_values
            else self.schema
        )


def _nullable(properties: Json) -> Json:
    def widened(schema: Json) -> Json:
        inner = {"properties": _nullable(schema["properties"])} if "properties" in schema else {}
        shape = {key: value for key, value in schema.items() if key != "description"} | inner
        described = {key: schema[key] for key in schema.keys() & {"description"}}
        return described | {"anyOf": [shape, {"type": "null"}]}

    return {name: widened(schema) for name, schema in properties.items()}


def _of(kind: str, description: str, **more: Any) -> Json:
    return {"type": kind, "description": description, **more}


def _words(description: str) -> Json:
    return _of("array", description, items={"type": "string"})


_text = partial(_of, "string")


def _operation(
    description: str, run: Callable[..., Json | None], effect: Any = "edits", /, **properties: Json
) -> Operation:
    """An argument whose name ends in an underscore may be left out."""
    required = tuple(name for name in properties if not name.endswith("_"))
    return Operation(
        description, run, {k.rstrip("_"): v for k, v in properties.items()}, required, effect
    )


def _editing(edit: Callable[..., Draft]) -> Callable[..., None]:
    return lambda session, /, **arguments: session.edit(partial(edit, **arguments))


def _setter(name: str, description: str) -> Operation:
    table = setters.KNOBS[name]
    properties, run = (
        setters.schema_of(table),
        _editing(lambda d, /, **a: setters.turn(d, table, a)),
    )
    if name == "set_holdout":
        properties["ids"] = _words("The entries to hold out. If any is named, no fraction is drawn")
        run = _editing(edits.set_holdout)
    notes = "Give only what changes; a mapping is given whole, and null restores a default."
    return Operation(f"{description} {notes}", run, properties, checks_values=True)


def _get_draft(session: Session, contains: str = "") -> Json:
    draft = session.draft
    board, found = draft.parsed_board, list(draft.entries_holding(contains).values())
    return {
        "scoring": comparing.effective_scoring(draft),
        "proposer": draft.proposer,
        "brief": draft.brief,
        "structures": list(session.structures),
        "board_meta": board.meta.model_dump(exclude={"board_meta"}),
        "matching_entries": len(found),
        "entries": list(map(json.loads, found[:ENTRIES_LISTED])),
    }


def _estimate_cost(session: Session) -> Json:
    if (found := session.assess()).cost is None:
        raise ConfigError(*found.errors)
    return found.cost


def _validate(session: Session) -> Json:
    found = session.assess()
    return {"valid": not found.errors, "errors": found.errors, "warnings": found.warnings}


def _results(read: Callable[..., Json]) -> Callable[..., Json]:
    return lambda session, epoch=None, **more: read(EpochView.of(session.workspace, epoch), **more)


def _get_runs(view: EpochView, entry_id: str, generation: str) -> Json:
    return view.runs_json(entry_id, view.runs(entry_id, [generation]))


def _get_status(session: Session, epoch: str | None = None) -> Json:
    if epoch is None and session.workspace.current() is None:
        return NO_EPOCH
    view = EpochView.of(session.workspace, epoch)
    gains = [run.model_dump(include={"first_champion", "champion", "gain"}) for run in view.gains]
    more = {"epochs": session.workspace.epoch_ids(), "gains": gains[:10], "spent": view.spent}
    return view.status_json() | view.health_json() | more


_ENTRY = (
    'As on a line of board.jsonl, such as {"id": "refund", "input": "...", "expectation": '
    '{"kind": "equals", "spec": "yes"}}. Kinds: equals, expected_text, regex, json_schema, '
    "predicate, rubric"
)
_JUDGE = 'Such as {"name": "polite", "mode": "inline", "body": "a rule", "severity": "warning"}'
_PARAMS = (
    "field_size, replicates; rounds_n (swiss); eta, board_fraction, rung0_board_size (racing); "
    "stages, slice_size (climb); promote_confidence_threshold, promote_confidence_replicates"
)
_DRAFT_NAME = _text('A draft, "session" for the working one, or "live"')
_EPOCH = _text("The current one if left out")

BUILDING: dict[str, Operation] = {
    "set_structure": _operation(
        "Choose the tournament structure. This drops the old one's own params.",
        lambda s, structure: s.edit(lambda d: edits.set_structure(d, structure, s.structures)),
        structure=_text("gauntlet, swiss, single_elim, double_elim, racing or climb"),
    ),
    "set_param": _operation(
        "Set one param of the structure, or of the evidence gate.",
        _editing(edits.set_param),
        key=_text(_PARAMS),
        value={"description": "Null removes the key"},
    ),
    "set_holdout": _setter("set_holdout", "Set the holdout, its Ladder and the placebo."),
    "set_proposer": _operation(
        "Choose who proposes.",
        Session.set_proposer,
        proposer=_text("auto, search, llm, a folder, pkg.module:callable or command:ARGV"),
    ),
    "set_proposer_quality": _setter("set_proposer_quality", "Set how proposals are sampled."),
    "set_screening": _setter("set_screening", "Set the tryout of candidates."),
    "set_experiment_memory": _setter("set_experiment_memory", "Set what the proposer remembers."),
    "set_weights": _setter("set_weights", "Set the weights of the loss."),
    "set_namespace_weights": _setter("set_namespace_weights", "Set the channels' weights."),
    "set_gate": _setter("set_gate", "Set what a promotion needs, and the sequential gate."),
    "edit_board_entry": _operation(
        "Add an entry, or replace the whole of the one with its id.",
        _editing(edits.edit_board_entry),
        entry=_of("object", _ENTRY),
        replaces_=_text("The id that it had, to rename it; empty to refuse an id that is taken"),
    ),
    "remove_board_entry": _operation(
        "Remove an entry.", _editing(edits.remove_board_entry), entry_id=_text("Its id")
    ),
    "add_judge": _operation(
        "Add a judge to an entry.",
        _editing(edits.add_judge),
        entry_id=_text("Its id"),
        judge=_of("object", _JUDGE),
    ),
    "remove_judge": _operation(
        "Remove a judge from an entry.",
        _editing(edits.remove_judge),
        entry_id=_text("Its id"),
        name=_text("The judge's"),
    ),
    "set_board_meta": _operation(
        "Set the board's header.",
        _editing(edits.set_board_meta),
        disable_drift_=_words("Kinds of drift that do not count"),
        judge_only_=_of("boolean", "Ask the harness to observe itself, and not to steer"),
    ),
    "import_board": _operation(
        "Add many entries. One whose id is on the board replaces that entry.",
        _editing(edits.import_board),
        jsonl=_text("One JSON object per line"),
        replace_all_=_of("boolean", "Remove all other entries"),
    ),
    "set_brief": _operation(
        "Replace the brief.",
        _editing(edits.set_brief),
        text=_text("Markdown, which proposers read"),
    ),
    "get_draft": _operation(
        f"The working draft, with defaults filled in, and up to {ENTRIES_LISTED} entries.",
        _get_draft,
        "reads",
        contains_=_text("Only entries that hold this text"),
    ),
    "estimate_cost": _operation(
        "The least and most runs of the next round, by term.", _estimate_cost, "reads"
    ),
    "validate": _operation("The draft's errors, and advice.", _validate, "reads"),
    "preview_apply": _operation(
        "The diff from live, the contract hash, the cost, and whether the epoch would roll.",
        Session.preview_apply,
        "reads",
    ),
    "preflight": _operation(
        "Measure the draft's noise and signal. This spends runs, so it needs the user's consent.",
        Session.preflight,
        "needs_consent",
        max_runs=_of(
            "integer", "The most that the user agreed to. estimate_cost gives preflight_runs"
        ),
    ),
    "fork": _operation(
        "Copy the working draft under a new name, and work on that.",
        Session.fork,
        name=_text("The new name"),
    ),
    "switch": _operation("Work on another draft.", Session.switch, name=_text("Its name")),
    "list_drafts": _operation(
        "The drafts, and which is the working one.", Session.list_drafts, "reads"
    ),
    "compare": _operation(
        "How two drafts differ.", Session.compare, "reads", name_a=_DRAFT_NAME, name_b=_DRAFT_NAME
    ),
    "undo": _operation("Take back the working draft's last edit, whoever made it.", Session.undo),
    "revert_to_live": _operation(
        "Drop the working draft's edits. This can be undone.",
        Session.revert_to_live,
        keep_edits_=_of(
            "boolean", "Catch up with changed live files, but keep the parts that were edited"
        ),
    ),
    "apply": _operation(
        "Write the draft to the live files. The next evolve then rolls the epoch, so this needs "
        "the user's consent.",
        Session.apply,
        "needs_consent",
        contract_hash=_text("As preview_apply gave it"),
    ),
}

RESULTS: dict[str, Operation] = {
    "get_status": _operation(
        "An epoch's champion, gains, latest rounds and health.", _get_status, "reads", epoch_=_EPOCH
    ),
    "get_generation": _operation(
        "A generation's hypothesis, diff, scores, and decision rule by rule.",
        _results(EpochView.generation_json),
        "reads",
        generation=_text("Such as v3"),
        epoch_=_EPOCH,
    ),
    "get_runs": _operation(
        "The stored runs of one generation on one entry, with transcripts.",
        _results(_get_runs),
        "reads",
        entry_id=_text("Its id"),
        generation=_text("Such as v3"),
        epoch_=_EPOCH,
    ),
}
OPERATIONS = BUILDING | RESULTS


def call(session: Session, name: str, arguments: object) -> Json:
    """An edit returns its consequences, as `preview_apply` does. Raises `ConfigError`."""
    if (operation := OPERATIONS.get(name)) is None:
        raise ConfigError(f'there is no operation "{name}". {suggest(name, OPERATIONS)}')
    if problems := list(_misfits(arguments, operation.schema, (), operation.checks_values)):
        raise Rejected(*problems)
    assert isinstance(arguments, dict)
    try:
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise ConfigError(
            "this holds half of a character, or a number that is not finite."
        ) from None
    try:
        result = operation.run(session, **arguments)
        return session.preview_apply() if result is None else result
    except OSError as error:
        raise ConfigError(cannot_write(error)) from None


def _misfits(
    value: object, schema: Json, at: Location, lenient: bool
) -> Iterator[tuple[Location, str]]:
    kind, name = schema.get("type"), ".".join(map(str, at)) or "the arguments"
    is_shape = "properties" in schema or (kind == "array" and at == ("ids",))
    if lenient and at and (value is None or not is_shape):
        return
    if kind and type(value) is not _KINDS[kind]:
        yield at, f"{name}: should be {'an' if kind[0] in 'aio' else 'a'} {kind}."
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _misfits(item, schema["items"], (*at, index), False)
    elif isinstance(value, dict) and (known := schema.get("properties")) is not None:
        for key in schema.get("required", ()):
            if key not in value:
                yield (*at, key), f'"{key}" is missing.'
        for key, item in value.items():
            if key in known:
                yield from _misfits(item, known[key], (*at, key), lenient)
            else:
                yield at, f'unknown argument "{key}". {suggest(key, known)}'
