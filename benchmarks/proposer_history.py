"""What it costs to prepare a proposer's history, for 200 generations of 500 entries.

    python benchmarks/proposer_history.py [GENERATIONS]

One real round gives a challenger with a run on each of 500 train entries, and the other generations
are copies of its files. Each run has two tool calls and two model calls. A slot's time covers
building the request, bringing the history up to date, and making and deleting a command's copy.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import evolve, run_pytest, show

TRAIN, HOLDOUT = 500, 100
FILES = {
    "agent/__init__.py": "",
    "agent/core.py": """
# zicato:mutable id="level" min=0 max=9999
LEVEL = 0

def answer(message, ctx):
    for tool in ("find_order", "read_policy"):
        ctx.usage(500, 20, model="gpt-5-nano")
        rows = [f"row {n} of {tool} at level {LEVEL} for {message[-12:]}" for n in range(8)]
        ctx.tool_call(tool, {"query": message}, result=rows)
    return "yes" if message[-1] in "0123456" else "no"
""",
    "coder.py": """
import os, pathlib
core = pathlib.Path("agent/core.py")
core.write_text(core.read_text().replace("LEVEL = 0", f"LEVEL = {os.environ['LEVEL']}"))
""",
    "pyproject.toml": """
[tool.zicato]
entrypoint = "agent.core:answer"
mutable_trees = ["agent"]
proposer = "command:python coder.py"
""",
    "scoring.json": '{"overfitting": {"restrict_proposer_visibility": false}}',
    # Times the two steps inside a real evolve, and ends it before the challenger is run.
    "conftest.py": """
import json, os, tempfile, time
from pathlib import Path

from zicato.jobs.evolve.challengers.requests import RequestBuilder
from zicato.proposing.proposers.command import copy_history

build = RequestBuilder.build

def timed_slots(*arguments):
    seconds = []
    for _ in range(int(os.environ["SLOTS"])):
        started = time.perf_counter(), time.process_time()
        history = build(*arguments).history
        with tempfile.TemporaryDirectory() as scratch:
            copy_history(history, Path(scratch, "history"))
        seconds.append([time.perf_counter() - started[0], time.process_time() - started[1]])
    size = sum(path.stat().st_size for path in history.values())
    Path(os.environ["TIMES"]).write_text(json.dumps([seconds, size]))
    raise KeyboardInterrupt

if "TIMES" in os.environ:
    RequestBuilder.build = timed_slots
""",
}


def write_project(project: Path) -> None:
    (project / "agent").mkdir(parents=True)
    for name, text in FILES.items():
        (project / name).write_text(text)
    entries = (
        {
            "id": f"e{n}",
            "input": f"My parcel {n * 7919} has not come, and I would like to know about order {n}",
            "expectation": {"kind": "equals", "spec": "yes"},
            "tags": ["holdout"] if n >= TRAIN else [],
        }
        for n in range(TRAIN + HOLDOUT)
    )
    (project / "board.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def multiply(epoch: Path, generations: int) -> None:
    """Copy v1 until the epoch has so many generations. Each gets its own tool results."""
    first = epoch / "generations/v1"
    texts = {
        p.relative_to(first): p.read_text() for p in first.rglob("*.*") if p.suffix != ".jsonl"
    }
    for number in range(2, generations):
        for path, text in texts.items():
            copy = epoch / f"generations/v{number}" / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            text = text.replace('"v1"', f'"v{number}"').replace("level 1 ", f"level {number} ")
            copy.write_text(text)
    config = json.loads((epoch / "config.json").read_text())
    (epoch / "config.json").write_text(json.dumps(config | {"generations": generations}))


def time_slots(project: Path, slots: int) -> tuple[list[list[float]], int]:
    """Return the wall and CPU seconds of each slot of a new evolve, and the history's bytes."""
    times = project.with_name("times.json")
    os.environ.update(TIMES=str(times), SLOTS=str(slots))
    run_pytest(project, "--zicato-evolve", statuses=(2,))
    return json.loads(times.read_text())


def main() -> None:
    generations = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        write_project(project)
        os.environ["LEVEL"] = "1"
        evolve(project)
        epoch = project / ".zicato/epochs/e0"
        multiply(epoch, generations)
        (cold,), size = time_slots(project, 1)
        shutil.rmtree(next(epoch.glob("history/*/v1")))
        (first, *later), _ = time_slots(project, 6)
    rows = {
        "a later slot (the slowest of 5)": max(later),
        "the first slot of an evolve, with one new generation": first,
        "the first slot in a workspace that has no history yet": cold,
    }
    show(
        f"{generations} generations of {TRAIN} train entries, a history of {size / 1e6:.0f} MB",
        ["", "seconds", "CPU seconds"],
        ([name, f"{wall:.2f}", f"{cpu:.2f}"] for name, (wall, cpu) in rows.items()),
    )


if __name__ == "__main__":
    main()
