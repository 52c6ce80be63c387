"""How long the CI gate and evolve take if run times vary, in multiples of an average run.

    python benchmarks/verdict_time.py PATH...

Each PATH is as for recorded.py. Each trial is a real `pytest --zicato-gate`, on a harness that
replays recorded pass rates and sleeps for a log-normal time. The trials of evolve need no
recordings: they time a climb on a made-up harness, with a proposer that also sleeps.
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
from common import evolve, run_pytest, show, write_board
from outcomes import by_kind, draw_board

from zicato.cli.setup import DEFAULT_SCORING

ENTRIES, CONCURRENCY, SIGMA = 50, 32, 0.8
SLOW_IMPORT = "import random, time\nleft_behind = random.Random()\ntime.sleep(0.3)\n"
THREAD = f"{SLOW_IMPORT}import threading\nthreading.Timer(3600, print).start()\n"
HARNESS = """
import random, time

RATES = {rates}

def answer(message, ctx):
    luck = random.Random(f"{{ctx.seed}} {side}")
    time.sleep({seconds} * luck.lognormvariate(-{sigma} ** 2 / 2, {sigma}))
    return "yes" if luck.random() < RATES[int(message)] else "no"
"""
CLIMBER = """
import random, time

# zicato:mutable id="level" min=0 max=1000
LEVEL = 500

def answer(message, ctx):
    luck = random.Random(f"{{ctx.seed}} {{LEVEL}}")
    time.sleep({seconds} * luck.lognormvariate(-{sigma} ** 2 / 2, {sigma}))
    return "yes" if luck.random() < LEVEL / 1000 else "no"
"""
PROPOSER = """
import random, time

def propose(request):
    luck = random.Random(request.seed)
    time.sleep(3 * {seconds} * luck.lognormvariate(-0.125, 0.5))
    level = int(request.points["level"].content) + luck.randint(-60, 50)
    idea = dict(core_idea="a step", modulating=["level"], why="", expected_pass_rate_delta="+")
    return dict(hypothesis=idea, patches=[dict(mutation_id="level", new_content=str(level))])
"""
CLIMB_RUNS = 1200


def climb_trial(seed: int, *, seconds: float) -> tuple[float, int]:
    """Return what `gate_trial` does, for one round of evolve under a run cap."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        settings = 'entrypoint = "harness:answer"\nmutable_trees = ["harness.py"]\n'
        (project / "pyproject.toml").write_text(
            f'[tool.zicato]\n{settings}proposer = "proposer:propose"\n'
        )
        (project / "scoring.json").write_text(json.dumps(DEFAULT_SCORING))
        (project / "harness.py").write_text(CLIMBER.format(seconds=seconds, sigma=SIGMA))
        (project / "proposer.py").write_text(PROPOSER.format(seconds=seconds))
        write_board(project, ((str(number), "yes") for number in range(ENTRIES)))
        options = [
            f"max-runs={CLIMB_RUNS}",
            "rounds=1",
            f"concurrency={CONCURRENCY}",
            f"seed={seed}",
        ]
        wall, result = evolve(project, *(f"--zicato-{option}" for option in options))
        return wall / seconds, result["runs"]["executed"]


def gate_trial(seed: int, *, files: tuple, seconds: float, preamble: str) -> tuple[float, int]:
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
    parser.add_argument("--only", default="", help="a part of the names of the rows to measure")
    options = parser.parse_args()
    case = {"files": by_kind(options.paths)["noisy"], "seconds": options.seconds}
    trials = {
        "gate": partial(gate_trial, preamble="", **case),
        "gate, slow import": partial(gate_trial, preamble=SLOW_IMPORT, **case),
        "gate, slow import that each run repeats": partial(gate_trial, preamble=THREAD, **case),
        f"evolve, {CLIMB_RUNS} runs": partial(climb_trial, seconds=options.seconds),
    }
    rows = []
    for name in (name for name in trials if options.only in name):
        with ThreadPoolExecutor(options.at_once) as pool:
            lasts, runs = zip(*pool.map(trials[name], range(options.trials)), strict=True)
        figures = fmean(lasts), max(lasts), fmean(runs), max(runs)
        rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    headers = ["command", "lasts, mean", "lasts, most", "runs, mean", "runs, most"]
    show(f"The time to a verdict, {options.trials} trials", headers, rows)


if __name__ == "__main__":
    main()
