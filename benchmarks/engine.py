"""What the engine costs in time and memory, as ratios that are measured side by side.

    python benchmarks/engine.py [--rivals PYTHON] [PART ...]

Run it where no other pytest plugin is installed, on Linux, with valgrind. PYTHON has gepa,
pydantic-evals and inspect-ai. All parts take about half an hour.
"""

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import show
from stopwatch import Time, medians, started, timed

PYTEST = (sys.executable, "-m", "pytest", "-q")
RIVALS = ("gepa", "pydantic-evals", "Inspect")
FLIGHT, SPREAD = "--zicato-concurrency=32", "-n2"

HARNESS = """
import os, random, time

# zicato:mutable id="unused" min=0 max=1000000
UNUSED = 500000
WAIT, FAULT = float(os.environ.get("WAIT", 0)), os.environ.get("FAULT")
if log := os.environ.get("IMPORTS"):
    with open(log, "a") as file:
        file.write(".")
    time.sleep(1)

def reply(message):
    while FAULT and message == "x3":
        if FAULT == "exits":
            os._exit(1)
    return message

def wait_for(message):
    sigma = float(os.environ.get("SIGMA", 0))
    return WAIT * random.Random(message).lognormvariate(-sigma**2 / 2, sigma)

def answer(message):
    if WAIT:
        time.sleep(wait_for(message))
    return reply(message)
"""
FILES = {
    "harness.py": HARNESS,
    "pyproject.toml": """
[tool.zicato]
entrypoint = "harness:answer"
mutable_trees = ["harness.py"]
proposer = "steps:propose"
""",
    "scoring.json": '{"overfitting": {"enabled": false}}',
    "steps.py": """
def propose(request):
    idea = dict(core_idea="next", modulating=[], why="", expected_pass_rate_delta="0")
    patch = dict(mutation_id="unused", new_content=str(request.round_index))
    return dict(hypothesis=idea, patches=[patch])
""",
    "first.py": "import os\n\ndef pytest_zicato_run_finished():\n    os._exit(0)\n",
    "peak.py": """
def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(open("/proc/self/status").read())
""",
}
TESTS = "import pytest\n\n@pytest.mark.parametrize('n', range({}))\ndef test_nothing(n): pass\n"
FORKS = """
import os, sys, zicato.isolation.supervisor, zicato.running.harness.program
for _ in range(int(sys.argv[1])):
    os.waitpid(os.fork() or os._exit(0), 0)
"""
ALONE = """
import os, sys, tempfile
from pathlib import Path
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import load_project
from zicato.running.executor import Executor
from zicato.running.record import RunRequest
from zicato.running.server_pool import ServerPool
project = load_project(Path.cwd())
contract = load_contract(project, read_texts(project), None)
with tempfile.TemporaryDirectory() as folder:
    pool = ServerPool(project, Path(folder))
    executor = Executor(pool, contract.board, contract.scoring)
    for _ in range(int(sys.argv[1])):
        assert executor.run(RunRequest("v0", "e0", 0, 0), dict(os.environ)).passed
    pool.close()
"""


