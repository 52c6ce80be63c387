"""How often compare's verdicts and intervals are right, on recorded outcomes of real systems.

    python benchmarks/compare.py FOLDER [--trials N]

FOLDER is as for recorded.py. Each trial compares five variants with compare's own scoring code.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
from common import show
from outcomes import by_kind, read
from trials import repeat

from zicato.contract.board import Entry
from zicato.jobs.eval.scores import VariantScore, score_variants
from zicato.jobs.eval.store import RunSummary
from zicato.running.record import Usage

VARIANTS = 5
TOLERANCE = 0.05
SIZES = ((12, 1), (50, 1), (50, 3), (200, 1), (500, 1))
"""Entries and replicates."""
OUTCOMES = [
    RunSummary("completed", True, float(passed), passed, Usage(), Usage(), 0.0, 0, 0)
    for passed in (False, True)
]


def scored(rng: np.random.Generator, chances: np.ndarray, replicates: int) -> list[VariantScore]:
    """Run and score variants, given each one's chance of passing each entry."""
    entry = Entry(id="e", input="", expectations=[{"kind": "equals", "spec": ""}])
    entries = [entry.model_copy(update={"id": str(n)}) for n in range(chances.shape[1])]
    passes = (rng.random((*chances.shape, replicates)) < chances[..., None]).tolist()
    runs = {
        str(variant): {str(n): [OUTCOMES[p] for p in row] for n, row in enumerate(rows)}
        for variant, rows in enumerate(passes)
    }
    return score_variants(runs, entries, TOLERANCE)


def trial(seed: int, files: tuple[Path, ...], size: int, replicates: int) -> tuple:
    rng = np.random.default_rng([seed, size, replicates])
    rates = read(files[rng.integers(len(files))]).rates
    tasks = rng.integers(rates.shape[1], size=size)

    def any_verdict(chances: np.ndarray) -> bool:
        others = scored(rng, chances, replicates)[1:]
        return any(variant.versus_baseline.verdict != "not_shown" for variant in others)

    copies = np.tile(rates[rng.integers(len(rates)), tasks], (VARIANTS, 1))
    systems = rates[rng.choice(len(rates), VARIANTS, replace=False)]
    # Dealing five systems out anew for each task gives variants that differ, but are equally good.
    dealt = rng.permuted(systems[:, tasks], axis=0)

    skills = systems.mean(axis=1)
    variants = scored(rng, systems[:, tasks], replicates)
    found = [(v.versus_baseline, s - skills[0]) for v, s in zip(variants, skills, strict=True)][1:]
    held = [d.change.low <= true <= d.change.high for d, true in found]
    large = [d.verdict != "not_shown" for d, true in found if abs(true) >= 0.1]
    return (
        any_verdict(copies),
        any_verdict(dealt),
        fmean(
            v.pass_rate.low <= s <= v.pass_rate.high for v, s in zip(variants, skills, strict=True)
        ),
        all(held),
        any(d.as_good and true < -TOLERANCE for d, true in found),
        fmean(large) if large else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()
    rows = []
    for kind, files in by_kind(options.paths).items():
        for size, replicates in SIZES:
            if replicates == 1 or kind == "noisy":
                columns = repeat(
                    trial, options.trials, files=files, size=size, replicates=replicates
                )
                board = f"{kind}, {size}" + (f" x {replicates}" if replicates > 1 else "")
                rows.append([board, *(f"{100 * fmean(column):.1f}" for column in columns)])
    headers = [
        "board",
        "any verdict: copies",
        "any verdict: equal skill",
        "a rate's interval holds",
        "all four differences hold",
        "wrongly as good",
        "finds 10 points or more",
    ]
    show(f"Five variants, in percent of {options.trials:,} trials", headers, rows)


if __name__ == "__main__":
    main()
