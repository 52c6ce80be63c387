"""The model-backed example on real tickets: a model is the harness, and `search` proposes.

    python benchmarks/real_model.py FOLDER --harness SPEC

FOLDER is as for banking77.py. A SPEC is like openai:MODEL@http://127.0.0.1:8080/v1. The harness's
server must answer at temperature 0, since this uses the margin gate.
"""

import argparse
import json
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from banking77 import Rows, read
from common import evolve, run_pytest, show, write_board

EXAMPLE = Path(__file__).parent.parent / "example_llm_project"
SCORING = {
    "pass_rate_monotonicity_scope": "aggregate",
    "overfitting": {"restrict_proposer_visibility": False},
}


def accuracy(project: Path, rows: Rows, generation: str, model: str) -> str:
    write_board(project, rows)
    _, printed = run_pytest(
        project,
        "board.jsonl",
        "--tb=no",
        f"--zicato-generation={generation}",
        model,
        statuses=(0, 1),
    )
    passed = re.search(r"(\d+) passed", printed)
    return f"{int(passed[1]) if passed else 0} of {len(rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--harness", required=True)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--keep", type=Path, help="a new folder, to leave the project in")
    options = parser.parse_args()
    rows = read(options.folder / "board.csv")
    seen, unseen = rows[::5], sorted(rows[1::5] + rows[3::5])
    with tempfile.TemporaryDirectory() as folder:
        project = options.keep or Path(folder, "p")
        shutil.copytree(EXAMPLE, project, ignore=shutil.ignore_patterns(".*"))
        shutil.copyfile(options.folder / "pool.csv", project / "pool.csv")
        (project / "scoring.json").write_text(json.dumps(SCORING))
        write_board(project, seen)
        model = f"--zicato-harness-call-llm={options.harness}"
        # Under a cap this small, the gain takes two sweeps and not three.
        flags = [model, f"--zicato-rounds={options.rounds}", "--zicato-max-runs=2000"]
        seconds, result = evolve(project, *flags)
        played, gain = result["rounds"], result["gain"]
        figures = {
            "board entries": len(seen),
            "slots": len(played),
            **Counter(c["decision"] for r in played for c in r["challengers"]),
            "runs": result["runs"]["executed"],
            "of those, for the gain": result["runs"]["for_gain"],
            "harness's usage": result["usage"]["harness"],
            "seconds": round(seconds),
            "reported gain": gain and "{estimate:+.3f} ({low:+.3f} to {high:+.3f})".format(**gain),
            "prompt growth": result["prompt_growth"],
        }
        if gain:
            for when, generation in {"before": "v0", "after": result["champion"]}.items():
                figures[f"right of unseen rows, {when}"] = accuracy(
                    project, unseen, generation, model
                )
    show(f"Harness {options.harness}", ["", ""], figures.items())


if __name__ == "__main__":
    main()
