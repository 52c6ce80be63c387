"""A climb makes the runs that it is sure to need while it waits, and decides the same."""

import shutil

import pytest
from lab import NO_HOLDOUT, questions

AGENT = """
import os, random, time

# zicato:mutable id="level" min=0 max=9
LEVEL = 1

def answer(message, ctx):
    with open({log!r}, "a") as log:
        print("run", LEVEL, file=log)
    if os.path.exists({log!r} + ".busy"):
        time.sleep(60)
    luck = random.Random(f"{{ctx.seed}} {{LEVEL}}").random()
    return "yes" if int(message) <= LEVEL + 2 * luck else "no"
"""
# If told to, it answers only once the leader's four further runs have started.
PROPOSER = """
import os, pathlib, time
from scripted import propose as scripted

def propose(request):
    log = pathlib.Path({log!r})
    while os.environ.get("WAIT") and log.read_text().count("run 1") < 8:
        time.sleep(0.01)
    return scripted(request)
"""


@pytest.fixture
def log(lab):
    path = lab.root.parent / f"{lab.root.name}.log"
    lab.agent(AGENT.format(log=str(path)))
    lab.board(*questions(4, wall_clock_budget_seconds=2))
    lab.propose({"level": 2}, {"level": 4}, step="request.slot")
    lab.write("waiting.py", PROPOSER.format(log=str(path)))
    lab.configure(proposer="waiting:propose")
    climb = {"structure": "climb", "params": {"field_size": 2, "stages": 1, "slice_size": 2}}
    lab.scoring(tournament=climb, **NO_HOLDOUT)
    return path


def test_the_leader_runs_while_the_proposer_works_and_the_result_is_the_same(lab, log, monkeypatch):
    alone = lab.evolve("--zicato-concurrency=1")
    assert log.read_text().split("\n")[4] != "run 1"
    shutil.rmtree(lab.root / ".zicato")
    log.unlink()
    monkeypatch.setenv("WAIT", "1")
    together = lab.evolve("--zicato-concurrency=4")
    assert log.read_text().split("\n")[:8] == ["run 1"] * 8
    assert together.decisions == alone.decisions == ["promoted", "rejected"]
    assert together.challengers == alone.challengers
    assert together.data["runs"] == alone.data["runs"]


@pytest.mark.slow
def test_a_run_that_the_proposer_kept_waiting_is_made_again(lab, log):
    lab.write(
        "waiting.py",
        f"""
        import pathlib, time
        from scripted import propose as scripted

        log, busy = pathlib.Path({str(log)!r}), pathlib.Path({str(log)!r} + ".busy")

        def propose(request):
            while log.read_text().count("run 1") < 8:
                time.sleep(0.01)
            time.sleep(0.5)
            busy.unlink(missing_ok=True)
            return scripted(request)
        """,
    )
    busy = f'if os.path.exists({str(log)!r} + ".busy")'
    begins = f'if open({str(log)!r}).read().count("run") == 5: open({str(log)!r} + ".busy", "w")'
    lab.agent(lab.read("agent/core.py").replace(busy, f"{begins}\n    {busy}"))
    lab.evolve("--zicato-concurrency=4")
    assert log.read_text().count("run 1") > len(lab.stored_runs("v0"))
    assert '"timeout"' not in lab.workspace_text()
