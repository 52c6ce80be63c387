"""What a run of a harness that does nothing costs, beside a test that does nothing.

    python benchmarks/overhead.py

Each side is timed at two sizes under `pytest -n 2`. The difference leaves start-up out.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from common import evolve, run_pytest, show, write_board

SIZES = (200, 3_200)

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


def time_runs(project: Path, size: int) -> float:
    shutil.rmtree(project / ".zicato", ignore_errors=True)
    write_board(project, [("x", "x")] * (size // 2))
    seconds, result = evolve(project, "-n", "2")
    assert result["runs"]["executed"] == size
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    small, large = SIZES
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "harness.py").write_text(HARNESS)
        (project / "pyproject.toml").write_text(SETTINGS)
        (project / "scoring.json").write_text('{"overfitting": {"enabled": false}}')
        time_runs(project, small)  # so that no timed command compiles anything
        for _ in range(parser.parse_args().repeats):
            test, run = (
                1000 * (timed(project, large) - timed(project, small)) / (large - small)
                for timed in (time_tests, time_runs)
            )
            samples.append((test, run, run / test))
    show(
        f"Marginal wall time, {len(samples)} repeats",
        ["", "no-op test, ms", "no-op run, ms", "ratio"],
        [
            [name, *(f"{summarise(column):.2f}" for column in zip(*samples, strict=True))]
            for name, summarise in [("median", statistics.median), ("least", min), ("most", max)]
        ],
    )


if __name__ == "__main__":
    main()
