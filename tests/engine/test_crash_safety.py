"""Being killed loses nothing but the runs in flight."""

import json
import os
import random
import shutil
import signal
import time

import pytest
from lab import AGENT, questions, wait_until

NOISY = """
import random

# zicato:mutable id="skill" min=0.0 max=1.0
SKILL = 0.2


def answer(message, ctx):
    with open({log!r}, "a") as log:
        log.write(".")
    return "yes" if random.random() < SKILL else "no"
"""
ROUNDS = 3
CHECK = 2  # runs, to check a pair that was cut in two before it promotes

# Dies just before its Nth rename, which is how every file and folder comes into being.
DIES_AT_A_WRITE = """
import itertools, os, signal

writes = itertools.count(1)

def deadly(rename):
    def wrapper(source, target, **more):
        if ".zicato" in str(target) and next(writes) == int(os.environ.get("DIE_AT", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(source, target, **more)
    return wrapper

if "DIE_AT" in os.environ:
    os.replace, os.rename = deadly(os.replace), deadly(os.rename)
"""


def history(lab):
    rounds = [lab.record(f"rounds/{index}.json") for index in range(ROUNDS)]
    return [(r["challengers"], r["replicates"]) for r in rounds], lab.read(
        ".zicato/epochs/e0/journal.md"
    ).count("## Round")


def rounds_left(lab):
    config = lab.root / ".zicato/epochs/e0/config.json"
    return ROUNDS - (json.loads(config.read_text())["rounds"] if config.exists() else 0)


def assert_whole(lab):
    for path in (lab.root / ".zicato").rglob("*.json*"):
        if path.suffix != ".draft":
            texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
            assert all(isinstance(json.loads(text), dict) for text in texts)


@pytest.fixture
def undisturbed(lab):
    lab.agent(NOISY.format(log=str(lab.root / "runs.log")))
    lab.board(*questions(6))
    lab.scoring(
        pass_rate_monotonicity_scope="aggregate",
        tournament={"structure": "racing", "params": {"field_size": 2}},
    )
    result = lab.evolve(f"--zicato-rounds={ROUNDS}", in_subprocess=True)
    assert {"promoted", "rejected"} <= set(result.decisions)
    expected = history(lab)
    shutil.rmtree(lab.root / ".zicato")
    lab.write("runs.log", "")
    return expected


@pytest.mark.slow
def test_killed_at_seeded_writes_it_ends_as_if_undisturbed(lab, undisturbed, monkeypatch):
    lab.write("conftest.py", DIES_AT_A_WRITE)
    moments, kills = random.Random(1), 0
    while left := rounds_left(lab):
        monkeypatch.setenv("DIE_AT", str(moments.randint(2, 30)))
        kills += (
            lab.pytest("--zicato-evolve", f"--zicato-rounds={left}", in_subprocess=True).ret == -9
        )
        assert_whole(lab)
    assert kills >= 6
    assert history(lab) == undisturbed
    assert len(lab.read("runs.log")) <= len(lab.stored_runs()) + (1 + CHECK) * kills


@pytest.mark.slow
def test_signalled_at_seeded_moments_under_xdist(lab, undisturbed):
    moments, blows = random.Random(2), 0
    while left := rounds_left(lab):
        runs = len(lab.read("runs.log")) + moments.randint(5, 25)
        with lab.start("--zicato-evolve", f"--zicato-rounds={left}", "-n", "2") as process:
            wait_until(lambda: len(lab.read("runs.log")) >= runs or process.poll() is not None)  # noqa: B023
            time.sleep(moments.random() / 100)
            if process.poll() is None:
                os.killpg(process.pid, [signal.SIGKILL, signal.SIGINT][blows % 2])
                blows += 1
            assert "INTERNALERROR" not in process.communicate(timeout=60)[0]
        assert_whole(lab)
    assert blows >= 2
    assert history(lab) == undisturbed
    assert len(lab.read("runs.log")) <= len(lab.stored_runs()) + (2 + CHECK) * blows


