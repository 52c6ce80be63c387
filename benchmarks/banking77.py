"""Evolve the example's router on real tickets, and test it on tickets that the loop never saw.

    python benchmarks/banking77.py FOLDER

FOLDER has `board.csv` and `pool.csv`, each with the columns `text` and `category`.
"""

import argparse
import runpy
import shutil
import statistics
import tempfile
from pathlib import Path

from common import evolve, show, write_board

from zicato._util.tables.reading import read_rows

EXAMPLE = Path(__file__).parent.parent / "example_project"
ROUTER = "ticket_router/router.py"
OWN_EXAMPLE = "I was charged twice for my subscription => billing"

Rows = list[tuple[str, str]]


def read(path: Path) -> Rows:
    rows = read_rows(path, path.name, ["text", "category"])
    return [(row.cells["text"], row.cells["category"]) for row in rows]


def accuracy(router: Path, rows: Rows) -> float:
    route = runpy.run_path(str(router))["route"]
    return statistics.mean(route(text) == category for text, category in rows)


def prepare(data: Path, folder: str) -> tuple[Path, Rows, Rows]:
    """A copy of the example with one real example in it; the rows of its board; and the rest."""
    rows = read(data / "board.csv")
    project = Path(shutil.copytree(EXAMPLE, f"{folder}/p", ignore=shutil.ignore_patterns(".*")))
    shutil.copyfile(data / "pool.csv", project / "pool.csv")
    write_board(project, rows[::2])
    source = (project / ROUTER).read_text("utf-8")
    first = " => ".join(read(data / "pool.csv")[0])
    (project / ROUTER).write_text(source.replace(OWN_EXAMPLE, first), "utf-8")
    return project, rows[::2], rows[1::2]


def champion_of(project: Path, result: dict) -> Path:
    return project / ".zicato/epochs/e0/generations" / result["champion"] / "snapshot" / ROUTER


def trial(data: Path, seed: int, rounds: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        project, _, unseen = prepare(data, folder)
        _, result = evolve(project, f"--zicato-rounds={rounds}", f"--zicato-seed={seed}", "-n", "2")
        decisions = [c["decision"] for played in result["rounds"] for c in played["challengers"]]
        before, after = (
            accuracy(router, unseen) for router in (project / ROUTER, champion_of(project, result))
        )
    rate = result["pass_rate"]
    return [
        seed,
        f"{before:.1%}",
        f"{after:.1%}",
        f"{100 * (after - before):+.0f}",
        "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * rate[k] for k in ("change", "low", "high"))),
        "yes" if rate["low"] <= after - before <= rate["high"] else "no",
        decisions.count("promoted"),
        result["runs"]["executed"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    show(
        f"Accuracy on the unseen half, after {options.rounds} rounds",
        ["seed", "before", "after", "gain", "reported", "holds", "promotions", "runs"],
        [trial(options.folder, seed, options.rounds) for seed in range(options.seeds)],
    )


if __name__ == "__main__":
    main()
