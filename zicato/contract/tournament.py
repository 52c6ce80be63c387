"""Validates the `tournament` block of `scoring.json`: a structure's name and its parameters."""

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
    """Holds the parameters that every structure takes."""

    field_size: FieldSize = 2
    replicates: Replicates = 1
    promote_confidence_threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    promote_confidence_replicates: Replicates = 32


class GauntletParams(Params):
    """Holds the parameters of `gauntlet`, which has exactly one challenger."""

    field_size: Literal[1] = 1

    @field_validator("field_size", mode="before")
    @classmethod
    def _one_challenger(cls, size: Any) -> Any:
        if size != 1:
            raise ValueError('a gauntlet has one challenger. For a field, choose "racing".')
        return size


class BracketParams(Params):
    """Holds the parameters of `single_elim` and `double_elim`."""

    replicates: Replicates = 2


class SwissParams(BracketParams):
    """Holds the parameters of `swiss`."""

    rounds_n: Replicates = 4


class RacingParams(Params):
    """Holds the parameters of `racing`."""

    eta: int = 2
    """After each rung of the race, the best 1 in `eta` challengers stay in it."""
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
    """Holds the parameters of `climb_if_capped`."""

    field_size: FieldSize = 8
    slice_size: AtLeastOne | None = None


class ClimbParams(CappedClimbParams):
    """Holds the parameters of `climb`."""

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
"""The model that validates the parameters of each built-in structure."""


class Tournament(Strict):
    """Holds the name of a structure and the parameters that the user gave it."""

    structure: Text = "gauntlet"
    params: dict[str, Any] = Field(default={})
    """The parameters that differ from their defaults, so that writing a default changes no hash."""

    @field_validator("structure")
    @classmethod
    def _any_case(cls, name: str) -> str:
        """Accept a built-in name in any letter case.

        Other packages' names stay as they were typed.
        """
        return folded if (folded := name.strip().lower()) in BUILT_IN else name

    @field_validator("params")
    @classmethod
    def _check_params(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Validate the parameters.

        For another package's structure, only the common ones are known.
        """
        given = {key: value for key, value in params.items() if value is not None}
        if model := BUILT_IN.get(info.data.get("structure", "")):
            return model.model_validate(given).model_dump(exclude_defaults=True)
        _common_params(given)
        return given

    @property
    def resolved(self) -> Params:
        """Return the parameters with their defaults.

        A third-party structure gives the common ones.
        """
        model = BUILT_IN.get(self.structure)
        return model.model_validate(self.params) if model else _common_params(self.params)

    @property
    def confidence_threshold(self) -> float | None:
        return self.params.get("promote_confidence_threshold")


def _common_params(params: dict[str, Any]) -> Params:
    return Params.model_validate({k: v for k, v in params.items() if k in Params.model_fields})


def set_tournament(
    scoring: dict[str, Any], structure: str | None, params: Mapping[str, Any]
) -> None:
    """Set the structure and parameters in the data of a `scoring.json`, in place.

    A structure of None keeps the current one. A parameter of None is removed.
    """
    block_key = as_typed(scoring, "tournament")
    typed = scoring.get(block_key)
    block = lower_keys(typed) if isinstance(typed, dict) else {}
    old_structure = block.get("structure", "gauntlet")
    old_params = block.get("params")
    kept = dict(old_params) if isinstance(old_params, dict) else {}
    if structure not in (None, old_structure):
        # Only the gate's parameters mean the same under another structure.
        kept = {key: value for key, value in kept.items() if key.lower().startswith("promote_")}
    kept |= {as_typed(kept, key): value for key, value in params.items()}
    given = {key: value for key, value in kept.items() if value is not None}
    scoring[block_key] = block | {"structure": structure or old_structure, "params": given}
