"""A sequential sign-flip test: do the paired losses favour one side more than luck would?

If the sides do not differ, each difference's sign is a fair coin, and the real running total is
exchangeable with totals under random signs. So false wins stay under alpha for any distribution
of losses, however early the test stops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from zicato.stats.constants import STEADY_SWEEPS

State = Literal["open", "win", "futile", "steady"]

TOTALS = 10_000
"""The real total and 9,999 with random signs. They resolve an error rate to 0.0001."""
CLIP = 2.0
"""No pair counts for more than this many misses, so that one crash cannot decide a test."""
STEADY_ALPHA = 0.001
"""The part of alpha set aside for the chance that ten runs of a coin-like entry all repeat."""
_FULL_INFORMATION = 12
"""The squared z that a gain of `min_gain` would reach, at which the test may spend all of alpha."""
_ALPHA_BY_INFORMATION = 0.8
_ALPHA_BY_SWEEPS = 0.2
"""Most of alpha is spent as information grows. The rest keeps a win possible in the last sweep."""
_FUTILITY_LAG = 2
_HIGHEST_FUTILITY_Z = 1.5
"""A test ends as futile once its z lags this far behind that of `min_gain`, but not above 1.5."""
_GRID = 2.0**-30  # sums of multiples of this are exact, so ties are ties on every machine
_SIGNS = 1.0 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)


class SignFlipTest:
    """Tests whether the second side has less loss. `unit` is a typical loss, or 0 if unknown."""

    def __init__(self, *, alpha: float, min_gain: float, unit: float, seed: int) -> None:
        self.alpha = alpha
        self._min_gain = min_gain
        self._unit = unit
        self._random = np.random.default_rng(seed)
        self._totals = np.zeros(TOTALS)
        self._live = np.ones(TOTALS, dtype=bool)
        self._sum = 0.0
        self._squares = 0.0
        self._progress = 0.0
        self.clipped = 0

    @property
    def z(self) -> float:
        return self._sum / math.sqrt(self._squares) if self._squares else 0.0

    def look(
        self, first_side: Sequence[float], second_side: Sequence[float], pairs: int, elapsed: float
    ) -> Literal["open", "win", "futile"]:
        """Add paired losses, and return what the evidence so far shows.

        `pairs` counts all the pairs so far, with ties that were not run. `elapsed` is their share
        of the most that the test may read.
        """
        losses = np.array([first_side, second_side], dtype=np.float64)
        self._unit = self._unit or float(np.abs(losses).mean()) or 1.0
        raw = (losses[0] - losses[1]) / self._unit
        self.clipped += int(np.count_nonzero(np.abs(raw) > CLIP))
        differences = np.round(np.clip(raw, -CLIP, CLIP) / _GRID) * _GRID
        self._sum += float(differences.sum())
        self._squares += float(np.square(differences).sum())

        information = (self._min_gain / self._unit * pairs) ** 2 / (self._squares + 2)
        self._progress = max(self._progress, min(1, max(elapsed, information / _FULL_INFORMATION)))
        self._flip(differences[differences != 0])
        spendable = _ALPHA_BY_INFORMATION * self._progress + _ALPHA_BY_SWEEPS * elapsed
        self._retire((self.alpha - STEADY_ALPHA) * spendable)

        if not self._live[0]:
            return "win"
        expected_z = math.sqrt(_FULL_INFORMATION * self._progress)
        bar = min(_HIGHEST_FUTILITY_Z, expected_z - _FUTILITY_LAG)
        return "futile" if self.z < bar else "open"

    def _flip(self, differences: NDArray[np.float64]) -> None:
        """Add the differences to each total, with random signs."""
        # One random byte picks the signs of eight differences from a table of their 256 sums.
        groups = np.pad(differences, (0, -len(differences) % 8)).reshape(-1, 8)
        for group in groups:
            choice = np.frombuffer(self._random.bytes(TOTALS), dtype=np.uint8).copy()
            choice[0] = 0  # total 0 is the real one
            self._totals += (_SIGNS @ group).take(choice)

    def _retire(self, allowed: float) -> None:
        """Retire the largest totals, until the share `allowed` of all is retired."""
        live = self._totals[self._live]
        if (room := math.floor(allowed * TOTALS + 1e-9) - (TOTALS - len(live))) > 0:
            self._live &= self._totals <= np.partition(live, -room - 1)[-room - 1]


class SequentialTest(SignFlipTest):
    """The test on a board of checks: it reads whole sweeps, and notices when they all repeat."""

    def __init__(
        self, *, alpha: float, min_gain: float, sweeps: int, unit: float, seed: int
    ) -> None:
        super().__init__(alpha=alpha, min_gain=min_gain, unit=unit, seed=seed)
        self.sweeps = sweeps
        self._first: NDArray[np.float64] | None = None
        self.steady = True
        self.done = 0

    def add(self, first_side: Sequence[float], second_side: Sequence[float]) -> State:
        """Add one sweep, and return the state. `steady` asks for reruns of what is `differing`."""
        losses = np.array([first_side, second_side], dtype=np.float64)
        self._first = losses if self._first is None else self._first
        self.steady = self.steady and bool(np.array_equal(losses, self._first))
        self.done += 1
        pairs = len(first_side) * self.done
        state = self.look(first_side, second_side, pairs, self.done / self.sweeps)
        if state == "win":
            return state
        if self.steady and self.done == STEADY_SWEEPS:
            return "steady" if self._sum > 0 else "futile"
        if self.steady and self.done < STEADY_SWEEPS and self._sum > 0:
            return "open"
        return state

    def differing(self) -> list[int]:
        """Return the positions of the entries on which the sides differed in the first sweep."""
        assert self._first is not None
        return [int(index) for index in np.flatnonzero(self._first[0] != self._first[1])]
