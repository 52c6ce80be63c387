"""Implements the functions that `pass_transform` and `drift_kind_aggregation` can name."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from zicato.contract.scoring import Transform

__all__ = ["apply_transform"]


def _harmonic(value: float) -> float:
    """Return 1 + 1/2 + ... + 1/n, interpolated linearly between whole numbers."""
    whole = int(value)
    return math.fsum(1 / k for k in range(1, whole + 1)) + (value - whole) / (whole + 1)


_OPS: dict[str, Callable[..., float]] = {
    "linear": lambda value: value,
    "pow": lambda value, exponent: value**exponent,
    "harmonic": _harmonic,
    "cap": lambda value, **params: min(value, params["max"]),
    "clip": lambda value, lo, hi: min(max(value, lo), hi),
    "log1p": math.log1p,
}


def apply_transform(spec: Transform | Mapping[str, Any] | None, value: float) -> float:
    """Apply a spec such as `{"op": "pow", "exponent": 2}` to a value. Negatives count as 0."""
    if spec is None:
        return value
    transform = spec if isinstance(spec, Transform) else Transform.model_validate(dict(spec))
    try:
        return float(_OPS[transform.op](max(value, 0.0), **transform.params))
    except OverflowError:
        return math.inf


def describe_transform(transform: Transform) -> str:
    """Return a transform as a provenance shows it, such as `harmonic` or `pow(2.0)`."""
    values = ",".join(repr(float(value)) for value in transform.params.values())
    return f"{transform.op}({values})" if values else transform.op
