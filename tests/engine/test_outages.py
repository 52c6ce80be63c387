"""Trouble around a run is never its score, and its own failure is never an outage."""

import json
import os
import random
import signal
import time

import pytest
from lab import NO_HOLDOUT, questions
from model_server import HANG_UP, error

from zicato.engine.stops import StopCode

CLIENT = """
import json, urllib.request

# zicato:mutable id="level" min=0 max=99
LEVEL = {level}


def answer(message):
    import settings

    messages = [dict(role="system", content=str(LEVEL)), dict(role="user", content=message)]
    reply = json.load(urllib.request.urlopen({url!r}, json.dumps(dict(messages=messages)).encode()))
    text = reply["choices"][0]["message"]["content"]
    return "yes" if int(message) <= settings.FLOOR else text
"""
UNRECOGNISED = (200, {"detail": "try later"}, {})


def by_level(system, user, number):
    return "yes" if int(user) <= float(system) else "no"


@pytest.fixture
def client(lab, server):
    """A harness with an HTTP client of its own, at the level that is given."""
    lab.write("settings.py", "FLOOR = 0")
    lab.configure(outage_patience_seconds=0.3)
    server.reply = by_level
    return lambda level: lab.agent(CLIENT.format(url=server.url, level=level))


def choice(finish_reason, usage=None, **message):
    found = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", **message},
    }
    return 200, {"choices": [found], "usage": usage}, {}


@pytest.mark.parametrize(
    ("fault", "code", "stopped"),
    [
        (error(503), StopCode.OUTAGE, "an outage did not pass"),
        (UNRECOGNISED, StopCode.UNFINISHED, "too many runs crashed"),
    ],
    ids=["recognised", "not recognised"],
)
@pytest.mark.parametrize("kind", ["checks", "sample"])
@pytest.mark.slow_variants
def test_an_outage_after_the_first_sweep_passes_no_broken_entry(
    lab, server, client, fault, code, stopped, kind
):
    lab.board(*questions(12))
    lab.scoring(board_kind=kind)
    client(12), lab.commit(), client(11)
    server.reply = lambda *call: fault if call[2] > 24 else by_level(*call)
    result = lab.jobs.gate(status=2)
    assert result.stop is code
    assert result.data["stopped"].startswith(stopped)


def test_entries_that_never_completed_and_a_fall_to_nothing_are_named(lab, server, client):
    client(0), lab.commit(), client(0.5)
    server.reply = lambda *call: UNRECOGNISED if call[1] == "3" else by_level(*call)
    lab.jobs.gate().stdout.fnmatch_lines(
        ["CHECK: 1 entry never completed on either side: q3", "CHECK: Every run scored 0, on both*"]
    )


def test_a_base_that_cannot_be_imported_costs_one_run(lab):
    (lab.root / "agent/core.py").rename(lab.root / "later")
    lab.commit()
    (lab.root / "later").rename(lab.root / "agent/core.py")
    data = lab.jobs.gate(status=2).data
    assert data["runs"]["executed"] == 1
    assert "merge it without the gate" in data["stopped"]


@pytest.mark.parametrize("failing", [("9", "1234"), ("9", "1"), ("129", "1")], ids=str)
@pytest.mark.slow_variants
def test_a_request_that_can_never_succeed_is_a_crash(lab, server, client, failing):
    levels, entries = failing
    client(2)
    lab.propose({"level": 9}, {"level": 0})
    server.reply = lambda *c: error(500) if c[0] in levels and c[1] in entries else by_level(*c)
    result = lab.jobs.evolve(rounds=2)
    assert "pending" not in result.decisions
    assert len(result.decisions) == 2
    assert "kept failing while other runs succeeded" in lab.run_record("v1", "q1")["error"]


@pytest.mark.slow_variants
@pytest.mark.parametrize(("level", "entries", "status"), [("3", "1234", 500), ("2", "1", 503)])
def test_a_service_that_is_down_for_one_side_gives_no_verdict(
    lab, server, client, level, entries, status
):
    client(2), lab.commit(), client(3)
    server.reply = lambda *c: error(status) if c[0] == level and c[1] in entries else by_level(*c)
    assert lab.jobs.gate(status=2).stop is StopCode.OUTAGE


