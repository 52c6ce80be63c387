"""Replay recorded outcomes of real systems through the shipped deciding code.

    python benchmarks/recorded.py PATH... [--tables gate evolve coverage channels]

Each PATH is a CSV file with the columns `system`, `task`, `trials` and `successes`, or a folder
of such files. A file with one trial for each task is replayed as deterministic.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
from common import show
from outcomes import BROKEN, GAINS, IDENTICAL, RESHUFFLE, by_kind, draw_board
from simulator import World, logits_of
from trials import mean, rate, repeat

from zicato.cli.setup import DEFAULT_SCORING

SIZES = (50, 200)
SCORINGS = {"sample": DEFAULT_SCORING, "checks": {"sequential_gate": {"enabled": True}}}
GATE_CHANGES = [IDENTICAL, RESHUFFLE, *GAINS, BROKEN]
EVOLVE_CHANGES = [IDENTICAL, RESHUFFLE, "+3 to 7", "+8 to 20", "-3 to 7"]
ANY_CHANGE = [RESHUFFLE, *GAINS]


def replay(
    seed: int, files: tuple, change: str, size: int, scoring: dict = DEFAULT_SCORING, **more: object
) -> tuple[World, np.ndarray, float]:
    """Return a world whose one challenger is the changed system, that system, and its true gain."""
    before, after, gain = draw_board(np.random.default_rng([seed, 1]), files, change, size)
    head = logits_of(after)
    world = World(seed, scoring, size, lambda *_: head, start=lambda *_: logits_of(before), **more)
    return world, head, gain


def gate(seed: int, **case: object) -> tuple[bool, int]:
    """Return whether the CI gate blocks, and its runs."""
    world, head, _ = replay(seed, **case)
    return world.gate(head).verdict == "worse", world.runs


def evolve(seed: int, **case: object) -> tuple[bool, int]:
    """Return whether a round promotes, and its runs, with those that inform the proposer."""
    world, _, _ = replay(seed, **case)
    world.play()
    return world.champion != "v0", world.runs


def gate_covers(seed: int, **case: object) -> tuple[bool, float]:
    """Return whether the gate's interval holds the gain on new tasks, and half its width."""
    world, head, gain = replay(seed, change=ANY_CHANGE[seed % len(ANY_CHANGE)], **case)
    if world.variant == "continuous":  # whose mean score is (0.1 + 6 x chance) / 6.2
        gain *= 6 / 6.2
    found = world.gate(head).pass_rate
    return found.low <= gain <= found.high, (found.high - found.low) / 2


def evolve_covers(seed: int, **case: object) -> tuple[bool | None]:
    """Return whether the interval holds the gain on new tasks, if the challenger is promoted."""
    world, _, gain = replay(seed, change=ANY_CHANGE[seed % len(ANY_CHANGE)], **case)
    world.play()
    found = world.pass_rate() if world.champion != "v0" else None
    return (found and found.low <= gain <= found.high,)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+", default=["gate", "evolve", "coverage", "channels"])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--board-kind", choices=SCORINGS, default="sample")
    options = parser.parse_args()
    kinds, trials, scoring = by_kind(options.paths), options.trials, SCORINGS[options.board_kind]
    note = f"± one standard error, {trials:,} trials each"

    def cell(results: list) -> str:
        return f"{rate(results[0])} ({statistics.fmean(results[1]):,.0f})"

    for name, trial, changes, verb in [
        ("gate", gate, GATE_CHANGES, "blocked"),
        ("evolve", evolve, EVOLVE_CHANGES, "promoted"),
    ]:
        if name in options.tables:
            rows = []
            for size in SIZES:
                for kind, files in kinds.items():
                    case = {"files": files, "size": size, "scoring": scoring}
                    found = [repeat(trial, trials, change=change, **case) for change in changes]
                    runs = mean([runs for result in found for runs in result[1]])
                    rows.append([f"{kind}, {size}", *map(cell, found), runs])
            show(f"Share {verb} (mean runs), {note}", ["board", *changes, "mean runs"], rows)

    if "coverage" in options.tables:
        rows, sizes = [], (12, 50, 200, 500)
        for kind, files in kinds.items():
            for variant in ("", "weighted", "continuous"):
                found = [
                    repeat(gate_covers, trials, files=files, size=size, variant=variant)
                    for size in sizes
                ]
                cells = [
                    f"{rate(held)} ({100 * statistics.fmean(half):.0f})" for held, half in found
                ]
                rows.append([f"gate, {kind} {variant}", *cells])
            found = [repeat(evolve_covers, trials, files=files, size=size) for size in sizes]
            rows.append([f"evolve, {kind}", *(rate(held) for (held,) in found)])
        title = "The interval holds the gain on new tasks (half its width, in points)"
        show(f"{title}, {note}", ["entries", *sizes], rows)

    if "channels" in options.tables:
        columns = {
            "gate, identical": (gate, IDENTICAL, 0),
            "gate, -8 to 20": (gate, "-8 to 20", 0),
            "evolve, identical": (evolve, IDENTICAL, 0),
            "evolve, +8 to 20": (evolve, "+8 to 20", 0),
            "gate, 5,000 more tokens": (gate, IDENTICAL, 5_000),
            "evolve, 5,000 fewer": (evolve, IDENTICAL, -5_000),
        }
        rows = []
        for kind, files in kinds.items():
            for variant in ("tokens", "crashes"):
                case = {"files": files, "size": SIZES[0], "variant": variant, "scoring": scoring}
                cells = [
                    cell(repeat(trial, trials, change=change, extra_tokens=tokens, **case))
                    for trial, change, tokens in columns.values()
                    if variant == "tokens" or not tokens
                ]
                rows.append([f"{kind}, {variant}", *cells])
        show(f"Share blocked or promoted (mean runs), {note}", ["50 entries", *columns], rows)


if __name__ == "__main__":
    main()
