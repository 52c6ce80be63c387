"""Maps the arguments of the `set_*` operations to the keys of `scoring.json`.

Types, bounds and defaults are not repeated here. They come from `zicato.contract.scoring`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from zicato.builder.draft import Draft, Json
from zicato.contract.scoring import CHANNEL_SPELLINGS, Scoring
from zicato.contract.validation import Location, as_typed

_WEIGHTS = "namespace_weights"


class Setting(NamedTuple):
    """Describes one key of `scoring.json` that an operation can set."""

    key: str
    """The dotted path of the key in the file."""
    help: str
    """The label in the form, and the argument's description in the tool's schema."""

    @property
    def path(self) -> list[str]:
        return self.key.split(".")

    def value(self, scoring: Json) -> Any:
        """Return this key's value in scoring data that has all defaults filled in."""
        return functools.reduce(dict.__getitem__, self.path, scoring)


SettingTable = Mapping[str, "Setting | SettingTable"]
"""The settings of one operation, by the name of the argument. An argument may be an object."""


def _under(block: str, **helps: str) -> dict[str, Setting]:
    """Return a setting for each named key of a block. The block "" is the top level."""
    return {name: Setting(f"{block}.{name}".lstrip("."), text) for name, text in helps.items()}


SETTERS: dict[str, SettingTable] = {
    "set_holdout": {
        "fraction": Setting(
            "overfitting.holdout_fraction", "The share of the entries in the holdout"
        ),
        **_under(
            "overfitting",
            enabled="Confirm a winner on entries that no proposer sees",
            min_board_size_for_split="A smaller board has no holdout",
            rotate_holdout="Choose a different holdout in each epoch",
            restrict_proposer_visibility="Hide the text of train entries from the proposer",
            random_baseline_every_n="Every N rounds, test a copy of the champion; 0 for never",
            max_generations_per_contract="Suggest a new board after N generations; 0 for never",
        ),
        "ladder": _under(
            "overfitting.ladder",
            enabled="Limit how often the holdout is used",
            threshold="The train gain needed to use the holdout; empty for promote_margin",
            budget="How many challengers may use the holdout in one epoch",
            noise_scale="An amount that is added to the threshold",
        ),
    },
    "set_proposer_quality": _under(
        "proposer_quality",
        best_of_n="How many proposals a model makes for each challenger",
        critique_enabled="Let a model choose the best of those proposals",
        process_exemplars="How many redacted traces of failures to show. Watch the holdout gap",
        recombine="Combine two unpromoted challengers that fixed different entries",
    ),
    "set_screening": {
        "entries": Setting(
            "proposer_quality.screen_entries",
            "Entries on which each candidate is tried first; 0 for none",
        ),
        "veto_only": Setting(
            "proposer_quality.screen_veto_only",
            "Only reject candidates, and do not rank the others",
        ),
    },
    "set_experiment_memory": _under(
        "experiment_memory", cross_epoch="Show the proposer experiments from earlier epochs"
    ),
    "set_weights": {
        **_under("", pass_weight="The weight of failed expectations"),
        "drift_weight": Setting(f"{_WEIGHTS}.drift:", "The weight of drift events"),
        "runtime_weight": Setting(f"{_WEIGHTS}.runtime:", "The weight of each second of runtime"),
        **_under(
            "",
            default_judge_weight="The weight of a judge that is not in per_judge_weights",
            plan_revision_weight="The weight of each revision of a plan",
            task_failure_weight="The weight of failed sub-tasks",
            not_completed_weight="The weight of a crash or a timeout",
            severity_weights="The weight of each severity",
            per_kind_weights="The weight of each kind of drift",
            per_judge_weights="The weight of each judge",
        ),
    },
    "set_namespace_weights": _under(
        "",
        namespace_weights="The weight of each channel. A negative weight is a reward",
        diff_complexity_weight="The weight of the size of a challenger's diff",
        diff_complexity_ceiling="A larger diff is rejected; 0 for no limit",
    ),
    "set_gate": {
        "board_kind": Setting(
            "board_kind",
            "Whether the entries are a sample of real tasks, or checks that must each pass",
        ),
        "sequential_gate": _under(
            "sequential_gate",
            enabled="Repeat runs until the result is clear. Always on for a sample",
            alpha="The false-positive rate: the chance of promoting a challenger that is no better",
            min_gain="The smallest gain that is worth finding",
            max_sweeps="Give up after this many passes over the board",
        ),
        **_under(
            "",
            minimize="Look for a saving in this at the same quality; empty to improve quality",
            quality_tolerance="With minimize, how far the pass rate may fall below the baseline's",
            promote_margin="How much the loss must fall for a promotion",
            pass_rate_monotonicity="Reject a challenger whose pass rate falls",
            pass_rate_monotonicity_scope="Per entry, or for the whole board. Only for checks",
            holdout_margin="How much worse the holdout may be; empty for the default",
            holdout_entry_regression_budget="How many holdout entries may regress",
            namespace_monotonicity="Channels that may not get worse",
            block_on_containment_violation="Reject a change outside the mutation points",
            block_on_gate_contradiction="Reject a verdict that the stored runs contradict",
            regression_gate_enabled="Run your own tests on each challenger first",
            regression_test_command="The command for those tests, as a list of words",
            regression_timeout_s="The time limit for those tests, in seconds",
        ),
    },
}
"""The settings of each `set_*` operation that edits `scoring.json`."""


