"""Each run has its own process and its own generation's code, and can harm only itself."""

import json

import pytest
from lab import AGENT, OPEN_AGENT, alive, entry, questions, wait_until

from zicato.engine import evaluator

FAULTS = {
    "spins": ("def answer(m, ctx):\n    while True: pass", "timeout"),
    "exits": ("import os\ndef answer(m, ctx): os._exit(0)", "crashed"),
    "calls sys.exit": ("import sys\ndef answer(m, ctx): sys.exit(0)", "crashed"),
    "segfaults": ("import ctypes\ndef answer(m, ctx): ctypes.string_at(0)", "crashed"),
    "floods": ("def answer(m, ctx):\n    while True: print('x' * 9999)", "timeout"),
    "raises at import": ("raise ValueError('no')", "import_failed"),
    "exits at import": ("import os\nos._exit(3)", "import_failed"),
    "hangs at import": ("import time\ntime.sleep(999)", "import_failed"),
}


def outputs(lab, generation):
    return [
        json.loads(p.read_text())["transcript"][1]["content"] for p in lab.stored_runs(generation)
    ]


@pytest.mark.slow
def test_a_broken_challenger_loses_and_the_loop_goes_on(lab, monkeypatch):
    monkeypatch.setattr(evaluator, "SHORTEST_IMPORT_SECONDS", 1.5)
    lab.agent(OPEN_AGENT)
    lab.board(*questions(2, budget_s=0.5))
    good = {"body": "def answer(m, ctx): return 'yes'"}
    lab.propose(*({"body": source} for source, _ in FAULTS.values()), good)
    result = lab.jobs.evolve(rounds=len(FAULTS) + 1)
    assert result.decisions == ["rejected"] * len(FAULTS) + ["promoted"]
    for number, (_, status) in enumerate(FAULTS.values(), 1):
        assert lab.run_record(f"v{number}", "q1")["status"] == status
        assert result.challengers[number - 1]["scalar"] == 1 + 10 + 50
    assert "Segmentation fault" in lab.run_record("v4", "q1")["error"]
    assert len(lab.run_record("v5", "q1")["printed"]) < 100_000


@pytest.mark.parametrize(
    "fault", ["raise KeyError('first')", "def answer(m): raise KeyError('first')"]
)
def test_a_baseline_that_never_completes_stops_and_can_be_fixed(lab, fault):
    lab.agent(f"{AGENT}\n{fault}")
    result = lab.jobs.evolve(status=2)
    result.stdout.fnmatch_lines(
        ["*no run of v0 completed*", "*agent/core.py*", "KeyError: 'first'"]
    )
    assert not lab.stored_runs()
    lab.agent(AGENT)
    assert lab.jobs.evolve().challengers[0]["champion_scalar"] == 0.75


def test_a_baseline_that_sometimes_crashes_is_scored(lab):
    lab.agent(AGENT.replace("    return", "    assert message == '1'\n    return"))
    result = lab.jobs.evolve()
    assert result.challengers[0]["champion_scalar"] == pytest.approx(0.75 * 61)
    assert result.decisions == ["deferred"]
    assert "too many runs crashed or timed out on both sides (6 of 8)" in result.reasons[0]


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow
def test_an_editable_install_or_an_early_import_cannot_stand_in(lab, monkeypatch, flags):
    (lab.root / "lib").mkdir()
    (lab.root / "agent").rename(lab.root / "lib/agent")
    lab.configure(mutable_trees=["lib/agent"])
    lab.write("conftest.py", "import agent.core")
    # What setuptools installs for an editable package, but first in line and already imported.
    hook = lab.write(
        "../site/sitecustomize.py",
        f"""
        import sys
        from importlib.machinery import PathFinder

        class Editable:
            def find_spec(name, path=None, target=None):
                if name.partition(".")[0] == "agent":
                    folder = {str(lab.root / "lib")!r} + ("/agent" if path else "")
                    return PathFinder.find_spec(name, [folder])

        sys.meta_path.insert(0, Editable)
        import agent.core
        """,
    )
    monkeypatch.setenv("PYTHONPATH", str(hook.parent))
    lab.propose({"level": 4})
    assert lab.evolve(*flags, in_subprocess=True).challengers[0]["scalar"] == 0


