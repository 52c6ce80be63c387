"""The gate starts likely runs in idle slots, which changes no verdict and costs little."""

import shutil

import pytest
from lab import AGENT, questions

NOISY = """
import random, time

SKILL = {skill}

def answer(message, ctx):
    time.sleep(random.random() / 100)
    chance = {{"1": SKILL, "2": 1 - SKILL, "3": 0.5, "4": 0.5}}.get(message, 1)
    return "yes" if random.Random(f"{{ctx.seed}} {{SKILL}}").random() < chance else "no"
"""


@pytest.mark.parametrize(("kind", "status"), [("sample", 0), ("checks", 1)])
@pytest.mark.slow_variants
def test_early_runs_change_no_verdict_and_add_at_most_a_tenth(lab, kind, status, caplog):
    caplog.set_level("DEBUG", "zicato.engine.scheduler")
    lab.board(*questions(12))
    lab.scoring(board_kind=kind, sequential_gate={"enabled": True})
    lab.agent(NOISY.format(skill=1))
    lab.commit()
    lab.agent(NOISY.format(skill=0))
    alone, together = (
        lab.job("--zicato-gate=HEAD", f"--zicato-concurrency={slots}", status=status).data
        for slots in (1, 32)
    )
    needed, made = (result.pop("runs")["executed"] for result in (alone, together))
    assert any(message.endswith(" early") for message in caplog.messages)
    assert needed <= made <= 1.1 * needed
    assert alone == together


@pytest.mark.slow
def test_the_entries_that_took_longest_start_first(lab):
    log = lab.root / ".git" / "order"
    lab.board(*questions(12))
    agent = f"""
        import time
        def answer(message):
            print(message, file=open({str(log)!r}, "a"), flush=True)
            time.sleep(0.3 * (message == "12"))
            return "yes"
        """
    lab.agent(agent)
    lab.commit()
    lab.agent(agent.replace('"yes"', '"no" if int(message) > 8 else "yes"'))
    lab.scoring(board_kind="sample", sequential_gate={"enabled": True})
    lab.job("--zicato-gate=HEAD", "--zicato-concurrency=2", status=1)
    order = log.read_text().split()
    assert order[24:26] == ["12", "12"]


SLOW_ON_ONE_ENTRY = f"""{AGENT}
import os, time

quick_answer = answer

def answer(message, ctx):
    time.sleep(0.2 * (f"q{{message}}" == os.environ.get("SLOW_ENTRY")))
    return quick_answer(message, ctx)
"""


def test_run_times_do_not_decide_which_runs_fit_under_a_cap(lab, monkeypatch):
    lab.agent(SLOW_ON_ONE_ENTRY)
    lab.propose({"level": 3})

    def entry_left_out(concurrency):
        lab.evolve("--zicato-max-runs=7", f"--zicato-concurrency={concurrency}")
        (entry,) = {"q1", "q2", "q3", "q4"} - {run.parent.name for run in lab.stored_runs("v1")}
        shutil.rmtree(lab.root / ".zicato")
        return entry

    last = entry_left_out(concurrency=1)
    monkeypatch.setenv("SLOW_ENTRY", last)
    assert entry_left_out(concurrency=2) == last
