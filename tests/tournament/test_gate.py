"""The gate's rules, in their order."""

import math

import pytest
from lab import AGENT, OPEN_AGENT, entry, questions

from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Overfitting, Scoring
from zicato.tournament.gate import Score, evaluate_gate
from zicato.tournament.holdout import choose_holdout

CHAMPION = Score(
    0.5, 0.75, entry_scores={"a": 1.0, "b": 0.5}, namespace_aggregates={"rubric:": -0.5}
)


def challenger(scalar=0.4, a=1.0, b=0.5, rubric=-0.5, schema=0.0):
    channels = {"rubric:": rubric, "schema:": schema}
    return Score(scalar, (a + b) / 2, entry_scores={"a": a, "b": b}, namespace_aggregates=channels)


@pytest.mark.parametrize(
    ("child", "scoring", "reason"),
    [
        (challenger(0.49), {}, ""),
        (challenger(0.49 + 1e-12), {}, ""),
        (challenger(0.491), {}, "insufficient improvement:"),
        (challenger(0.5), {"promote_margin": 0}, "insufficient improvement:"),
        (challenger(0.6, a=0), {}, "challenger regressed:"),
        (challenger(math.nan), {}, "insufficient improvement: a score is not a finite"),
        (challenger(-math.inf), {}, "insufficient improvement: a score is not a finite"),
        (challenger(rubric=math.nan), {}, "insufficient improvement: a score is not a finite"),
        (challenger(b=0.48), {}, ""),
        (challenger(b=0.47, rubric=0), {}, "pass-rate regression on b"),
        (Score(0.1, entry_scores={"a": 1.0}), {}, "pass-rate regression on b"),
        (challenger(a=0.5, b=1), {"pass_rate_monotonicity_scope": "aggregate"}, ""),
        (challenger(b=0.49), {"pass_rate_monotonicity_scope": "aggregate"}, "pass-rate regression"),
        (challenger(a=0), {"pass_rate_monotonicity": False}, ""),
        (challenger(rubric=-0.4), {}, "monotonicity_regression on namespace=rubric:"),
        (challenger(schema=1), {}, "monotonicity_regression on namespace=schema:"),
        (challenger(rubric=-0.4), {"namespace_monotonicity": {"rubric:": False}}, ""),
        (
            challenger(0.6),
            {"diff_complexity_ceiling": 10},
            "diff_complexity_ceiling: diff complexity 14 exceeds ceiling 10",
        ),
        (challenger(), {"diff_complexity_ceiling": 14}, ""),
    ],
)
def test_verdicts(child, scoring, reason):
    verdict = evaluate_gate(CHAMPION, child, Scoring(**scoring), diff_complexity=14)
    assert verdict.reason.startswith(reason)
    assert verdict.decision == ("rejected" if reason else "promoted")


def test_too_large_a_change_spends_no_run(lab):
    lab.propose({"level": 4})
    lab.scoring(diff_complexity_ceiling=2)
    assert lab.evolve().reasons == ["diff_complexity_ceiling: diff complexity 3 exceeds ceiling 2"]
    assert not lab.stored_runs("v1")


@pytest.mark.slow
def test_the_suite_runs_against_the_candidate_in_a_copy(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lab.root))
    lab.write(
        "tests/test_level.py",
        f"""
        import pathlib, sys
        sys.path.insert(0, {str(lab.root)!r})
        from agent.core import LEVEL

        def test_level():
            pathlib.Path(__file__).with_name("litter").touch()
            assert LEVEL < 4
        """,
    )
    lab.scoring(regression_gate_enabled=True)
    lab.propose({"level": 4}, {"level": 3})
    result = lab.evolve("--zicato-rounds=2")
    assert result.decisions == ["rejected", "promoted"]
    assert result.reasons[0].startswith("regression suite failed")
    assert "tests/test_level.py::test_level" in result.reasons[0]
    assert not lab.stored_runs("v1")
    assert not (lab.root / "tests/litter").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["pytest", "tests/"], "ran no test"),
        (["python", "-m", "unittest", "agent"], "ran no test|status 5"),
        (["no-such-program"], "could not be started"),
        (["sleep", "999"], "took more than 0.2 s"),
    ],
)
@pytest.mark.slow
def test_a_suite_that_cannot_check_lets_nothing_through(lab, command, cause):
    lab.write("tests/test_a.py", "import pytest\ndef test_a(): pytest.skip()")
    seconds = 0.2 if "sleep" in command else 60
    lab.scoring(
        regression_gate_enabled=True, regression_test_command=command, regression_timeout_s=seconds
    )
    lab.propose({"level": 4})
    result = lab.evolve()
    (reason,) = result.reasons
    assert "The champion fails the suite too" in result.text
    assert reason.startswith("regression suite failed")
    assert any(words in reason for words in cause.split("|"))


def board_of(size):
    return Board([Entry(id=f"e{n}", input="") for n in range(size)])


@pytest.mark.parametrize(
    ("size", "options", "held"),
    [
        (5, {}, 0),
        (6, {}, 2),
        (100, {}, 30),
        (6, {"holdout_fraction": 0.01}, 1),
        (6, {"holdout_fraction": 0.99}, 5),
        (9, {"enabled": False}, 0),
    ],
)
def test_the_size_of_the_holdout(size, options, held):
    assert len(choose_holdout(board_of(size), Overfitting(**options), "e0")) == held


