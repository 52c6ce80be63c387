"""Reads `scoring.json`, which says how runs become a loss and what a challenger must achieve."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from zicato._util.strict_json import json_problem, parse_json
from zicato.contract.expectations import Severity
from zicato.contract.tournament import Tournament
from zicato.contract.validation import (
    AtLeastOne,
    Count,
    NonNegative,
    Positive,
    Spec,
    Strict,
    Text,
    explain,
    line_of,
    lower_keys,
)
from zicato.errors import ConfigError

_TRANSFORM_PARAMS = {"pow": {"exponent"}, "cap": {"max"}, "clip": {"lo", "hi"}}
CHANNEL_SPELLINGS = {"drift_weight": "drift:", "runtime_weight": "runtime:"}
"""Keys that are another way to write one channel of `namespace_weights`."""
_WITHOUT_EFFECT = ("telemetry_dialect", "experimental")
_PARAMS_WITHOUT_EFFECT = ("resolver", "rating")
"""These keys and tournament parameters are accepted with a warning, and then ignored."""


def _channel(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*:", name):
        raise ValueError('a channel is a lower-case name and a colon, such as "cost:".')
    return name


def _kind(name: str) -> str:
    if name != name.lower().strip():
        raise ValueError(f'drift kinds are lower-case. Write "{name.lower().strip()}".')
    return name


Channel = Annotated[str, AfterValidator(_channel)]
Kind = Annotated[str, AfterValidator(_kind)]
Minimize = Literal["usd", "tokens", "latency"]


class Transform(Strict):
    """Holds a function that reshapes a loss term, such as `{"op": "pow", "exponent": 2}`."""

    op: Literal["linear", "pow", "harmonic", "cap", "clip", "log1p"]
    exponent: Positive | None = None
    max: float | None = None
    lo: float | None = None
    hi: float | None = None

    @property
    def params(self) -> dict[str, float]:
        return self.model_dump(exclude={"op"}, exclude_none=True)

    @model_validator(mode="after")
    def _check_params(self) -> Self:
        """Require exactly the parameters that the op takes."""
        params = self.params
        needed = _TRANSFORM_PARAMS.get(self.op, set())
        if set(params) != needed:
            takes = " and ".join(f'"{name}"' for name in sorted(needed)) or "no parameter"
            raise ValueError(f'"{self.op}" takes {takes}.')
        if self.op == "clip" and params["lo"] > params["hi"]:
            raise ValueError('"lo" is above "hi". Swap them.')
        return self


class Ladder(Strict):
    """Limits how often the holdout is consulted, and sets the gain in training that is needed."""

    enabled: bool = True
    threshold: NonNegative | None = None
    budget: Count = 16
    noise_scale: NonNegative = 0


class Overfitting(Strict):
    """Holds the settings of the holdout and the other guards against overfitting the board."""

    enabled: bool = True
    holdout_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.3
    min_board_size_for_split: Count = 6
    rotate_holdout: bool = True
    restrict_proposer_visibility: bool = True
    random_baseline_every_n: Count = 0
    max_generations_per_contract: Count | None = None
    ladder: Ladder = Ladder()


class ProposerQuality(Strict):
    """Says how proposals are sampled, criticised and screened before a tournament."""

    best_of_n: AtLeastOne = 3
    critique_enabled: bool = True
    screen_entries: Count = 0
    screen_veto_only: bool = False
    process_exemplars: Count = 0
    recombine: bool = False


class ExperimentMemory(Strict):
    """Says which past experiments a proposer is shown."""

    cross_epoch: bool = False


class SequentialGate(Strict):
    """Holds the settings of the gate that adds runs until the evidence decides a duel."""

    enabled: bool = False
    alpha: Annotated[float, Field(gt=0.001, le=0.5)] = 0.05
    """The false-positive rate: the highest chance that a challenger that is no better wins a duel.
    """
    min_gain: Positive = 0.05
    max_sweeps: Annotated[int, Field(ge=1, le=1000)] = 32


class Scoring(Strict):
    """Holds the keys of `scoring.json`. The manual explains each key and its default."""

    board_kind: Literal["checks", "sample"] = "checks"
    minimize: Minimize | None = None
    quality_tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.02
    pass_weight: NonNegative = 1
    severity_weights: dict[Severity, NonNegative] = Field(
        default={"info": 1.0, "warning": 3.0, "critical": 10.0}
    )
    per_kind_weights: dict[Kind, NonNegative] = Field(default={})
    per_judge_weights: dict[str, NonNegative] = Field(default={})
    default_judge_weight: NonNegative = 1
    plan_revision_weight: NonNegative = 0.5
    task_failure_weight: NonNegative = 10
    not_completed_weight: NonNegative = 50
    namespace_weights: dict[Channel, float] = Field(
        default={
            "drift:": 1.0,
            "judge:": 1.0,
            "failure:": 1.0,
            "runtime:": 0.0,
            "cost:": 0.00001,
            "latency:": 0.0001,
            "rubric:": -1.0,
            "output:": 0.0,
            "schema:": 5.0,
        }
    )
    namespace_monotonicity: dict[Channel, bool] = Field(default={"rubric:": True, "schema:": True})
    promote_margin: NonNegative = 0.01
    holdout_margin: NonNegative | None = None
    holdout_entry_regression_budget: Count = 0
    pass_rate_monotonicity: bool = True
    pass_rate_monotonicity_scope: Literal["per_entry", "aggregate"] = "per_entry"
    diff_complexity_weight: NonNegative = 0
    diff_complexity_ceiling: NonNegative = 0
    regression_gate_enabled: bool = False
    regression_test_command: list[Text] = Field(default=["pytest", "tests/", "-q"], min_length=1)
    regression_timeout_s: Positive = 600
    block_on_containment_violation: bool = True
    block_on_gate_contradiction: bool = True
    pass_transform: Transform | None = None
    drift_kind_aggregation: dict[Kind, Transform] = Field(default={})
    drift_reducer: Spec | None = None
    scalar_fn: Spec | None = None
    tournament: Tournament = Tournament()
    overfitting: Overfitting = Overfitting()
    proposer_quality: ProposerQuality = ProposerQuality()
    experiment_memory: ExperimentMemory = ExperimentMemory()
    sequential_gate: SequentialGate = SequentialGate()

    @classmethod
    def respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Drop ignored keys and empty plugins, and move channel weights to `namespace_weights`."""
        for key in _WITHOUT_EFFECT:
            data.pop(key, None)
        for key in ("drift_reducer", "scalar_fn", "drift_kind_aggregation"):
            if data.get(key) in ("", None):
                data.pop(key, None)
        for key, channel in CHANNEL_SPELLINGS.items():
            if key in data and isinstance(weights := data.get("namespace_weights", {}), dict):
                weight = data.pop(key)
                if weights.get(channel, weight) != weight:
                    raise ValueError(f'"{key}" and the "{channel}" weight disagree. Keep one.')
                data["namespace_weights"] = {**weights, channel: weight}
        return data

    @classmethod
    def advice(cls, key: str) -> str:
        if key == "pass_exponent":
            return 'Write "pass_transform": {"op": "pow", "exponent": N} in its place.'
        return super().advice(key)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, *CHANNEL_SPELLINGS]

    @field_validator("severity_weights", "namespace_weights", "namespace_monotonicity")
    @classmethod
    def _merge_with_defaults(cls, given: dict[str, Any], info: Any) -> dict[str, Any]:
        """Return the default weights or guards, updated with those that the user gave."""
        merged = {**cls.model_fields[info.field_name].default, **given}
        if info.field_name == "namespace_weights" and merged["failure:"] <= 0:
            raise ValueError('"failure:" must stay above 0, or crashing would be free.')
        return merged

    @model_validator(mode="after")
    def _check_failure(self) -> Self:
        """Refuse weights under which a crash would add nothing to the loss."""
        if not (self.task_failure_weight or self.not_completed_weight):
            raise ValueError(
                '"task_failure_weight" or "not_completed_weight" must be above 0, '
                "or crashing would be free."
            )
        return self

    @model_validator(mode="after")
    def _check_gates(self) -> Self:
        if self.is_sequential and self.tournament.confidence_threshold is not None:
            first = '"board_kind": "sample"' if self.is_sample else '"sequential_gate"'
            first = '"minimize"' if self.minimize else first
            raise ValueError(f'{first} and "promote_confidence_threshold" are two gates. Keep one.')
        return self

    @field_validator("pass_rate_monotonicity_scope")
    @classmethod
    def _only_for_checks(cls, scope: str, info: ValidationInfo) -> str:
        """Refuse a scope on a sample, where no single entry is guarded."""
        if info.data.get("board_kind") == "sample":
            raise ValueError(
                'a board whose "board_kind" is "sample" has no scope. Remove one of the two keys. '
                'On a sample, give "min_pass_rate" to the entries that must never break.'
            )
        return scope

    @property
    def is_sample(self) -> bool:
        """Return whether the entries are a sample of tasks, and not checks that must each hold."""
        return self.board_kind == "sample"

    @property
    def is_sequential(self) -> bool:
        """Return whether sequential tests decide duels."""
        return self.is_sample or self.sequential_gate.enabled or self.minimize is not None

    @property
    def guards_each_entry(self) -> bool:
        """Return whether one broken entry is a regression, whatever else improves."""
        per_entry = self.pass_rate_monotonicity_scope == "per_entry"
        return self.pass_rate_monotonicity and per_entry and not self.is_sample

    @property
    def by_margin_alone(self) -> bool:
        """Return whether `promote_margin` decides duels, with no statistical test."""
        return not self.is_sequential and self.tournament.confidence_threshold is None

    @property
    def plugins(self) -> list[str]:
        """Return the user's scoring functions, each as `pkg.module:name`."""
        return [spec for spec in (self.drift_reducer, self.scalar_fn) if spec]


