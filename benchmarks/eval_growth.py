"""What one run of eval costs in time and memory, on 1,000 entries and on 10,000.

    python benchmarks/eval_growth.py

The harness reports a priced model call, and a fifth of the entries fail. Linux only.
"""

import json
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import show
from stopwatch import Time, medians, timed

SIZES = (10, 1_000, 10_000)
"""The first only measures the start-up, which the cost of a run leaves out."""
FILES = {
    "harness.py": """
def answer(message, ctx):
    ctx.usage(500, 20, model="gpt-5-nano")
    return message
""",
    "pyproject.toml": '[tool.zicato]\nentrypoint = "harness:answer"\n',
    "conftest.py": """
def pytest_unconfigure():
    print(open("/proc/self/status").read())
""",
}


def write_project(folder: Path, size: int) -> None:
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    entries = (
        {
            "id": f"e{n}",
            "input": (text := f"Question {n}. " + "Please help me with my order. " * 10),
            "tags": [f"t{n % 20}"],
            "expectation": {"kind": "equals", "spec": text if n % 5 else "something else"},
        }
        for n in range(size)
    )
    (folder / "board.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def evaluate(folder: Path) -> Time:
    shutil.rmtree(folder / ".zicato", ignore_errors=True)
    return timed([sys.executable, "-m", "pytest", "-q", "--zicato-eval"], folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        folders = {str(size): Path(top, str(size)) for size in SIZES}
        for size, folder in folders.items():
            write_project(folder, int(size))
        times = medians({size: partial(evaluate, folder) for size, folder in folders.items()}, 3)
        rows = []
        for size in SIZES[1:]:
            each = times[str(size)].per(times[str(SIZES[0])], size - SIZES[0])
            status = (folders[str(size)] / "printed.log").read_text()
            peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
            whole = times[str(size)].wall
            rows.append(
                [size, f"{whole:.1f}", f"{each.wall:.2f}", f"{each.cpu:.2f}", f"{peak:.0f}"]
            )
    show("Eval", ["entries", "wall, s", "wall a run, ms", "CPU a run, ms", "peak, MB"], rows)


if __name__ == "__main__":
    main()