@pytest.mark.parametrize(
    ("home", "tree", "entrypoint"),
    [
        ("src/bot/core.py", "src/bot", "bot.core:answer"),
        ("src/bot/core.py", "src", "bot.core:answer"),
        ("bot.py", "bot.py", "bot:answer"),
        ("agent/parts/core.py", "agent/parts/", "agent.parts.core:answer"),
        ("plain/core.py", ".", "plain.core.answer"),
    ],
)
@pytest.mark.slow_variants
def test_layouts(lab, home, tree, entrypoint):
    (lab.root / "agent/core.py").unlink()
    lab.write(home, AGENT)
    lab.configure(mutable_trees=[tree], entrypoint=entrypoint)
    lab.board(entry("q4"))
    lab.propose({"level": 4})
    assert lab.evolve().challengers[0]["scalar"] == 0


def test_a_module_added_later_is_not_in_an_older_generation(lab):
    lab.agent(OPEN_AGENT)
    lab.propose(
        {"body": "def answer(m, c): return 'no'"}, {"body": "from agent.late import answer"}
    )
    lab.evolve()
    lab.write("agent/late.py", "def answer(m, c): return 'yes'")
    assert "has changed since" in lab.evolve().text
    assert "No module named 'agent.late'" in lab.run_record("v2", "q1")["error"]


def test_data_is_reached_but_never_copied(lab):
    lab.git("init")
    lab.write(".gitignore", "local.py\n")
    hidden = ["agent/.env", "agent/index.bin", "agent/local.py", "agent/secrets.json", "data/a.txt"]
    for name in hidden:
        lab.write(name, "#1")
    lab.write("agent/large.json", "#1" + " " * 2**20)
    lab.write("agent/.venv/lib.py", "")
    lab.agent(
        AGENT
        + f"""
from pathlib import Path
assert all(open(name).read(2) == "#1" for name in {hidden!r})
assert (Path(__file__).parent / "large.json").exists()
"""
    )
    lab.jobs.evolve()
    snapshot = lab.root / ".zicato/epochs/e0/generations/v1/snapshot"
    assert sorted(p.name for p in snapshot.rglob("*") if p.is_file()) == ["__init__.py", "core.py"]


@pytest.mark.cold_start
@pytest.mark.slow
def test_runs_share_neither_memory_nor_scratch_and_the_import_is_paid_once(lab):
    lab.agent(
        AGENT
        + f"""
import os
with open({str(lab.root / "imports.log")!r}, "a") as log:
    log.write(str(LEVEL))
calls = []

def answer(message, ctx):
    calls.append(message)
    found = os.listdir(ctx.scratch_dir)
    (ctx.scratch_dir / "note").touch()
    return f"{{len(calls)}} {{found}} {{os.getpid()}}"
"""
    )
    lab.propose({"level": 2})
    lab.evolve("-n", "2")
    said = outputs(lab, "*")
    assert len(set(said)) == 8
    assert all(text.startswith("1 [] ") for text in said)
    assert lab.read("imports.log") == "12"


EXPORTER = """
import os, random
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
exporter = export.ConsoleSpanExporter()
provider.add_span_processor(export.BatchSpanProcessor(exporter))
def draw():
    provider.get_tracer("t").start_span("s").end()
    return provider.force_flush() and random.random()
"""


@pytest.mark.parametrize(
    ("setup", "draw", "is_forked"),
    [
        ("import random\nrng = random.Random()", "rng.random()", True),
        ("import random", "random.random()", True),
        ("import numpy\nnumpy.random.rand()", "numpy.random.rand()", True),
        ("import numpy\nrng = numpy.random.default_rng()", "rng.random()", True),
        ("import numpy\nrng = numpy.random.default_rng()", "rng.spawn(1)[0].random()", True),
        ("import numpy\nrng = numpy.random.RandomState()", "rng.normal()", True),
        ("from numpy.random import *\nrng = RandomState(PCG64())", "rng.normal()", True),
        (EXPORTER, "draw()", True),
        ("import random\nrng = random.Random()\nX = rng.random()", "X", False),
        ("import numpy\nrng = numpy.random.default_rng()\nX = rng.random()", "X", False),
        ("from numpy.random import *\nS = SeedSequence()", "default_rng(S).random()", False),
        ("import random, time\nrng = random.Random(time.time())", "rng.random()", False),
        (
            "import numpy, time\nrng = numpy.random.default_rng(time.time_ns())",
            "rng.random()",
            False,
        ),
    ],
)
@pytest.mark.slow_variants
def test_replicates_are_never_copies_of_each_other(lab, setup, draw, is_forked):
    imported = "import os\nIMPORT = os.urandom(8).hex()"
    lab.agent(f"{AGENT}\n{setup}\n{imported}\ndef answer(m): return f'{{IMPORT}} {{{draw}}}'")
    lab.board(entry("q1"))
    lab.scoring(tournament={"params": {"replicates": 3}})
    lab.jobs.evolve()
    imports, draws = zip(*(text.split() for text in outputs(lab, "v0")), strict=True)
    assert (len(set(imports)), len(set(draws))) == (1 if is_forked else 3, 3)