@pytest.mark.slow
def test_killed_while_proposing_and_screening_it_ends_as_if_undisturbed(lab, monkeypatch):
    lab.agent(NOISY.format(log=str(lab.root / "runs.log")).replace("0.2", "0.5"))
    lab.board(*questions(6))
    lab.scoring(
        pass_rate_monotonicity_scope="aggregate",
        tournament={"structure": "swiss"},
        proposer_quality={"best_of_n": 2, "screen_entries": 2},
    )
    lab.model(
        """
        import random
        luck = random.Random(user)
        return '{"choice": 2}' if is_critic else proposal(skill=luck.randint(0, 16) / 12)
        """
    )
    lab.evolve(f"--zicato-rounds={ROUNDS}", in_subprocess=True)
    expected, calls = history(lab), len(lab.calls())
    assert lab.record("config.json")["vetoed"]
    shutil.rmtree(lab.root / ".zicato")

    lab.write("conftest.py", DIES_AT_A_WRITE)
    moments, kills = random.Random(3), 0
    while left := rounds_left(lab):
        monkeypatch.setenv("DIE_AT", str(moments.randint(5, 45)))
        kills += (
            lab.pytest("--zicato-evolve", f"--zicato-rounds={left}", in_subprocess=True).ret == -9
        )
        assert_whole(lab)
    assert kills >= 6
    assert history(lab) == expected
    assert len(lab.calls()) - calls <= calls + 4 * kills


def test_a_second_writer_is_turned_away(lab):
    lab.agent(
        f"{AGENT}\nimport time\ndef answer(m):\n open({str(lab.root / 'began')!r}, "
        "'w')\n time.sleep(999)"
    )
    with lab.start("--zicato-evolve") as first:
        wait_until((lab.root / "began").exists)
        try:
            assert "another zicato process is writing" in lab.refused()
            assert "another zicato process" in lab.cli("epoch", "close", status=4).stderr
            assert lab.cli_json("status")["epoch"] == "e0"
        finally:
            first.kill()


@pytest.mark.parametrize(
    "name", ["lineage.json", "epochs/e0/config.json", "epochs/e0/generations/v0/runs/q1/loss.json"]
)
@pytest.mark.slow_variants
def test_a_newer_or_damaged_record_is_refused_by_name_or_made_again(lab, name):
    lab.propose({"level": 0}, {"level": 3})
    lab.jobs.evolve()
    text = lab.read(f".zicato/{name}")
    lab.write(f".zicato/{name}", text.replace('"format_version": 1', '"format_version": 2'))
    assert f"{name}: has format_version 2" in lab.evolve(status=4).text
    lab.write(f".zicato/{name}", text[:20])
    if "/runs/" in name:
        assert lab.jobs.evolve().decisions == ["promoted"]
        assert lab.run_record("v0", "q1")["passed"]
    else:
        assert f"{name}: damaged" in lab.evolve(status=4).text


def test_what_a_power_cut_can_damage_is_made_again_and_the_rest_is_flushed(lab, monkeypatch):
    flushed, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.add(os.fstat(fd).st_ino) or fsync(fd))
    lab.propose({"level": 0}, {"level": 3})
    lab.jobs.evolve()
    files = [path for path in (lab.root / ".zicato/epochs").rglob("*") if path.is_file()]
    for path in files:
        if path.stat().st_ino not in flushed:
            path.write_bytes(bytes(path.stat().st_size or 9))
    assert lab.stored_runs()[0].read_bytes()[0] == 0
    lab.cli("show", "q1"), lab.cli("report"), lab.cli("status")
    assert lab.jobs.evolve().decisions == ["promoted"]
    next(lab.root.glob(".zicato/**/v2/runs/q1/events.jsonl")).write_bytes(bytes(9))
    assert "events cannot be read" in lab.cli("show", "q1", "--generation=v2", "--json").stdout
