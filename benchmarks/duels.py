"""How often each gate promotes on a simulated board of checks, and at what cost.

python benchmarks/duels.py [gates] [boards] [fields] [gain]
"""

import argparse

from common import show
from simulator import NO_HOLDOUT, SEQUENTIAL, World, shifted
from trials import mean, rate, repeat

FIELDS = ["swiss", "single_elim", "double_elim", "racing", "climb"]
AGGREGATE = {"pass_rate_monotonicity_scope": "aggregate"}
RATINGS = {"tournament": {"params": {"promote_confidence_threshold": 0.95}}}
GATES = {
    "margin, per entry": NO_HOLDOUT,
    "margin, aggregate": NO_HOLDOUT | AGGREGATE,
    "evidence, aggregate": NO_HOLDOUT | AGGREGATE | RATINGS,
    "sequential": SEQUENTIAL,
    "sequential, with a holdout": {"sequential_gate": {"enabled": True}},
}
BOARDS = {
    "12 entries": {"size": 12},
    "500 entries": {"size": 500},
    "all at 70%": {"variant": "even"},
    "continuous scores": {"variant": "continuous"},
    "weights from 1 to 10": {"variant": "weighted"},
    "1% of runs crash": {"variant": "crashes"},
}


def duel(seed: int, scoring: dict, points: float = 0, **board: object) -> tuple[bool, int]:
    """Whether a round promotes, and all its runs, with the sweep that informs the proposer."""
    world = World(seed, scoring, child=lambda logits, _: shifted(logits, points), **board)
    world.play()
    return world.champion != "v0", world.runs


def reported_gain(seed: int, points: float, sweeps: int) -> tuple:
    world = World(seed, SEQUENTIAL, child=lambda logits, _: shifted(logits, points))
    verdict = world.play().verdict
    if world.champion == "v0":
        return None, None, None
    gain, true = world.gain(sweeps), world.true_gain()
    at_stopping = verdict.champion.scalar - verdict.challenger.scalar
    return at_stopping - true, gain.estimate - true, gain.low <= true <= gain.high


def field_of(structure: str) -> dict:
    params = {} if structure == "gauntlet" else {"field_size": 8}
    return SEQUENTIAL | {"tournament": {"structure": structure, "params": params}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["gates", "boards", "fields", "gain"])
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()

    def cell(scoring: dict, **more: object) -> str:
        promoted, runs = repeat(duel, options.trials, scoring=scoring, **more)
        return f"{rate(promoted)} ({mean(runs)})"

    note = f"share promoted (mean runs), ± one standard error, {options.trials} trials each"
    if "gates" in options.tables:
        rows = [[name, *(cell(gate, points=p) for p in (0, 5, 10))] for name, gate in GATES.items()]
        show(f"50 entries: {note}", ["gate", "identical", "+5 points", "+10 points"], rows)
    if "boards" in options.tables:
        rows = [
            [name, *(cell(SEQUENTIAL, points=p, **b) for p in (0, 5))] for name, b in BOARDS.items()
        ]
        show(f"Sequential gate: {note}", ["board", "identical", "+5 points"], rows)
    if "fields" in options.tables:
        rows = [[name, cell(field_of(name))] for name in FIELDS]
        show(
            f"Eight identical challengers, sequential gate: {note}",
            ["structure", "identical"],
            rows,
        )
    if "gain" in options.tables:
        rows = []
        for points, sweeps in [(5, 2), (5, 3), (10, 3)]:
            stop, fresh, covered = repeat(
                reported_gain, options.trials, points=points, sweeps=sweeps
            )
            rows.append(
                [
                    f"+{points}",
                    sweeps,
                    len(fresh),
                    mean(stop, 100, 2),
                    mean(fresh, 100, 2),
                    rate(covered),
                ]
            )
        headers = [
            "true gain",
            "sweeps",
            "promoted",
            "error at stopping",
            "error as reported",
            "coverage",
        ]
        show("The gain of promoted challengers, in points", headers, rows)


if __name__ == "__main__":
    main()