class Bench:
    def __init__(self, folder: Path, rivals: str | None, repeats: int) -> None:
        self.folder, self._python, self._repeats = folder, rivals, repeats
        for name, text in FILES.items():
            (folder / name).write_text(text)

    def board(self, size: int, **more: object) -> None:
        shutil.rmtree(self.folder / ".zicato", ignore_errors=True)
        entries = (
            {"id": f"e{n}", "input": f"x{n}", "expectation": {"kind": "equals", "spec": f"x{n}"}}
            for n in range(size)
        )
        (self.folder / "board.jsonl").write_text(
            "".join(json.dumps(e | more) + "\n" for e in entries)
        )

    def printed(self, pattern: str) -> str:
        return re.findall(pattern, (self.folder / "printed.log").read_text())[-1]

    def tests(self, size: int, *flags: str) -> Time:
        (self.folder / "test_nothing.py").write_text(TESTS.format(size))
        return timed([*PYTEST, *flags], self.folder)

    def evolve(self, runs: int, *flags: str, entries: int = 0, **variables: object) -> Time:
        """The champion's sweep, and then one for each round."""
        self.board(entries := entries or runs // 2)
        rounds = f"--zicato-rounds={runs // entries - 1}"
        spent = timed([*PYTEST, "--zicato-evolve", rounds, *flags], self.folder, **variables)
        assert self.printed(r"Runs: ([\d,]+) executed") == f"{runs:,}"
        return spent

    def entries(self, runs: int, *flags: str, **variables: object) -> Time:
        self.board(runs)
        return timed([*PYTEST, "board.jsonl", *flags], self.folder, **variables)

    def rival_command(self, name: str, runs: int) -> list[object]:
        return [self._python, Path(__file__).resolve().with_name("rivals.py"), name, runs]

    def rival(self, name: str, runs: int, **variables: object) -> Time:
        spent = timed(self.rival_command(name, runs), self.folder, **variables)
        assert self.printed(r"(\d+) passed") == str(runs)
        return spent

    def rivals(self) -> dict[str, Callable[..., Time]]:
        return {name: partial(self.rival, name) for name in RIVALS if self._python}

    def script(self, source: str, size: int) -> Time:
        self.board(1)
        return timed([sys.executable, "-c", source, size], self.folder)

    def marginal(self) -> None:
        commands = {
            "a no-op test, -n 2": lambda n: self.tests(n, SPREAD),
            "a run, -n 2": lambda n: self.evolve(n, SPREAD),
            "a run, 32 in flight": lambda n: self.evolve(n, FLIGHT),
            "floor: fork and exit": partial(self.script, FORKS),
            "floor: a run, without pytest or records": partial(self.script, ALONE),
            **self.rivals(),
        }
        trials = {name: lambda f=f: f(2_200).per(f(200), 2_000) for name, f in commands.items()}
        found = medians(trials, self._repeats)
        test = found["a no-op test, -n 2"].wall
        rows = [
            [k, f"{t.wall:.2f}", f"{t.cpu:.2f}", f"{t.wall / test:.1f}"] for k, t in found.items()
        ]
        show("The cost of one more", ["", "wall, ms", "CPU, ms", "wall over a test's"], rows)

    def waiting(self) -> None:
        commands = {
            "board.jsonl": lambda n, **v: self.entries(n, FLIGHT, **v),
            "evolve": lambda n, **v: self.evolve(n, FLIGHT, **v),
            "evolve, -n 2": lambda n, **v: self.evolve(n, FLIGHT, SPREAD, **v),
            **self.rivals(),
        }
        found = medians({k: partial(f, 200, WAIT=0.5) for k, f in commands.items()}, self._repeats)
        rows = [
            [k, f"{t.wall:.2f}", f"{t.cpu:.2f}", f"{t.wall / 3.5:.2f}"] for k, t in found.items()
        ]
        show("200 runs of 0.5 s, 32 in flight", ["", "wall, s", "CPU, s", "over 3.5 s"], rows)

    def uneven(self) -> None:
        def evaluate(runs: int, **variables: object) -> Time:
            self.board(runs)
            command = [sys.executable, "-m", "pytest", "-q", "--zicato-eval", FLIGHT]
            return timed(command, self.folder, **variables)

        commands = {"eval": evaluate, **self.rivals()}
        commands.pop("gepa", None)
        trials = {k: partial(f, 500, WAIT=1, SIGMA=0.8, BUDGET=60) for k, f in commands.items()}
        rows = [[k, f"{t.wall:.1f}"] for k, t in medians(trials, self._repeats).items()]
        show("500 runs of 1 s on average, log-normal, 32 in flight", ["", "wall, s"], rows)

    def unruly(self) -> None:
        self.board(10, budget_s=2)
        commands = {"zicato": [*PYTEST, "board.jsonl", FLIGHT]}
        commands |= {name: self.rival_command(name, 10) for name in self.rivals()}
        rows = [
            [name, *(self._survival(command, fault) for fault in ("spins", "exits"))]
            for name, command in commands.items()
        ]
        show("One of ten cases is unruly, with 2 s to answer", ["", "spins", "exits"], rows)

    def _survival(self, command: list[object], fault: str) -> str:
        with started(command, self.folder, FAULT=fault) as process:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                return "still running after 20 s"
        results = re.search(r"\d+ passed", (self.folder / "printed.log").read_text())
        return results[0] if results else "no result"

    def scale(self) -> None:
        def trial(runs: int) -> Time:
            spent = self.evolve(runs, SPREAD, "-ppeak", entries=100)
            peaks[runs] = int(self.printed(r"VmHWM:\s+(\d+)"))
            return spent

        peaks: dict[int, int] = {}
        found = medians({n: partial(trial, n) for n in (200, 2_000, 20_000)}, self._repeats)
        few, many = (found[runs].per(found[200], runs - 200) for runs in (2_000, 20_000))
        rows = [
            [f"{kind} per run, ms", f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f} times"]
            for kind, a, b in zip(("wall", "CPU"), few, many, strict=True)
        ]
        growth = f"{(peaks[20_000] - peaks[2_000]) / 18_000:.1f} KB a run"
        rows.append(["controller's peak, MB", peaks[2_000] // 1024, peaks[20_000] // 1024, growth])
        show("Rounds on 100 entries, -n 2", ["", "2,000 runs", "20,000 runs", ""], rows)

    def imports(self) -> None:
        log = self.folder / "imports.log"
        slow, quick = (self.evolve(200, SPREAD, entries=50, **v) for v in ({"IMPORTS": log}, {}))
        row = [len(log.read_text()), f"{slow.wall - quick.wall:.1f}"]
        show("A 1 s import: 4 generations, 200 runs, -n 2", ["imports", "seconds more"], [row])

    def bystander(self) -> None:
        self.tests(1)
        counts = []
        for flags in ([], ["-pno:zicato"]):
            valgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
            timed([*valgrind, *PYTEST, *flags], self.folder, PYTHONHASHSEED=0)
            counts.append(int(self.printed(r"Collected : (\d+)")))
        row = [*(f"{count:,}" for count in counts), f"{counts[0] / counts[1] - 1:+.1%}"]
        show("Instructions of an unrelated test", ["with the plugin", "without", "more"], [row])

    def history(self) -> None:
        trials = {}
        for size in (10, 1_000):
            self.evolve(10 * size, entries=10)
            (self.folder / ".zicato").rename(kept := self.folder / f".kept{size}")
            evolve = [*PYTEST, "--zicato-evolve", f"--zicato-workspace={kept}"]
            trials[f"evolve, to its first run{size}"] = partial(
                timed, [*evolve, "-pfirst"], self.folder
            )
            status = [sys.executable, "-m", "zicato", "status", f"--workspace={kept}"]
            trials[f"a round of evolve{size}"] = partial(timed, evolve, self.folder)
            trials[f"zicato status{size}"] = partial(timed, status, self.folder)
        found, rows = medians(trials, self._repeats), []
        for name in ("evolve, to its first run", "a round of evolve", "zicato status"):
            few, many = found[f"{name}10"], found[f"{name}1000"]
            rows.append(
                [
                    name,
                    *(
                        f"{x:.2f}"
                        for x in (few.wall, many.wall, many.wall / few.wall, many.cpu / few.cpu)
                    ),
                ]
            )
        show("Stored generations", ["", "10, s", "1,000, s", "wall ratio", "CPU ratio"], rows)

    def large(self) -> None:
        self.board(10)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(
                shutil.copytree(self.folder, f"{name}/p", ignore=shutil.ignore_patterns(".*"))
            )
            _fill_repository(folder)
            (folder / "harness.py").write_text(HARNESS + "# edited\n")

            def start(*flags: str) -> Time:
                shutil.rmtree(folder / ".zicato", ignore_errors=True)
                return timed([*PYTEST, "-pfirst", *flags], folder, TMPDIR=name)

            modes = {"evolve": "--zicato-evolve", "the gate": "--zicato-gate=HEAD"}
            found = medians({k: partial(start, flag) for k, flag in modes.items()}, self._repeats)
        rows = [[k, f"{t.wall:.2f}", f"{t.cpu:.2f}"] for k, t in found.items()]
        show(
            "To the first run, with 5,000 files and a 500 MB model", ["", "wall, s", "CPU, s"], rows
        )

    def interrupt(self) -> None:
        rows = []
        for flags in (["--zicato-evolve"], ["--zicato-evolve", SPREAD], ["board.jsonl", SPREAD]):
            seconds = [self._interrupted(flags) for _ in range(self._repeats)]
            rows.append(
                [" ".join(flags), f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}"]
            )
        show("From Ctrl-C until no process is left, 32 in flight", ["", "median, s", "most"], rows)

    def _interrupted(self, flags: list[str]) -> float:
        self.board(64)
        with started([*PYTEST, FLIGHT, *flags], self.folder, WAIT=99) as process:
            time.sleep(4)
            begun = time.perf_counter()
            os.killpg(process.pid, signal.SIGINT)
        assert process.returncode == 2
        return time.perf_counter() - begun


def _fill_repository(folder: Path) -> None:
    """Commit 5,000 files of 3 KB in 100 folders, half of them Python, and a model of 500 MB."""
    for number in range(5_000):
        path = (
            folder
            / f"parts/p{number % 100}/f{number}.{['py', 'py', 'md', 'csv'][number // 100 % 4]}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n".ljust(3_000, "#"))
    (folder / "model.bin").write_bytes(bytes(500 * 2**20))
    time.sleep(1)  # or git would doubt the files' times, and read them all every time
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "all"]):
        subprocess.run(["git", *command], cwd=folder, check=True)


PARTS = (
    *("marginal", "waiting", "uneven", "unruly", "scale", "imports"),
    *("bystander", "history", "large", "interrupt"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--rivals", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.rivals, options.repeats)
        bench.tests(1, SPREAD)  # so that no timed command compiles anything
        bench.evolve(2, SPREAD)
        for part in options.parts or PARTS:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
