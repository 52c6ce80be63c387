"""`search`, and a user's own function."""

import json

import pytest
from lab import NO_HOLDOUT, entry, questions

from zicato.engine.stops import StopCode
from zicato.tournament.reasons import ReasonCode

LOOKUP = '''
# zicato:mutable id="shots" examples="pool.csv" format="{text} => {label}" max=3
SHOTS = """
    Examples:
    red apple => fruit
"""


def answer(message):
    for text, _, label in (line.strip().partition(" => ") for line in SHOTS.splitlines()):
        if label and set(text.split()) & set(message.split()):
            return label
    return "?"
'''


def test_search_tries_each_candidate_once_and_then_stops(lab):
    lab.agent(
        """
        # zicato:mutable id="n" min=1 max=3
        N = 1
        # zicato:mutable id="tone" enum="dry,warm"
        TONE = "dry"
        # zicato:mutable id="kept" min=0 max=9
        KEPT = 0
        def answer(message): return f"{N} {TONE} {KEPT}"
        """
    )
    lab.write("brief.md", "## Forbidden\n- `kept`\n")
    lab.board(entry("q1"))
    first, second = lab.jobs.evolve(rounds=2), lab.jobs.evolve(rounds=9)
    assert len(first.decisions + second.decisions) == 5
    assert second.stop is StopCode.NO_CHALLENGER
    assert "no untried candidate" in second.data["stopped"]
    said = {lab.run_record(f"v{n}", "q1")["transcript"][1]["content"] for n in range(6)}
    assert said == {f"{n} {tone} 0" for n in (1, 2, 3) for tone in ("dry", "warm")}


def test_search_picks_the_examples_that_the_failures_call_for(lab):
    lab.agent(LOOKUP)
    filler = "".join(f"thing{n},other\n" for n in range(30))
    lab.write("pool.csv", f"text,label\n{filler}old dog,animal\nfast car,vehicle\nmy dog,animal\n")
    lab.board(
        entry("a", "my dog", "animal"), entry("b", "a car", "vehicle"), entry("c", "apple", "fruit")
    )
    result = lab.jobs.evolve(rounds=4)
    assert "leaving out 1 row" in result.text
    champion = lab.read(
        f".zicato/epochs/e0/generations/{result.data['champion']}/snapshot/agent/core.py"
    )
    rows = champion.split('"""')[1].splitlines()
    assert sorted(rows[2:]) == [
        "    fast car => vehicle",
        "    old dog => animal",
        "    red apple => fruit",
    ]
    assert rows[1] == "    Examples:"


RECORDER = """
import dataclasses, json

async def propose(request):
    with open("requests.jsonl", "a") as log:
        log.write(json.dumps(dataclasses.asdict(request)) + "\\n")
    level = {levels}
    return {{
        "hypothesis": dict(core_idea="up", modulating=[], why="", expected_pass_rate_delta=0.1),
        "patches": [{{"mutation_id": "level", "op": "set_numeric", "new_numeric": level}}],
    }}
"""


def requests(lab):
    return [json.loads(line) for line in lab.read("requests.jsonl").splitlines()]


def test_a_request_has_points_feedback_memory_and_the_last_error(lab):
    lab.write("mine.py", RECORDER.format(levels="request.round_index + 2 if request.error else 99"))
    lab.write("brief.md", "Aim high.")
    assert lab.jobs.evolve(proposer="mine:propose", rounds=2).decisions == ["promoted"] * 2
    first, retry, later, _ = requests(lab)
    assert first["points"]["level"]["attributes"] == {"min": "0", "max": "9"}
    assert (first["brief"], first["slot"], first["error"], first["memory"]) == (
        "Aim high.",
        0,
        None,
        [],
    )
    assert (first["feedback"]["failed"], first["feedback"]["results"]) == (3, [])
    assert "between 0 and 9" in retry["error"]
    assert (later["points"]["level"]["content"], later["feedback"]["failed"]) == ("2", 2)
    assert [(past["decision"], past["scalar_delta"]) for past in later["memory"]] == [
        ("promoted", -0.25)
    ]


def test_the_holdout_never_reaches_a_proposer(lab):
    lab.write("mine.py", RECORDER.format(levels="request.round_index + 2"))
    lab.board(*questions(3), entry("canary", "000000002", "no", tags=["holdout"]))
    lab.scoring(overfitting={"restrict_proposer_visibility": False})
    result = lab.jobs.evolve(proposer="mine:propose", rounds=2)
    assert result.codes[0] is ReasonCode.HOLDOUT_FAILED
    assert "canary" not in lab.read("requests.jsonl")
    assert "000000002" not in lab.read("requests.jsonl")
    last = requests(lab)[-1]
    assert last["memory"][0]["reason"] == "holdout_not_confirmed"
    assert sorted(r["input"] for r in last["feedback"]["results"]) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise KeyError('oops')", "KeyError: 'oops'"),
        ("import os; os._exit(1)", "exited with status 1"),
        ("return 'text'", "not a valid proposal"),
        ("return {'patches': []}", 'the key "hypothesis" is missing'),
        ("return {'a': float('nan')}", "ValueError"),
    ],
)
@pytest.mark.slow_variants
def test_a_failing_proposer_costs_its_slot_only(lab, body, reason):
    lab.board(entry("q2"))
    lab.propose({"level": 3})
    lab.write(
        "flaky.py",
        f"""
        import scripted

        def propose(request):
            with open("calls.log", "a") as log:
                log.write(str(request.round_index))
            if request.round_index == 0:
                {body}
            return scripted.propose(request)
        """,
    )
    result = lab.jobs.evolve(proposer="flaky:propose", rounds=2)
    assert lab.read("calls.log") == "0001"
    assert reason in result.data["rounds"][0]["skipped_slots"][0]["reason"]
    assert result.decisions == ["promoted"]
    assert "Slot 0 was skipped" in lab.read(".zicato/epochs/e0/journal.md")


def test_a_repeated_candidate_spends_no_run_and_a_cap_alone_does_not_loop_for_ever(lab):
    lab.propose({"level": 0})
    lab.scoring(**NO_HOLDOUT)
    result = lab.jobs.evolve(max_runs=100)
    assert result.data["runs"]["executed"] == 8
    assert "same candidate as v1" in result.data["rounds"][1]["skipped_slots"][0]["reason"]
    assert "5 rounds in a row" in result.data["stopped"]
