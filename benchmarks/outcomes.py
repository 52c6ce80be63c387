"""Recorded outcomes of real systems, and boards that replay a pair of them."""

import csv
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

IDENTICAL, RESHUFFLE, BROKEN = "identical", "reshuffle", "one entry broken"
GAINS = {
    "+3 to 7": (0.03, 0.07),
    "+8 to 20": (0.08, 0.20),
    "-3 to 7": (-0.07, -0.03),
    "-8 to 20": (-0.20, -0.08),
}
EQUAL_SKILL = (-0.02, 0.02)


@dataclass(frozen=True, eq=False)
class Outcomes:
    name: str
    rates: np.ndarray
    """By system and task."""
    trials: int

    @property
    def kind(self) -> str:
        return "noisy" if self.trials > 1 else "deterministic"

    def pair(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """Return two systems' pass rates, less the difference that the recording's noise adds."""
        a, b = self.rates[first], self.rates[second]
        if self.trials == 1 or np.array_equal(a, b):
            return a, b
        noise = np.mean(a * (1 - a) + b * (1 - b)) / (self.trials - 1)
        half = np.sqrt(max(1 - noise / np.mean((b - a) ** 2), 0)) * (b - a) / 2
        return (a + b) / 2 - half, (a + b) / 2 + half


@functools.cache
def read(path: Path) -> Outcomes:
    """Read a file with the columns `system`, `task`, `trials` and `successes`."""
    rates, trials = defaultdict(dict), []
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            trials.append(int(row["trials"]))
            rates[row["system"]][row["task"]] = int(row["successes"]) / trials[-1]
    tasks = sorted(set.intersection(*map(set, rates.values())))
    table = np.array([[system[task] for task in tasks] for system in rates.values()])
    return Outcomes(path.stem, table, round(np.median(trials)))


def by_kind(paths: Iterable[Path]) -> dict[str, tuple[Path, ...]]:
    """Sort files, and the files of folders, into noisy and deterministic ones."""
    files = [f for path in paths for f in (sorted(path.glob("*.csv")) if path.is_dir() else [path])]
    kinds = {k: tuple(f for f in files if read(f).kind == k) for k in ("noisy", "deterministic")}
    return {kind: found for kind, found in kinds.items() if found}


@functools.cache
def _pairs(path: Path, change: str) -> list[tuple[int, int]]:
    outcomes = read(path)
    systems = range(len(outcomes.rates))
    if change in (IDENTICAL, BROKEN):
        return [(system, system) for system in systems]
    low, high = GAINS.get(change, EQUAL_SKILL)
    return [
        pair
        for pair in itertools.permutations(systems, 2)
        if low <= np.diff(outcomes.pair(*pair), axis=0).mean() <= high
    ]


def draw_board(
    rng: np.random.Generator, files: tuple[Path, ...], change: str, size: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return both sides' pass chances on a board, and the true gain on new tasks.

    Every file that has such a pair is equally likely, and tasks are drawn with replacement.
    """
    usable = [path for path in files if _pairs(path, change)]
    path = usable[rng.integers(len(usable))]
    before, after = read(path).pair(*rng.choice(_pairs(path, change)))
    gain, tasks = float(np.mean(after - before)), rng.integers(len(before), size=size)
    before, after = before[tasks], after[tasks]
    if change == RESHUFFLE:
        swap = rng.random(size) < 0.5
        return np.where(swap, after, before), np.where(swap, before, after), 0.0
    if change == BROKEN:
        after[np.argmax(after)] = 0
    return before, after, gain