@functools.cache
def defaults() -> Json:
    """Return the scoring data of an empty file, with all defaults filled in."""
    return Scoring().model_dump()


def schema_of(table: SettingTable) -> Json:
    """Return the `properties` of the JSON Schema for an operation's arguments."""
    return {
        name: _schema(setting)
        if isinstance(setting, Setting)
        else {"type": "object", "properties": schema_of(setting), "additionalProperties": False}
        for name, setting in table.items()
    }


def values_of(table: SettingTable, scoring: Json) -> Json:
    """Return the current value of each of an operation's arguments."""
    return {
        name: setting.value(scoring)
        if isinstance(setting, Setting)
        else values_of(setting, scoring)
        for name, setting in table.items()
    }


def field_schema(model: type[BaseModel], name: str) -> Json:
    """Return the JSON Schema of one field of a model, with its bounds."""
    field = model.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata, None]
    return TypeAdapter(kind).json_schema()


def _schema(setting: Setting) -> Json:
    """Return the JSON Schema of a setting."""
    model: Any = Scoring
    for name in setting.path[:-1]:
        model = model.model_fields[name].annotation
    is_weight = setting.path[:-1] == [_WEIGHTS]
    found = {"type": "number"} if is_weight else field_schema(model, setting.path[-1])
    return found | {"description": setting.help}


def apply(draft: Draft, table: SettingTable, arguments: Json) -> Draft:
    """Write an operation's arguments to the draft. None, or the default, removes a key."""
    given = _flatten(table, arguments, ())

    def edit(data: Json) -> None:
        if any(setting.path[0] == _WEIGHTS for _, setting, _ in given):
            for alias, channel in CHANNEL_SPELLINGS.items():
                if alias in data:
                    _put(data, [_WEIGHTS, channel], data.pop(alias))
        for _, setting, value in given:
            _put(data, setting.path, _without_defaults(setting, value))

    def to_argument(in_file: Location) -> Location:
        for argument, setting, _ in given:
            depth = len(setting.path)
            if list(in_file[:depth]) == setting.path:
                return (*argument, *in_file[depth:])
        return ()

    return draft.with_scoring(edit, to_argument)


def _without_defaults(setting: Setting, value: Any) -> Any:
    """Return the part of a value that differs from the default, or None if no part does."""
    default = setting.value(defaults())
    if isinstance(value, dict) and isinstance(default, dict):
        value = {k: v for k, v in value.items() if not _same(v, default.get(k))} or None
    # The form offers 0 for "never", which the file expresses by leaving this key out.
    means_never = setting.key.endswith("max_generations_per_contract") and _same(value, 0)
    return None if means_never or _same(value, default) else value


def _same(a: Any, b: Any) -> bool:
    """Return whether two values are equal, without taking True for 1 or False for 0."""
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _flatten(
    table: SettingTable, arguments: Json, at: Location
) -> list[tuple[Location, Setting, Any]]:
    """Return the location, the setting and the value of each argument, nested ones included."""
    found = []
    for name, value in arguments.items():
        setting = table[name]
        if isinstance(setting, Setting):
            found.append(((*at, name), setting, value))
        else:
            # None for a group resets every setting in it.
            inner = dict.fromkeys(setting) if value is None else value
            found += _flatten(setting, inner, (*at, name))
    return found


def _put(data: Json, path: Sequence[str], value: Any) -> None:
    """Set a nested key, in the letter case that the file uses for it.

    None removes the key, and any block that this leaves empty.
    """
    key = as_typed(data, path[0])
    if len(path) > 1:
        inner = data[key] if isinstance(data.get(key), dict) else {}
        _put(inner, path[1:], value)
        value = inner or None
    if value is None:
        data.pop(key, None)
    else:
        data[key] = value