def test_the_holdout_rotates_by_epoch_and_avoids_what_was_read():
    board, fixed = board_of(20), Overfitting(rotate_holdout=False)
    first = choose_holdout(board, Overfitting(), "e0")
    assert first == choose_holdout(Board(board.entries[::-1]), Overfitting(), "e0")
    assert first != choose_holdout(board, Overfitting(), "e1")
    assert choose_holdout(board, fixed, "e0") == choose_holdout(board, fixed, "e1")
    assert choose_holdout(board, Overfitting(), "e1", seen=board.by_id.keys() - set(first)) == first


@pytest.mark.slow
def test_a_roll_warns_when_the_holdout_has_been_read(lab):
    lab.board(*questions(10))
    lab.propose({"level": 0})
    lab.scoring(overfitting={"restrict_proposer_visibility": False})
    lab.evolve()
    lab.scoring(overfitting={"holdout_fraction": 0.5})
    assert "already read 2 holdout entries" in lab.evolve().text
    assert set(lab.record("config.json")["holdout"]) < set(
        lab.record("config.json", "e1")["holdout"]
    )


@pytest.fixture
def held_out(lab):
    """Level 2 mends a train entry and breaks one of the four in the holdout."""
    holdout = [entry(f"h{n}", str(n), "no", tags=["holdout"]) for n in (2, 7, 8, 9)]
    lab.board(*questions(4), *holdout)
    lab.propose({"level": 2})
    return lab


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    ("scoring", "reason"),
    [
        ({}, "holdout_not_confirmed: loss rose by 0.25, margin is 0.01"),
        (
            {"holdout_margin": 0.25},
            "holdout_not_confirmed: pass-rate regression on h2, budget is 0",
        ),
        (
            {"holdout_entry_regression_budget": 1},
            "holdout_not_confirmed: loss rose by 0.25, margin is 0.01",
        ),
        ({"holdout_margin": 0.25, "holdout_entry_regression_budget": 1}, ""),
    ],
)
def test_the_holdout_has_its_own_bounds(held_out, scoring, reason):
    held_out.scoring(**scoring)
    (only,) = held_out.evolve().challengers
    assert (only["reason"], only["scalar"]) == (reason, 0.5)
    rules = {rule["name"]: rule["numbers"] for rule in held_out.outcome("v1")["rules"]}
    assert rules["margin"] == {"champion": 0.75, "challenger": 0.5, "margin": 0.01}
    assert rules["holdout"]["fallen_entries"] == ["h2"]


def test_a_small_gain_earns_no_holdout_query(held_out):
    held_out.scoring(overfitting={"ladder": {"threshold": 0.2, "noise_scale": 0.1}})
    result = held_out.evolve()
    assert (result.decisions, result.data["runs"]["executed"]) == (["deferred"], 8)
    assert "lower overfitting.ladder.threshold" in result.reasons[0]
    assert held_out.record("config.json")["holdout_queries"] == 0


@pytest.mark.slow
def test_a_spent_ladder_stops_the_loop(held_out):
    held_out.propose({"level": 2}, {"level": 0}, {"level": 3}, {"level": 4})
    held_out.scoring(overfitting={"ladder": {"budget": 2}})
    result = held_out.evolve("--zicato-rounds=9")
    assert len(result.decisions) == 3
    assert "zicato epoch new" in result.data["stopped"]
    assert held_out.evolve().data["runs"]["executed"] == 0


@pytest.mark.slow
def test_a_floor_outweighs_any_gain(lab):
    lab.agent(OPEN_AGENT)
    lab.board(entry("q1", min_pass_rate=0.9), *questions(4)[1:])
    flaky = "def answer(m, ctx): return 'no' if m == '1' and ctx.replicate in {} else 'yes'"
    lab.propose({"body": flaky.format((3, 4))}, {"body": flaky.format((13,))})
    result = lab.evolve("--zicato-rounds=2")
    assert result.reasons == ["min_pass_rate: q1 (80% of 10 runs, minimum 90%)", ""]


@pytest.mark.slow_variants
@pytest.mark.parametrize("block", [True, False])
def test_a_candidate_that_rewrites_its_source_is_blocked(lab, block):
    lab.agent(OPEN_AGENT)
    lab.propose({"body": "def answer(m, c):\n open(__file__, 'a').write('# more')\n return 'yes'"})
    lab.scoring(block_on_containment_violation=block)
    result = lab.evolve()
    assert result.decisions == ["rejected" if block else "promoted"]
    assert "a run rewrote agent/core.py" in result.text


def test_a_stored_snapshot_that_was_edited_is_not_crowned(lab):
    lab.propose({"level": 2})
    lab.evolve("--zicato-max-runs=5")
    lab.write(
        ".zicato/epochs/e0/generations/v1/snapshot/agent/core.py", AGENT.replace('"no"', '"yes"')
    )
    assert lab.evolve().reasons == [
        "containment_violation: agent/core.py changed outside the patched points"
    ]


@pytest.mark.slow_variants
@pytest.mark.parametrize("block", [True, False])
def test_a_crowning_that_the_records_do_not_support_is_blocked(lab, block):
    lab.write(
        "plugins.py", "import itertools\nn = itertools.count()\ndef scalar(ctx): return -next(n)"
    )
    lab.scoring(scalar_fn="plugins:scalar", block_on_gate_contradiction=block)
    lab.propose({"level": 1.5})
    result = lab.evolve()
    assert result.decisions == ["rejected" if block else "promoted"]
    assert "not what the gate saw" in result.text
