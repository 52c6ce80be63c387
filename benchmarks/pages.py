"""Times how long pages with 5,000 entries take to open and to filter, in Chromium.

python benchmarks/pages.py [FOLDER]

A FOLDER keeps the 10,000 runs for the next call.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from common import show
from playwright.sync_api import Page, sync_playwright
from stopwatch import timed

ENTRIES, REPEATS = 5_000, 5
ZICATO = [sys.executable, "-m", "zicato"]
HARNESS = """
import os, random

# zicato:mutable id="prompt"
PROMPT = "Be brief."

def answer(message):
    right = random.random() < float(os.environ.get("SKILL", 0.6))
    return ("yes " if right else "no ") + "and a long explanation " * 10
"""
SETTINGS = """
[tool.zicato]
entrypoint = "harness:answer"
mutable_trees = ["harness.py"]
variants = { old = { env = { SKILL = "0.6" } }, new = { env = { SKILL = "0.7" } } }
"""


def fill(folder: Path) -> None:
    entries = (
        {
            "id": f"ticket-{n}",
            "input": f"Ticket {n}: " + "some words of a customer " * 12,
            "tags": [f"topic{n % 10}"],
            "expectation": {"kind": "regex", "spec": "^yes"},
        }
        for n in range(ENTRIES)
    )
    (folder / "harness.py").write_text(HARNESS)
    (folder / "pyproject.toml").write_text(SETTINGS)
    (folder / "board.jsonl").write_text("\n".join(map(json.dumps, entries)))
    options = ["--zicato-compare=old,new", "--zicato-report=report.html", "--zicato-concurrency=4"]
    timed([sys.executable, "-m", "pytest", "-q", *options], folder)


@contextlib.contextmanager
def serving(name: str, folder: Path) -> Iterator[str]:
    with subprocess.Popen([*ZICATO, name], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def measure(page: Page, url: str, search: str, row: str) -> list[str]:
    """Return the seconds to open a page at first and later, to draw all of it, and to search."""
    opening, whole, searching = [], [], []
    for _ in range(REPEATS):
        started = time.perf_counter()
        page.goto(url)
        page.locator(row).first.wait_for()
        opened = time.perf_counter()
        page.wait_for_function("document.body.ariaBusy !== 'true'")
        ready = time.perf_counter()
        page.fill(search, "Ticket 4321:")
        page.wait_for_function("row => document.querySelectorAll(row).length === 1", arg=row)
        opening.append(opened - started)
        whole.append(ready - started)
        searching.append(time.perf_counter() - ready)
    times = opening[0], median(opening[1:]), median(whole), median(searching)
    return [f"{seconds:.2f}" for seconds in times]


def main(folder: Path) -> None:
    if not (folder / "report.html").exists():
        fill(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(bypass_csp=True)
        table = ("#entry-search", "button.entry")
        rows = [["report", *measure(page, (folder / "report.html").as_uri(), *table)]]
        for name, selectors in {"dashboard": table, "builder": ("#find", ".opener")}.items():
            with serving(name, folder) as url:
                rows.append([name, *measure(page, url, *selectors)])
    headers = ["page", "first opening, s", "later, s", "all drawn, s", "search, s"]
    show(f"{ENTRIES:,} entries", headers, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
