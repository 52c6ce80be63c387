"""Many seeded trials on every core, and their means with standard errors."""

import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial


def repeat(trial: Callable[..., tuple], trials: int, **arguments: object) -> list[list]:
    """A list per value that `trial(seed, ...)` returns, without the Nones."""
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(trial, **arguments), range(trials), chunksize=20))
    return [[value for value in column if value is not None] for column in zip(*rows, strict=True)]


def _error(values: Sequence[float]) -> float:
    return statistics.pstdev(map(float, values)) / math.sqrt(len(values))


def rate(values: Sequence[bool]) -> str:
    return f"{100 * statistics.fmean(values):.1f}% ± {100 * _error(values):.1f}" if values else "-"


def mean(values: Sequence[float], scale: float = 1, digits: int = 0) -> str:
    if not values:
        return "-"
    return f"{scale * statistics.fmean(values):,.{digits}f} ± {scale * _error(values):.{digits}f}"
