"""Compare three prompts for the model-backed example, on real tickets and with a real model.

    python benchmarks/compare_prompts.py FOLDER --harness SPEC

FOLDER is as for banking77.py, and SPEC as for real_model.py. It uses every second row.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import tomlkit
from banking77 import read
from common import write_board
from real_model import EXAMPLE

import zicato


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--harness", required=True)
    parser.add_argument("--keep", type=Path, help="a new folder, to leave the project in")
    options = parser.parse_args()
    rows, pool = read(options.folder / "board.csv"), read(options.folder / "pool.csv")

    def examples(each: int) -> dict[str, str]:
        chosen = (row for start in range(each) for row in pool[start::5])
        return {"router.examples": "".join(f"{text} => {intent}\n" for text, intent in chosen)}

    intents = ", ".join(sorted({intent for _, intent in pool}))
    rules = f"Classify the ticket. Reply with exactly one of these labels: {intents}."
    variants = {
        "one-shot": {"points": examples(1)},
        "three-shot": {"points": examples(3)},
        "rules-only": {"points": {"router.instructions": rules}},
    }
    with tempfile.TemporaryDirectory() as folder:
        project = options.keep or Path(folder, "p")
        shutil.copytree(EXAMPLE, project, ignore=shutil.ignore_patterns(".*"))
        shutil.copyfile(options.folder / "pool.csv", project / "pool.csv")
        write_board(project, rows[::2])
        settings = tomlkit.parse((project / "pyproject.toml").read_text("utf-8"))
        settings["tool"]["zicato"].update(variants=variants, harness_call_llm=options.harness)
        (project / "pyproject.toml").write_text(tomlkit.dumps(settings), "utf-8")
        print(zicato.compare(*variants, root=project, tolerance=0.05))


if __name__ == "__main__":
    main()
