"""Replay recorded outcomes under `"minimize": "tokens"`, through the shipped deciding code.

    python benchmarks/minimize.py PATH... [--trials 200]

The paths are those of `recorded.py`. A cheaper challenger uses 57% fewer tokens. Its true pass
rate on the board is known, so each promotion is known to be right or wrong.
"""

import argparse
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import show
from outcomes import IDENTICAL, RESHUFFLE, by_kind, draw_board
from simulator import World, logits_of, pass_chances
from trials import rate, repeat

from zicato.scoring.loss import Loss
from zicato.tournament.evaluator import RunKey

SIZES = (50, 200)
TOLERANCE = 0.02
JUST_OUTSIDE = TOLERANCE + 0.0001
CHEAPER = 0.43
CHAIN_ROUNDS, CHAIN_STEP = 5, 0.01
SCORING = {"board_kind": "sample", "minimize": "tokens", "quality_tolerance": TOLERANCE}
CASES = {
    "identical, saves nothing": (IDENTICAL, 0, 1.0),
    "identical": (IDENTICAL, 0, CHEAPER),
    "equally good": (RESHUFFLE, 0, CHEAPER),
    "3 points better": (RESHUFFLE, -0.03, CHEAPER),
    "same, but just outside": (IDENTICAL, JUST_OUTSIDE, CHEAPER),
    "other, and just outside": (RESHUFFLE, JUST_OUTSIDE, CHEAPER),
    "8 points worse": (RESHUFFLE, 0.08, CHEAPER),
}
"""The pair of systems, the true fall on the board, and the challenger's share of the tokens."""


@dataclass
class SpendingWorld(World):
    """A world whose runs use tokens. Each generation uses `share` of its parent's."""

    share: float = CHEAPER
    token_noise: float = 0.0

    def __post_init__(self) -> None:
        self._tokens = {"v0": 1000.0}
        super().__post_init__()

    def _create(self, name: str, parent: str) -> bool:
        self._tokens[name] = self.share * self._tokens[parent]
        return super()._create(name, parent)

    def _draw(self, key: RunKey) -> Loss:
        tokens = self._tokens.get(key.generation) or self._tokens[self.champion]
        tokens *= (1 + int(key.entry) % 3) * self._coin.lognormvariate(0, self.token_noise)
        return replace(super()._draw(key), metrics={"cost:tokens": tokens})


def moved_to(chances: np.ndarray, mean: float, rng: np.random.Generator) -> np.ndarray:
    """Break or fix random entries until the mean is `mean`. The last moves only in part."""
    chances = chances.copy()
    left = (mean - chances.mean()) * len(chances)
    for entry in rng.permutation(len(chances)):
        move = np.clip(left, -chances[entry], 1 - chances[entry])
        chances[entry] = np.clip(chances[entry] + move, 0, 1)
        left -= move
    return chances


def _board(seed: int, files: tuple, pair: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw boards until one has room for the largest fall and the largest gain."""
    rng = np.random.default_rng([seed, 1])
    while True:
        before, after, _ = draw_board(rng, files, pair, size)
        if 0.1 < before.mean() < 0.95:
            return before, after


def duel(seed: int, files: tuple, size: int, case: str, noise: float) -> tuple[bool, bool, int]:
    """Return whether a round promotes, whether it rejects, and its runs."""
    pair, fall, share = CASES[case]
    before, after = _board(seed, files, pair, size)
    after = moved_to(after, before.mean() - fall, np.random.default_rng([seed, 2]))
    world = SpendingWorld(
        seed,
        SCORING,
        size,
        lambda *_: logits_of(after),
        start=lambda *_: logits_of(before),
        share=share,
        token_noise=noise,
    )
    decision = world.play().verdict.decision
    return decision == "promoted", decision == "rejected", world.runs


def chain(seed: int, files: tuple, size: int, noise: float) -> tuple[bool, float, int]:
    """Return whether a chain of small falls ends outside the tolerance, its fall, and its runs."""

    def child(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = pass_chances(logits)
        return logits_of(moved_to(chances, chances.mean() - CHAIN_STEP, rng))

    before, _ = _board(seed, files, IDENTICAL, size)
    world = SpendingWorld(
        seed, SCORING, size, child, start=lambda *_: logits_of(before), token_noise=noise
    )
    for _ in range(CHAIN_ROUNDS):
        world.play()
    return -world.true_gain() > TOLERANCE + 1e-9, -world.true_gain(), world.runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    boards = {
        f"{kind}, {size}": {"files": files, "size": size, "noise": 0.2 * (kind == "noisy")}
        for size in SIZES
        for kind, files in by_kind(options.paths).items()
    }
    note = f"± one standard error, {options.trials:,} trials each"

    rows = []
    for case in CASES:
        found = [repeat(duel, options.trials, case=case, **board) for board in boards.values()]
        cells = [
            f"{rate(won)} / {statistics.fmean(lost):.0%} ({statistics.fmean(runs):,.0f})"
            for won, lost, runs in found
        ]
        rows.append([case, *cells])
    show(f"Share promoted / rejected (mean runs), {note}", ["challenger", *boards], rows)

    found = [repeat(chain, options.trials, **board) for board in boards.values()]
    rows = [
        [
            name,
            rate(outside),
            f"{100 * statistics.fmean(fall):.1f}",
            f"{statistics.fmean(runs):,.0f}",
        ]
        for name, (outside, fall, runs) in zip(boards, found, strict=True)
    ]
    title = f"{CHAIN_ROUNDS} cheaper challengers, each a point below its parent, {note}"
    show(title, ["board", "ends outside the tolerance", "mean fall in points", "mean runs"], rows)


if __name__ == "__main__":
    main()