@pytest.mark.parametrize(
    "source",
    [
        """
        import queue, threading
        asked, told = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: told.put(asked.get()), daemon=True).start()
        def answer(message):
            asked.put("yes")
            return told.get(timeout=5)
        """,
        """
        file = open("word.dat", "rb", buffering=0)
        def answer(message): return file.read().decode()
        """,
    ],
)
def test_an_import_that_cannot_be_forked_is_repeated(lab, source):
    lab.write("word.dat", "yes")
    lab.agent(source)
    lab.pytest("board.jsonl").assert_outcomes(passed=4)


AHEAD = """
import os, random, threading, time
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
drawn, imported_at, calls = random.random(), time.time(), []
with open({root!r} + "/imports.log", "a") as log:
    print(os.getpid(), file=log)

def answer(message, ctx):
    calls.append(message)
    with open({root!r} + "/runs.log", "a") as log:
        print(drawn, len(calls), imported_at, time.time(), file=log)
    time.sleep(0.3)
    return "yes"
"""


@pytest.mark.parametrize("at_once", [2, 1])
@pytest.mark.slow_variants
def test_a_repeated_import_is_made_ahead_only_if_runs_overlap(lab, at_once):
    lab.agent(AHEAD.format(root=str(lab.root)))
    lab.board(*questions(6))
    lab.commit()
    lab.job("--zicato-eval", f"--zicato-concurrency={at_once}")
    said = [line.split() for line in lab.read("runs.log").splitlines()]
    drawn, calls, imported_at, called_at = zip(*(map(float, words) for words in said), strict=True)
    assert len(set(drawn)) == 6
    assert set(calls) == {1}
    importers = lab.read("imports.log").split()
    if at_once == 1:
        assert len(importers) == 1 + 6  # the server's own import, and one for each run
    else:
        assert max(c - i for i, c in zip(imported_at, called_at, strict=True)) > 0.1
        assert len(importers) <= 1 + 6 + at_once
    wait_until(lambda: not any(map(alive, importers)))


@pytest.mark.slow
def test_import_time_is_not_charged_to_the_entry(lab):
    lab.agent(
        "import random, time\nrng = random.Random(0)\ntime.sleep(1)\ndef answer(m): return 'yes'"
    )
    lab.board(entry("q1", budget_s=0.5))
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert "random generator of its own. That adds over 1 s" in lab.job("--zicato-eval").text


def test_a_killed_fork_server_costs_a_retry_and_no_score(lab):
    lab.agent(
        AGENT
        + f"""
import os, signal, time
usual = answer

def answer(message, ctx):
    if not os.path.exists({str(lab.root / "once")!r}):
        open({str(lab.root / "once")!r}, "w").close()
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(999)
    return usual(message, ctx)
"""
    )
    result = lab.jobs.evolve()
    assert result.data["runs"]["retried"] == 1
    assert result.challengers[0]["champion_scalar"] == 0.75


def test_code_that_resolves_its_own_path_reads_the_candidates_prompt(lab):
    lab.write("prompts/word.md", "no")
    lab.agent(
        "from pathlib import Path\ndef answer(m): "
        "return (Path(__file__).resolve().parents[1] / 'prompts/word.md').read_text()"
    )
    lab.configure(mutable_trees=None, mutable_files=["prompts/*.md"])
    lab.propose({"prompts/word.md": "yes"})
    assert lab.jobs.evolve().decisions == ["promoted"]


def test_a_native_thread_of_the_import_is_there_in_every_run(lab):
    lab.agent(
        """
        import ctypes, os
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
        def answer(message): return "yes" if len(os.listdir("/proc/self/task")) == 2 else "no"
        """
    )
    lab.pytest("board.jsonl").assert_outcomes(passed=4)
