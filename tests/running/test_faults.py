"""Killed processes and full disks. Each case runs on a fork server, and on a fresh import."""

import errno
import json
import os
import signal
from pathlib import Path

import pytest
from lab import AGENT, NO_HOLDOUT, OPEN_AGENT, alive, entry, questions, wait_until

LEAVES_A_DAEMON = """
import os, subprocess, time
sound = answer

def answer(message, ctx):
    if not os.path.exists({log!r}) or {always}:
        child = subprocess.Popen(["sleep", "999"], start_new_session=True)
        supervisor = open(f"/proc/{{os.getppid()}}/stat").read().rpartition(")")[2].split()[1]
        with open({log!r}, "a") as log:
            log.write(f"{{supervisor}} {{os.getppid()}} {{os.getpid()}} {{child.pid}}\\n")
        time.sleep({seconds})
    return sound(message, ctx)
"""


@pytest.fixture(params=["", "import random\nown = random.Random(0)\n"], ids=["forked", "fresh"])
def preamble(request):
    return request.param


def leave_a_daemon(lab, preamble, seconds=999, always=True):
    log = str(lab.root / "pids.log")
    lab.agent(preamble + AGENT + LEAVES_A_DAEMON.format(log=log, seconds=seconds, always=always))


def logged_pids(lab):
    """For each run: the supervisor, the server, the run and its daemon."""
    log = lab.root / "pids.log"
    return [int(pid) for pid in log.read_text().split()] if log.exists() else []


def assert_all_end(lab):
    wait_until(lambda: not any(map(alive, logged_pids(lab))))


@pytest.mark.slow_variants
@pytest.mark.parametrize("seconds", [0, 999])
def test_no_process_outlives_its_run(lab, preamble, seconds):
    leave_a_daemon(lab, preamble, seconds)
    lab.board(entry("q1", budget_s=1))
    lab.pytest("board.jsonl")
    assert len(logged_pids(lab)) == 4
    assert_all_end(lab)


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param((), marks=pytest.mark.cold_start),
        ("-n", "2"),
        ("-n", "2", "--zicato-concurrency=4"),
    ],
)
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("mode", ["--zicato-evolve", "board.jsonl"])
@pytest.mark.slow_variants
def test_no_process_outlives_the_controller(lab, preamble, mode, signal_number, flags):
    leave_a_daemon(lab, preamble)
    with lab.start(mode, *flags) as process:
        wait_until(lambda: logged_pids(lab))
        os.kill(process.pid, signal_number)
        process.communicate(timeout=30)
    assert process.returncode == (2 if signal_number == signal.SIGINT else -signal_number)
    assert_all_end(lab)
    assert not lab.stored_runs()


@pytest.mark.parametrize("victim", ["supervisor", "server", "worker"])
@pytest.mark.slow_variants
def test_a_killed_process_changes_no_score_and_leaves_nothing(lab, preamble, victim):
    leave_a_daemon(lab, preamble, always=False)
    lab.write(
        "conftest.py",
        "import os\ndef pytest_runtest_setup(): open('worker', 'w').write(str(os.getpid()))",
    )
    with lab.start("--zicato-evolve", "-n", "1", "--zicato-json=result.json") as process:
        wait_until(lambda: logged_pids(lab))
        pids = dict(zip(["supervisor", "server"], logged_pids(lab), strict=False))
        os.kill(pids.get(victim) or int(lab.read("worker")), signal.SIGKILL)
        if victim == "supervisor":  # the run is not disturbed, so it would sleep on
            os.kill(int(lab.read("worker")), signal.SIGKILL)
        printed = process.communicate(timeout=60)[0]
    assert process.returncode == 0, printed
    assert (
        json.loads(lab.read("result.json"))["rounds"][0]["challengers"][0]["champion_scalar"]
        == 0.75
    )
    assert_all_end(lab)


UNRULY = """
import os, sys, threading, time

def answer(message, ctx):
    if message == "1":
        threading.Thread(target=time.sleep, args=[999]).start()
    elif message == "2":
        for _ in range(3):
            if os.fork() == 0:
                os.setsid()
                open({log!r}, "a").write(f"{{os.getpid()}} ")
                time.sleep(999)
    elif message == "3":
        sys.stdout.write("x" * 50_000_000)
    elif message == "4" and os.fork() == 0:
        sys.exit(1)
    elif message == "5" and os.fork() == 0:
        return "no"
    time.sleep(0.1)
    return "yes"
"""


@pytest.mark.slow
def test_threads_children_and_floods_cost_nothing_but_their_own_run(lab, preamble):
    lab.agent(preamble + OPEN_AGENT)
    lab.board(*questions(6))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"body": UNRULY.format(log=str(lab.root / "pids.log"))})
    result = lab.evolve("--zicato-concurrency=6")
    assert (result.decisions, result.challengers[0]["scalar"]) == (["promoted"], 0)
    assert max(path.stat().st_size for path in lab.stored_runs()) < 100_000
    assert_all_end(lab)


@pytest.mark.parametrize("full_from", [3, 12, 21, 34, 47, 70])
@pytest.mark.slow_variants
def test_a_full_disk_stops_with_whole_records_and_resumes(lab, monkeypatch, full_from):
    writes, write = [], Path.write_bytes

    def scarce(path, data):
        writes.extend([path] * (".zicato" in path.parts))
        if ".zicato" in path.parts and len(writes) >= full_from:
            write(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    lab.propose({"level": 3})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", scarce)
        result = lab.evolve(status=2)
    assert "No space left on device" in result.text
    assert "Traceback" not in result.text
    for path in lab.root.glob(".zicato/**/*.json"):
        assert ".draft" in str(path) or isinstance(json.loads(path.read_text()), dict)
    lab.evolve()
    assert lab.outcome("v1")["tournament_decision"] == "promoted"


def test_a_harness_that_meets_a_full_disk_is_not_scored(lab):
    lab.agent(f"{AGENT}\ndef answer(m):\n    with open('/dev/full', 'w') as log: log.write(m)")
    assert "the disk is full" in lab.evolve(status=2).data["stopped"]
    assert not lab.stored_runs()


def test_a_result_that_cannot_be_written_is_no_success(lab):
    result = lab.pytest("--zicato-evolve", "--zicato-json=/dev/full")
    assert result.ret == 2
    assert "cannot write /dev/full: No space left on device" in result.text