def parse_scoring(text: str, name: str) -> tuple[Scoring, list[str]]:
    """Return the scoring and warnings about it, or raise `ConfigError` with all its problems."""
    data = scoring_data(text, name)
    ignored = [key for key in _WITHOUT_EFFECT if key in data]
    if isinstance(block := data.get("tournament"), dict) and isinstance(block.get("params"), dict):
        params = block["params"]
        ignored += [key for key in _PARAMS_WITHOUT_EFFECT if params.pop(key, None) is not None]
    try:
        scoring = Scoring.model_validate(data)
    except ValidationError as error:
        problems = [f"{name}:{line_of(text, keys)}: {message}" for keys, message in explain(error)]
        raise ConfigError(*problems) from None
    warnings = [f'{name}:{line_of(text, [key])}: "{key}" has no effect.' for key in ignored]
    warnings += [
        f'{name}:{line_of(text, ["namespace_monotonicity", channel])}: "{channel}" has no weight, '
        "whose sign would say which way is worse, so it is not guarded."
        for channel in lower_keys(data).get("namespace_monotonicity", ())
        if scoring.namespace_monotonicity[channel] and not scoring.namespace_weights.get(channel)
    ]
    warnings += [
        f'{name}:{line_of(text, location)}: "{".".join(location)}" has no effect on a sample.'
        for location in _unused_on_a_sample(scoring)
    ]
    if "quality_tolerance" in scoring.model_fields_set and not scoring.minimize:
        line = line_of(text, ["quality_tolerance"])
        warnings.append(f'{name}:{line}: "quality_tolerance" has no effect without "minimize".')
    return scoring, warnings


def _unused_on_a_sample(scoring: Scoring) -> Iterator[list[str]]:
    """Yield the location of each key that was given but has no effect on a sample."""
    if scoring.is_sample:
        gate = scoring.sequential_gate
        if "enabled" in gate.model_fields_set and not gate.enabled:
            yield ["sequential_gate", "enabled"]
        if scoring.holdout_entry_regression_budget:
            yield ["holdout_entry_regression_budget"]


def scoring_data(text: str, name: str) -> dict[str, Any]:
    """Parse the file `name` as a JSON object, without validating its keys. It may be empty."""
    try:
        data = parse_json(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise ConfigError(f"{name}:{error.lineno}: {json_problem(error)}") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{name}:1: must be a JSON object, such as {{}}.")
    return data
