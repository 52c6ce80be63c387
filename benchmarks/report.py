"""The time and size of a report on 200 generations and 500 entries.

    python benchmarks/report.py FOLDER

The first call fills FOLDER by a real evolve of 100,000 runs, which takes a quarter of an hour.
"""

import json
import sys
from functools import partial
from pathlib import Path

from common import show
from stopwatch import medians, timed

GENERATIONS, ENTRIES = 200, 500

HARNESS = """
import random

# zicato:mutable id="prompt"
PROMPT = "0"

def answer(message):
    skill = 0.3 + float(PROMPT.split()[0]) / 400
    right = random.Random(message).random() + random.Random(PROMPT + message).gauss(0, 0.03) < skill
    return ("yes " if right else "no ") + "and a long explanation " * 40
"""
PROPOSER = """
import random

def propose(request):
    level = request.round_index + random.Random(request.round_index).randint(-30, 10)
    prompt = f"{level} in round {request.round_index}" + "\\nA line of advice." * 60
    idea = dict(core_idea=f"try level {level}", modulating=[], why="", expected_pass_rate_delta="+")
    return dict(hypothesis=idea, patches=[dict(mutation_id="prompt", new_content=prompt)])
"""
SETTINGS = """
[tool.zicato]
entrypoint = "harness:answer"
mutable_trees = ["harness.py"]
proposer = "steps:propose"
"""


def fill(folder: Path) -> None:
    scoring = {"pass_rate_monotonicity_scope": "aggregate", "overfitting": {"enabled": False}}
    entries = (
        {
            "id": f"ticket-{n}",
            "input": f"Ticket {n}: " + "some words of a customer " * 12,
            "expectation": {"kind": "regex", "spec": "^yes"},
        }
        for n in range(ENTRIES)
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {
        "harness.py": HARNESS,
        "steps.py": PROPOSER,
        "pyproject.toml": SETTINGS,
        "scoring.json": json.dumps(scoring),
        "board.jsonl": "\n".join(map(json.dumps, entries)),
    }.items():
        (folder / name).write_text(text)
    rounds = f"--rounds={GENERATIONS - 1}"
    timed([sys.executable, "-m", "zicato", "evolve", rounds, "--concurrency=4", "-q"], folder)


def main(folder: Path) -> None:
    if not (folder / ".zicato").exists():
        fill(folder)
    command = [sys.executable, "-m", "zicato", "report", "--output=report.html"]
    spent = medians({"report": partial(timed, command, folder)}, 5)["report"]
    generations = len(list(folder.glob(".zicato/epochs/e0/generations/v*")))
    size = (folder / "report.html").stat().st_size / 1e6
    row = [generations, f"{spent.wall:.1f}", f"{spent.cpu:.1f}", f"{size:.1f}"]
    show("zicato report", ["generations", "wall, s", "CPU, s", "MB"], [row])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
