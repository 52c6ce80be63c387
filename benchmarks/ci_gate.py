"""How often the CI gate blocks a change, beside two common rules. Simulated, on 50 noisy checks.

python benchmarks/ci_gate.py
"""

import argparse

import numpy as np
from common import show
from simulator import NO_HOLDOUT, World, shifted
from trials import mean, rate, repeat

from zicato.tournament.paired.pairs import Duel, Pairs
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.regression import comparison

THRESHOLD = 0.05
CHANGES = {"harmless": 0, "one entry broken": None, "-10 points": -10, "-5 points": -5}


def world_after(seed: int, points: float | None) -> tuple[World, Duel]:
    """With None, an entry that nearly always passed now nearly always fails."""
    world = World(seed, NO_HOLDOUT)
    head = shifted(world.logits["v0"], points or 0).copy()
    if points is None:
        broken = world.rng.choice(np.argsort(head)[-round(0.35 * world.size) :])
        head[broken] *= -1
    world.add("v1", head)
    return world, Duel(world.evaluator, world.scorer, "v0", "v1")


def gate(seed: int, points: float | None) -> tuple[bool, int]:
    world, duel = world_after(seed, points)
    result = comparison.compare(duel, world.split, seed, Statistics(), settle_gain=False)
    return result.verdict == "worse", world.runs


def one_sweep(seed: int, points: float | None, flips: bool) -> tuple[bool, int]:
    world, duel = world_after(seed, points)
    falls = [
        p.champion.score - p.challenger.score
        for p in Pairs(duel, world.split.train, "crown", "").sweep(0)
    ]
    return max(falls) > 0 if flips else sum(falls) / len(falls) > THRESHOLD, world.runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    rules = {
        "zicato": (gate, {}),
        "any entry flipped": (one_sweep, {"flips": True}),
        f"pass rate fell by over {THRESHOLD * 100:g} points": (one_sweep, {"flips": False}),
    }
    rows = []
    for name, (trial, more) in rules.items():
        results = [repeat(trial, trials, points=points, **more) for points in CHANGES.values()]
        rows.append([name, *(f"{rate(blocked)} ({mean(runs)})" for blocked, runs in results)])
    show(
        f"Share blocked (mean runs), ± one standard error, {trials} trials each",
        ["rule", *CHANGES],
        rows,
    )


if __name__ == "__main__":
    main()