@pytest.mark.slow
def test_a_proposal_request_that_can_never_succeed_costs_only_its_slot(lab, server):
    lab.configure(auxiliary_call_llm=server.spec(), proposer="llm", outage_patience_seconds=0)
    lab.scoring(proposer_quality={"best_of_n": 1})
    server.reply = lambda system, user, number: error(500) if system else "OK"
    (skipped,) = lab.jobs.evolve().data["rounds"][0]["skipped_slots"]
    assert "keeps failing on this request alone" in skipped["reason"]


@pytest.mark.slow
def test_replies_that_were_cut_off_or_refused_are_counted(lab, server, monkeypatch):
    monkeypatch.setenv("GATEWAY", "its-own-key")
    lab.agent(lab.read("agent/core.py").replace('return "yes"', 'return ctx.call_llm("", message)'))
    lab.configure(harness_call_llm=f"{server.spec()} max_tokens=50 api_key_env=GATEWAY")
    lab.propose({"level": 2})
    thought = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 57}
    replies = {"1": choice("length", thought, content=""), "2": choice("stop", refusal="No.")}
    server.reply = lambda system, user, number: replies[user]
    lab.jobs.evolve().stdout.fnmatch_lines(
        [
            "Warning (2 times): a reply of tiny was cut off*max_tokens=N*",
            "Warning (1 time): tiny refused*",
        ]
    )
    assert (server.requests[0]["max_tokens"], server.keys) == (50, {"Bearer its-own-key"})
    assert lab.run_record("v0", "q1")["usage"]["output_tokens"] == 50


class Trouble:
    """Seeded events, each of which strikes as the model server gets one of its requests."""

    def __init__(self, lab, server, seed):
        self.rng, self._lab = random.Random(seed), lab
        self.skill = 0
        self._events, self._process = {}, None
        self._server = server
        server.reply = self._reply

    def run(self, *flags):
        rng, made = self.rng, len(self._server.requests)
        self._events = {made + rng.randint(1, 20): event for event in (self._edit, self._suspend)}
        start, fault = made + rng.randint(2, 24), rng.choice([error(503), HANG_UP, UNRECOGNISED])
        self._events |= dict.fromkeys(
            range(start, start + rng.choice([1, 3, 7, 99])), lambda: fault
        )
        with self._lab.start(*flags, f"--zicato-concurrency={rng.choice([1, 3])}") as self._process:
            return self._process.communicate()[0], self._process.returncode

    def _reply(self, system, user, number):
        fault = self._events.get(number, lambda: None)()
        return fault or ("yes" if int(user) <= float(system) + self.skill else "no")

    def _edit(self):
        self._lab.write("settings.py", f"FLOOR = {self.rng.randint(3, 5)}")

    def _suspend(self):
        if self.rng.random() < 0.5:
            os.kill(self._process.pid, signal.SIGSTOP)
            time.sleep(1.6)
            os.kill(self._process.pid, signal.SIGCONT)


GATES = [{}, {"sequential_gate": {"enabled": True}}, {"board_kind": "sample"}]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TROUBLE_SEEDS", 3))))
@pytest.mark.slow
def test_no_trouble_promotes_a_bystander_or_passes_a_regression(lab, server, client, seed):
    trouble = Trouble(lab, server, seed)
    lab.board(*questions(8, budget_s=1.5))
    lab.scoring(**NO_HOLDOUT, **GATES[seed % len(GATES)])
    lab.propose(*({"level": 1 + n / 10} for n in range(1, 9)))
    client(1)
    for skill in (0, trouble.rng.randint(1, 5)):
        trouble.skill = skill
        printed, status = trouble.run("--zicato-evolve", "--zicato-rounds=2")
        assert status in (0, 2), printed
        assert lab.record("config.json")["champion"] == "v0", printed
    assert "timeout" not in {json.loads(path.read_text())["status"] for path in lab.stored_runs()}

    trouble.skill = 0
    lab.write("settings.py", "FLOOR = 0")
    client(8), lab.commit(), client(2)
    printed, status = trouble.run("--zicato-gate=HEAD")
    assert status in (1, 2), printed
