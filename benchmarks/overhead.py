"""What a run of a harness that does nothing costs, beside a test that does nothing.

    python benchmarks/overhead.py

Each side is timed at two sizes under `pytest -n 2`. The difference leaves start-up out. Then
the whole command is timed on runs that only wait, with many in flight.
"""

import argparse
import math
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from common import evolve, run_pytest, show, write_board

SIZES = (200, 3_200)
WAITING_RUNS, WAIT, IN_FLIGHT = 200, 0.5, 32

HARNESS = """
# zicato:mutable id="unused" min=0 max=9
UNUSED = 0


def answer(message):
    return message
"""
SETTINGS = '[tool.zicato]\nentrypoint = "harness:answer"\nmutable_trees = ["harness.py"]\n'
TESTS = "import pytest\n\n@pytest.mark.parametrize('n', range({}))\ndef test_nothing(n): pass\n"


def time_tests(project: Path, size: int) -> float:
    (project / "test_nothing.py").write_text(TESTS.format(size))
    return run_pytest(project, "-n", "2")[0]


def time_runs(project: Path, size: int, flags: Sequence[str] = ("-n", "2")) -> float:
    shutil.rmtree(project / ".zicato", ignore_errors=True)
    write_board(project, [("x", "x")] * (size // 2))
    seconds, result = evolve(project, *flags)
    assert result["runs"]["executed"] == size
    return seconds


def waiting_rows(project: Path, repeats: int) -> list[list[str]]:
    waits = HARNESS.replace("    return", f"    time.sleep({WAIT})\n    return")
    (project / "harness.py").write_text(f"import time\n{waits}")
    ideal, rows = WAIT * math.ceil(WAITING_RUNS / IN_FLIGHT), []
    for spread in ([], ["-n", "2"]):
        flags = [f"--zicato-concurrency={IN_FLIGHT}", *spread]
        wall = statistics.median(time_runs(project, WAITING_RUNS, flags) for _ in range(repeats))
        rows.append([" ".join(flags), f"{wall:.2f}", f"{wall / ideal:.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    (small, large), repeats = SIZES, parser.parse_args().repeats
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "harness.py").write_text(HARNESS)
        (project / "pyproject.toml").write_text(SETTINGS)
        (project / "scoring.json").write_text('{"overfitting": {"enabled": false}}')
        time_runs(project, small)  # so that no timed command compiles anything
        for _ in range(repeats):
            test, run = (
                1000 * (timed(project, large) - timed(project, small)) / (large - small)
                for timed in (time_tests, time_runs)
            )
            samples.append((test, run, run / test))
        waiting = waiting_rows(project, repeats)
    show(
        f"Marginal wall time, {len(samples)} repeats",
        ["", "no-op test, ms", "no-op run, ms", "ratio"],
        [
            [name, *(f"{summarise(column):.2f}" for column in zip(*samples, strict=True))]
            for name, summarise in [("median", statistics.median), ("least", min), ("most", max)]
        ],
    )
    title = f"{WAITING_RUNS} runs of {WAIT} s, median wall time"
    show(title, ["flags", "seconds", "over the ideal"], waiting)


if __name__ == "__main__":
    main()
