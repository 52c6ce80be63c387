"""Times `zicato board import` on 100,000 rows in each format, and measures its memory.

python benchmarks/importing.py
"""

import csv
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import show

ROWS = 100_000


def write_files(folder: Path) -> None:
    import openpyxl

    choose = random.Random(0).choice
    words = [f"word{number}" for number in range(5_000)]
    rows = [
        {"q": " ".join(choose(words) for _ in range(20)), "a": choose(words), "topic": "general"}
        for _ in range(ROWS)
    ]
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    (folder / "a.jsonl").write_text(lines)
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    (folder / "a.json").write_text(json.dumps({"examples": rows}, indent=2))
    (folder / "a.yaml").write_text(
        "".join("- q: {q}\n  a: {a}\n  topic: {topic}\n".format(**row) for row in rows)
    )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in [rows[0].keys(), *(row.values() for row in rows)]:
        sheet.append(list(cells))
    book.save(folder / "a.xlsx")
    (folder / "10-gb-unpacked.csv.gz").write_bytes(gzip.compress(bytes(2**20)) * 10_000)
    (folder / "pyproject.toml").write_text('[tool.zicato]\nentrypoint = "a:b"\n')


def measure(folder: Path, name: str) -> list[object]:
    """Return the file's name, its size, the entries made, and the seconds and memory used."""
    board = folder / "board.jsonl"
    board.write_text("")
    flags = ["--input=q", "--expected=a", "--kind=answer", "--tag-from=topic"]
    command = [sys.executable, "-m", "zicato", "board", "import", name, *flags]
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    with board.open() as lines:
        entries = sum(1 for _ in lines)
    size = (folder / name).stat().st_size / 2**20
    return [name, f"{size:.0f}", entries, f"{seconds:.1f}", usage.ru_maxrss // 1024]


def main() -> None:
    if sys.argv[1:]:
        write_files(Path(sys.argv[1]))
        return
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory starts at its parent's, so this process must stay small.
        subprocess.run([sys.executable, __file__, name], check=True)
        files = sorted(path.name for path in Path(name).iterdir() if path.suffix != ".toml")
        rows = [measure(Path(name), file) for file in files]
    show("Import", ["file", "MB", "entries", "seconds", "peak memory, MB"], rows)


if __name__ == "__main__":
    main()
