"""The setters of `scoring.json`: which key each argument sets. Types and bounds are the file's."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from zicato.builder.draft import Draft, Json
from zicato.contract.scoring import Scoring
from zicato.contract.validation import Location, as_typed

_WEIGHTS = "namespace_weights"
_SPELLINGS = {"drift_weight": "drift:", "runtime_weight": "runtime:"}


class Knob(NamedTuple):
    key: str
    """Its place in the file, with dots."""
    help: str

    @property
    def path(self) -> list[str]:
        return self.key.split(".")

    def value(self, scoring: Json) -> Any:
        return functools.reduce(dict.__getitem__, self.path, scoring)


Knobs = Mapping[str, "Knob | Knobs"]


def _under(block: str, **helps: str) -> dict[str, Knob]:
    return {name: Knob(f"{block}.{name}".lstrip("."), text) for name, text in helps.items()}


KNOBS: dict[str, Knobs] = {
    "set_holdout": {
        "fraction": Knob("overfitting.holdout_fraction", "The share of entries that is held out"),
        **_under(
            "overfitting",
            enabled="Confirm a winner on entries that no proposer sees",
            min_board_size_for_split="A smaller board has no holdout",
            rotate_holdout="Hold out other entries in each epoch",
            restrict_proposer_visibility="Hide the text of train entries from the proposer",
            random_baseline_every_n="Field a placebo every so many rounds; 0 for never",
            max_generations_per_contract="Advise a new board after so many; 0 for never",
        ),
        "ladder": _under(
            "overfitting.ladder",
            enabled="Ration the queries to the holdout",
            threshold="The train gain that earns a query; empty for promote_margin",
            budget="Queries for each epoch",
            noise_scale="Added to the threshold",
        ),
    },
    "set_proposer_quality": _under(
        "proposer_quality",
        best_of_n="Samples that a model proposes for each slot",
        critique_enabled="Let a critic choose among them",
        process_exemplars="Redacted event windows to show it. Watch the holdout gap",
        recombine="Unite two losers that fixed different entries",
    ),
    "set_screening": {
        "entries": Knob("proposer_quality.screen_entries", "Entries of the tryout; 0 for none"),
        "veto_only": Knob("proposer_quality.screen_veto_only", "Veto, and never order survivors"),
    },
    "set_experiment_memory": _under(
        "experiment_memory", cross_epoch="Tell the proposer of earlier epochs' experiments"
    ),
    "set_weights": {
        **_under("", pass_weight="Of missed expectations"),
        "drift_weight": Knob(f"{_WEIGHTS}.drift:", "Of drift events"),
        "runtime_weight": Knob(f"{_WEIGHTS}.runtime:", "Of each second"),
        **_under(
            "",
            default_judge_weight="Of a judge with no weight of its own",
            plan_revision_weight="Of each revised plan",
            task_failure_weight="Of failed sub-tasks",
            not_completed_weight="Of a crash or a timeout",
            severity_weights="By severity",
            per_kind_weights="By kind of drift",
            per_judge_weights="By judge",
        ),
    },
    "set_namespace_weights": _under(
        "",
        namespace_weights="By channel. A negative weight rewards",
        diff_complexity_weight="Of the size of a challenger's diff",
        diff_complexity_ceiling="A larger diff is rejected; 0 for no limit",
    ),
    "set_gate": {
        "board_kind": Knob(
            "board_kind",
            "A sample of the tasks that the agent will meet, or checks that must each hold",
        ),
        "sequential_gate": _under(
            "sequential_gate",
            enabled="Sweep until the evidence decides. A sample always does",
            alpha="The chance of promoting a challenger that is no better",
            min_gain="The smallest gain that is worth finding",
            max_sweeps="Give up after so many",
        ),
        **_under(
            "",
            promote_margin="The fall in loss that a promotion needs",
            pass_rate_monotonicity="Reject a challenger whose pass rate falls",
            pass_rate_monotonicity_scope="On any one entry, or over the board. Only for checks",
            holdout_margin="How much worse the holdout may be; empty for the default",
            holdout_entry_regression_budget="Holdout entries that may break",
            namespace_monotonicity="Channels that may not get worse",
            block_on_containment_violation="Reject a change outside the mutation points",
            block_on_gate_contradiction="Reject a verdict that the stored runs contradict",
            regression_gate_enabled="Run your own tests on each challenger first",
            regression_test_command="Their command, as a list of words",
            regression_timeout_s="Their time limit, in seconds",
        ),
    },
}


@functools.cache
def defaults() -> Json:
    return Scoring().model_dump()


def schema_of(knobs: Knobs) -> Json:
    """The properties of a JSON Schema."""
    return {
        name: _schema(knob)
        if isinstance(knob, Knob)
        else {"type": "object", "properties": schema_of(knob), "additionalProperties": False}
        for name, knob in knobs.items()
    }


def values_of(knobs: Knobs, scoring: Json) -> Json:
    return {
        name: knob.value(scoring) if isinstance(knob, Knob) else values_of(knob, scoring)
        for name, knob in knobs.items()
    }


def field_schema(model: type[BaseModel], name: str) -> Json:
    field = model.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata, None]
    return TypeAdapter(kind).json_schema()


def _schema(knob: Knob) -> Json:
    model: Any = Scoring
    for name in knob.path[:-1]:
        model = model.model_fields[name].annotation
    is_weight = knob.path[:-1] == [_WEIGHTS]
    found = {"type": "number"} if is_weight else field_schema(model, knob.path[-1])
    return found | {"description": knob.help}


def turn(draft: Draft, knobs: Knobs, arguments: Json) -> Draft:
    """Null, or the default, takes a key out of the file."""
    given = _flatten(knobs, arguments, ())

    def edit(data: Json) -> None:
        for key, channel in _SPELLINGS.items():
            if key in data and any(knob.path[0] == _WEIGHTS for _, knob, _ in given):
                _put(data, [_WEIGHTS, channel], data.pop(key))
        for _, knob, value in given:
            default = knob.value(defaults())
            if isinstance(value, dict) and isinstance(default, dict):
                value = {k: v for k, v in value.items() if not _same(v, default.get(k))} or None
            clears = knob.key.endswith("max_generations_per_contract") and _same(value, 0)
            _put(data, knob.path, None if clears or _same(value, default) else value)

    def field(place: Location) -> Location:
        found = (
            (*at, *place[len(k.path) :])
            for at, k, _ in given
            if list(place[: len(k.path)]) == k.path
        )
        return next(found, ())

    return draft.with_scoring(edit, field)


def _same(a: Any, b: Any) -> bool:
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _flatten(knobs: Knobs, arguments: Json, at: Location) -> list[tuple[Location, Knob, Any]]:
    found = []
    for name, value in arguments.items():
        knob = knobs[name]
        if isinstance(knob, Knob):
            found.append(((*at, name), knob, value))
        else:
            found += _flatten(knob, dict.fromkeys(knob) if value is None else value, (*at, name))
    return found


def _put(data: Json, path: Sequence[str], value: Any) -> None:
    key = as_typed(data, path[0])
    if len(path) > 1:
        inner = data.get(key)
        _put(inner := inner if isinstance(inner, dict) else {}, path[1:], value)
        value = inner or None
    if value is None:
        data.pop(key, None)
    else:
        data[key] = value
