"""How long the CI gate takes if run times vary, in multiples of an average run.

    python benchmarks/verdict_time.py PATH...

Each PATH is as for recorded.py. Each trial is a real `pytest --zicato-gate`, on a harness that
replays recorded pass rates and sleeps for a log-normal time.
"""

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from common import run_pytest, show, write_board
from outcomes import by_kind, draw_board

from zicato.cli.setup import DEFAULT_SCORING

ENTRIES, CONCURRENCY, SIGMA = 50, 32, 0.8
SLOW_IMPORT = "import random, time\nleft_behind = random.Random()\ntime.sleep(0.3)\n"
HARNESS = """
import random, time

RATES = {rates}

def answer(message, ctx):
    luck = random.Random(f"{{ctx.seed}} {side}")
    time.sleep({seconds} * luck.lognormvariate(-{sigma} ** 2 / 2, {sigma}))
    return "yes" if luck.random() < RATES[int(message)] else "no"
"""


def trial(seed: int, *, files: tuple, seconds: float, preamble: str) -> tuple[float, int]:
    """Return how many average runs the whole command lasts, and how many runs it makes."""
    sides = draw_board(np.random.default_rng([seed, 1]), files, "-3 to 7", ENTRIES)[:2]
    base, head = (
        preamble + HARNESS.format(rates=rates.tolist(), side=side, seconds=seconds, sigma=SIGMA)
        for side, rates in enumerate(sides)
    )
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "pyproject.toml").write_text('[tool.zicato]\nentrypoint = "harness:answer"\n')
        (project / "scoring.json").write_text(json.dumps(DEFAULT_SCORING))
        (project / "harness.py").write_text(base)
        write_board(project, ((str(number), "yes") for number in range(ENTRIES)))
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test"]
        for command in ("init -q", "add .", "commit -qm base"):
            subprocess.run([*git, *command.split()], cwd=project, check=True)
        (project / "harness.py").write_text(head)
        options = ["gate=HEAD", f"concurrency={CONCURRENCY}", f"seed={seed}", "json=result.json"]
        wall, _ = run_pytest(project, *(f"--zicato-{o}" for o in options), statuses=(0, 1))
        return wall / seconds, json.loads((project / "result.json").read_text())["runs"]["executed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=1.0, help="an average run's time")
    parser.add_argument("--at-once", type=int, default=4, help="trials, which mostly sleep")
    options = parser.parse_args()
    case = {"files": by_kind(options.paths)["noisy"], "seconds": options.seconds}
    rows = []
    for name, preamble in {"quick": "", "0.3 s, with a generator": SLOW_IMPORT}.items():
        with ThreadPoolExecutor(options.at_once) as pool:
            found = pool.map(partial(trial, preamble=preamble, **case), range(options.trials))
            lasts, runs = zip(*found, strict=True)
        figures = fmean(lasts), max(lasts), fmean(runs), max(runs)
        rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    headers = ["import", "lasts, mean", "lasts, most", "runs, mean", "runs, most"]
    show(f"The gate on a change 3 to 7 points worse, {options.trials} trials", headers, rows)


if __name__ == "__main__":
    main()
