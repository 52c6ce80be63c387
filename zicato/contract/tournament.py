"""The `tournament` block of `scoring.json`: a structure's name, and its params."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from zicato.contract.validation import (
    AtLeastOne,
    Count,
    Positive,
    Strict,
    Text,
    as_typed,
    lower_keys,
)

FieldSize = Annotated[int, Field(ge=1, le=1024)]
Replicates = Annotated[int, Field(ge=1, le=1000)]


class Params(Strict):
    """What every structure takes."""

    field_size: FieldSize = 2
    replicates: Replicates = 1
    promote_confidence_threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    promote_confidence_replicates: Replicates = 32


class GauntletParams(Params):
    field_size: Literal[1] = 1

    @field_validator("field_size", mode="before")
    @classmethod
    def _one_challenger(cls, size: Any) -> Any:
        if size != 1:
            raise ValueError('a gauntlet has one challenger. For a field, choose "racing".')
        return size


class BracketParams(Params):
    replicates: Replicates = 2


class SwissParams(BracketParams):
    rounds_n: Replicates = 4


class RacingParams(Params):
    eta: int = 2
    board_fraction: Annotated[float, Field(gt=0, le=1)] = 0.25
    rung0_board_size: Count = 0
    board_ids: list[str] | None = Field(default=None, min_length=1)
    matchup_budget_seconds: Positive | None = None
    final_rung_budget_seconds: Positive | None = None

    @field_validator("eta")
    @classmethod
    def _at_least_halving(cls, eta: int) -> int:
        return max(2, eta)


class CappedClimbParams(Params):
    field_size: FieldSize = 8
    slice_size: AtLeastOne | None = None


class ClimbParams(CappedClimbParams):
    stages: Replicates = 6


BUILT_IN: dict[str, type[Params]] = {
    "gauntlet": GauntletParams,
    "swiss": SwissParams,
    "single_elim": BracketParams,
    "double_elim": BracketParams,
    "racing": RacingParams,
    "climb": ClimbParams,
    "climb_if_capped": CappedClimbParams,
}


class Tournament(Strict):
    structure: Text = "gauntlet"
    params: dict[str, Any] = Field(default={})
    """Only what differs from the defaults, so that spelling out a default changes no hash."""

    @field_validator("structure")
    @classmethod
    def _any_case(cls, name: str) -> str:
        return folded if (folded := name.strip().lower()) in BUILT_IN else name

    @field_validator("params")
    @classmethod
    def _check_params(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        given = {key: value for key, value in params.items() if value is not None}
        if model := BUILT_IN.get(info.data.get("structure", "")):
            return model.model_validate(given).model_dump(exclude_defaults=True)
        _common(given)
        return given

    @property
    def resolved(self) -> Params:
        """The params with their defaults; for another package's structure, the common ones."""
        model = BUILT_IN.get(self.structure)
        return model.model_validate(self.params) if model else _common(self.params)

    @property
    def confidence_threshold(self) -> float | None:
        return self.params.get("promote_confidence_threshold")


def _common(params: dict[str, Any]) -> Params:
    return Params.model_validate({k: v for k, v in params.items() if k in Params.model_fields})


def set_tournament(
    scoring: dict[str, Any], structure: str | None, params: Mapping[str, Any]
) -> None:
    """Edit the data of a `scoring.json`. A param that is None is removed."""
    name = as_typed(scoring, "tournament")
    typed = scoring.get(name)
    block = lower_keys(typed) if isinstance(typed, dict) else {}
    old, kept = block.get("structure", "gauntlet"), block.get("params")
    kept = dict(kept) if isinstance(kept, dict) else {}
    if structure not in (None, old):  # the gate's params outlive a structure
        kept = {key: value for key, value in kept.items() if key.lower().startswith("promote_")}
    kept |= {as_typed(kept, key): value for key, value in params.items()}
    given = {key: value for key, value in kept.items() if value is not None}
    scoring[name] = block | {"structure": structure or old, "params": given}
