"""`"board_kind": "sample"`: a change may break some entries, if it fixes as many."""

import itertools
import json
import statistics
from collections import Counter

import numpy as np
import pytest
import search_loops
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import NO_HOLDOUT, entry, questions
from simulator import CRASH, EDITS, World, edited, new_agent, shifted

from zicato.cli.setup import DEFAULT_SCORING
from zicato.scoring.loss import Loss
from zicato.tournament.cost.gate import comparison_cost
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.paired.pairs import Duel
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.regression.comparison import compare
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import play_round

SAMPLE = {"board_kind": "sample"}
PICKY = """
# zicato:mutable id="passes"
PASSES = "{}"


def answer(message, ctx):
    return "yes" if message in PASSES.split() else "no"
"""


def numbers(*passing):
    return " ".join(map(str, passing))


def scripted_arena(draw):
    """`draw(is_challenger, entry, replicate)` is each run's loss or score."""

    def loss(key):
        value = draw(key.generation != "v0", int(key.entry), key.replicate)
        return value if isinstance(value, Loss) else Loss(float(value))

    return SimulatedEvaluator(ReplicateAllocator(Draws(), 0), loss)


def gated(draw, size=50, variant="", **scoring):
    config = World(0, SAMPLE | NO_HOLDOUT | scoring, size, variant=variant).config()
    evaluator = scripted_arena(draw)
    result = compare(
        Duel(evaluator, config.scorer, "v0", "v1"), config.split, 0, Statistics(), settle_gain=False
    )
    return result, len(evaluator.losses)


def evolved(draw, size=50, **scoring):
    """The verdict, and the runs less the sweep that informs the proposer."""
    config, evaluator = World(0, SAMPLE | NO_HOLDOUT | scoring, size).config(), scripted_arena(draw)
    return play_round(config, evaluator, SimulatedChallengers()).verdict, len(
        evaluator.losses
    ) - size


def reshuffled(broken, fixed):
    """The champion passes entries 0 to 24. The challenger breaks some, and fixes later ones."""
    return lambda new, entry, _: broken <= entry < 25 + fixed if new else entry < 25


@pytest.mark.parametrize(
    ("broken", "fixed", "verdict"),
    [
        (0, 0, "no_regression_shown"),
        (1, 0, "worse"),
        (0, 1, "better"),
        (3, 3, "no_regression_shown"),
        (4, 3, "no_regression_shown"),
        (3, 4, "no_regression_shown"),
        (8, 2, "worse"),
        (2, 8, "better"),
    ],
)
def test_the_gate_weighs_what_broke_against_what_was_fixed(broken, fixed, verdict):
    result, runs = gated(reshuffled(broken, fixed))
    assert result.verdict == verdict
    assert (len(result.fell), len(result.rose)) == (broken, fixed)
    assert runs <= 100 + max(2 * (broken + fixed), 10)


def test_a_deterministic_duel_takes_one_sweep_and_five_more_pairs():
    assert evolved(reshuffled(0, 0))[1] == 100
    verdict, runs = evolved(reshuffled(0, 1))
    assert (verdict.decision, runs) == ("promoted", 110)
    assert evolved(reshuffled(2, 5))[0].decision == "promoted"
    assert evolved(reshuffled(5, 2))[0].decision == "rejected"


def test_a_loss_within_the_noise_is_not_called_a_regression():
    unlucky, _ = evolved(lambda new, entry, replicate: not (new and (entry, replicate) == (0, 1)))
    assert unlucky.reason.startswith("insufficient improvement: loss rose")
    assert unlucky.reason.endswith("which is within the noise")
    assert evolved(reshuffled(9, 0))[0].reason.startswith("challenger regressed")


def test_one_lucky_run_is_no_win():
    verdict, _ = evolved(lambda new, entry, replicate: entry > 0 or (new and replicate == 1))
    assert verdict.decision == "rejected"


def test_entries_that_only_tie_run_in_sweeps_1_3_and_9():
    config = World(0, SAMPLE | NO_HOLDOUT | {"sequential_gate": {"min_gain": 0.001}}, 50).config()
    evaluator = scripted_arena(lambda new, entry, sweep: entry > 3 or (sweep + entry + new) % 2)
    play_round(config, evaluator, SimulatedChallengers())
    runs = Counter(key.entry for key in evaluator.losses if key.generation == "v1")
    assert runs["1"] > 9
    assert runs["40"] == sum(sweep <= runs["1"] for sweep in (1, 3, 9, 27))


def test_a_large_board_is_decided_within_its_first_sweep():
    verdict, runs = evolved(lambda new, entry, _: new or entry % 2, size=1000)
    assert (verdict.decision, runs) == ("promoted", 200)


def tokens(extra, score=lambda new, entry: entry % 2):
    def draw(new, entry, replicate):
        noise = (entry * 7919 + replicate * 104_729 + new * 1237) % 500
        return Loss(float(score(new, entry)), channels={"cost:": 6000 + noise + extra * new})

    return draw


@pytest.mark.parametrize(
    ("extra", "verdict", "decision"),
    [
        (3000, "worse", "rejected"),
        (300, "no_regression_shown", "rejected"),
        (-300, "no_regression_shown", "rejected"),
        (-3000, "better", "promoted"),
    ],
)
def test_tokens_decide_only_beyond_the_margin(extra, verdict, decision):
    result, runs = gated(tokens(extra))
    assert (result.verdict, runs) == (verdict, 100)
    assert (result.decided_by and result.decided_by.name) == ("cost" if abs(extra) > 1000 else None)
    assert evolved(tokens(extra))[0].decision == decision


def test_a_saving_does_not_pay_for_a_lower_pass_rate():
    draw = tokens(-50_000, lambda new, entry: entry >= 10 * new)
    assert evolved(draw)[0].reason.startswith("pass-rate regression")
    assert gated(draw)[0].verdict == "worse"
    assert gated(draw, pass_rate_monotonicity=False)[0].verdict == "better"


def test_a_crash_cancels_a_gain_only_if_it_recurs():
    def draw(recurs):
        crashes = itertools.chain([True], itertools.repeat(recurs))
        return lambda new, entry, _: (
            CRASH if new and entry == 49 and next(crashes) else entry < 20 + 12 * new
        )

    verdict, (result, _) = evolved(draw(False))[0], gated(draw(False))
    assert (verdict.decision, verdict.decided_by) == ("promoted", "")
    assert (result.verdict, result.decided_by) == ("better", None)
    assert evolved(draw(True))[0].reason.startswith("challenger regressed")
    assert gated(draw(True))[0].decided_by.name == "failure"


def test_a_head_that_scores_lower_is_not_better_for_its_other_channels():
    result, _ = gated(tokens(-50_000, lambda new, entry: 3 <= entry < 26 if new else entry < 25))
    assert result.verdict == "no_regression_shown"


def test_a_small_rise_does_not_make_up_for_a_large_fall():
    def draw(changes):
        return lambda new, entry, _: changes.get(entry, (1, 1))[new]

    assert gated(draw({0: (1, 0), 1: (0.5, 0.53)}))[0].broken_entries == ["0"]
    heavy, light = 3, 0  # they weigh 10 and 1
    for broken, fixed, verdict in [(heavy, light, "worse"), (light, heavy, "no_regression_shown")]:
        result, _ = gated(draw({broken: (1, 0), fixed: (0, 1)}), 12, "weighted")
        assert result.verdict == verdict


def test_the_estimate_leaves_out_the_reruns_of_entries_that_differed():
    result, runs = gated(lambda new, entry, replicate: not (new and entry < 3 and replicate == 0))
    assert 2 * result.head.runs < runs
    assert result.head.runs % 50 == 0


def test_the_holdout_vetoes_a_fall_but_not_a_reshuffle():
    holdout = sorted(map(int, World(0, {}, 50).split.holdout))

    def decision(broken, fixed):
        def draw(new, entry, _):
            changed = {**dict.fromkeys(holdout[:broken], not new), **dict.fromkeys(fixed, new)}
            return changed.get(entry, new or entry in holdout)

        return evolved(draw, overfitting={})[0]

    assert decision(2, holdout[-1:]).decision == "promoted"
    assert decision(5, []).reason.startswith("holdout_not_confirmed")


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.sampled_from([1, 3, 12, 40]),
    st.sampled_from([-30, 0, 30]),
    st.sampled_from(["", "crashes", "tokens", "continuous"]),
)
@settings(max_examples=25)
def test_the_runs_of_the_gate_lie_within_the_estimate(seed, size, points, variant):
    world = World(seed, SAMPLE | NO_HOLDOUT, size, variant=variant)
    cost = comparison_cost(world.scorer, world.split, settle_gain=False)
    world.gate(shifted(world.logits["v0"], points))
    assert cost.min_runs <= world.runs <= cost.max_runs
    assert cost.min_runs <= cost.typical_runs <= cost.max_runs


def rewritten(seed, size, logits):
    """A world, and a head that has been rewritten and is this much more skilled."""
    world = World(seed, DEFAULT_SCORING, size, start=new_agent)
    head = edited(world.logits["v0"], world.rng, EDITS["rewrites"])
    head[0] = logits
    return world, head


@pytest.mark.slow
def test_error_rates_where_a_change_breaks_some_tasks_and_fixes_others():
    def blocked(logits):
        cases = (rewritten(seed, 50, logits) for seed in range(100))
        return statistics.fmean(world.gate(head).verdict == "worse" for world, head in cases)

    assert blocked(0.8) <= 0.08  # five points better
    assert blocked(-2.4) >= 0.75  # fifteen points worse

    worlds = [World(seed, DEFAULT_SCORING) for seed in range(400)]
    assert sum(w.gate(w.logits["v0"]).verdict == "worse" for w in worlds[:200]) <= 9
    assert sum(w.play().verdict.decision == "promoted" for w in worlds[200:]) <= 16


@pytest.mark.slow
def test_a_lone_broken_entry_is_found_among_noisy_ones():
    found = 0
    for seed in range(30):
        world = World(seed, DEFAULT_SCORING)
        head = world.logits["v0"].copy()
        head[np.argmax(head)] = -np.inf
        found += world.gate(head).verdict == "worse"
    assert found >= 29


@pytest.mark.slow
def test_a_capped_loop_gains_on_new_tasks():
    rows = [search_loops.zicato_trial(seed, EDITS["small edits"], 2000) for seed in range(30)]
    gains = [gain for gain, _, _ in rows]
    assert statistics.fmean(gains) > 0.04
    assert sum(gain < 0 for gain in gains) <= 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pass_rate_monotonicity_scope": "per_entry"}, "scoring.json:3: *has no scope*"),
        ({"tournament": {"params": {"promote_confidence_threshold": 0.9}}}, "are two gates"),
        ({"board_kind": "samples"}, "scoring.json:2: *checks*sample"),
    ],
)
def test_a_contradiction_is_refused_before_any_run(lab, keys, message):
    lab.scoring(**SAMPLE | keys)
    pytest.LineMatcher(lab.refused().splitlines()).fnmatch_lines([f"*{message}*"])


@pytest.mark.slow
def test_the_kind_rolls_the_epoch_and_its_default_does_not(lab):
    epochs = []
    for keys in (
        {},
        {"board_kind": "checks"},
        SAMPLE,
        SAMPLE | {"sequential_gate": {"enabled": True}},
    ):
        lab.scoring(**keys)
        epochs.append(lab.evolve("--zicato-max-runs=1").data["epoch"])
    assert epochs == ["e0", "e0", "e1", "e1"]


@pytest.fixture
def repo(lab):
    lab.agent(PICKY.format(numbers(1, 2, 3)))
    lab.board(*questions(10))
    lab.scoring(**SAMPLE)
    lab.commit()
    lab.agent(PICKY.format(numbers(*range(2, 10))))
    return lab


def test_a_sample_lets_through_what_checks_block(repo):
    data = repo.job("--zicato-gate=HEAD").data
    assert (data["verdict"], data["entries_fell"], len(data["entries_rose"])) == (
        "better",
        ["q1"],
        6,
    )
    repo.scoring()
    result = repo.job("--zicato-gate=HEAD", status=1)
    result.stdout.fnmatch_lines(
        [
            "Gate blocked: worse than HEAD * on q1, which broke",
            "Pass rate: 30% -> 80%, +50 points*",
            'It is blocked although its pass rate rose.*"board_kind": "sample"*',
        ]
    )


def test_a_pinned_entry_must_not_break(repo):
    repo.board(entry("q1", min_pass_rate=1), *questions(10)[1:])
    result = repo.job("--zicato-gate=HEAD", status=1)
    assert "Gate blocked: q1 below min_pass_rate" in result.text
    assert "board_kind" not in result.text


@pytest.mark.slow
def test_evolve_promotes_on_a_sample_what_checks_reject(lab):
    lab.agent(PICKY.format(numbers(1, 2, 3)))
    lab.board(*questions(10))
    lab.propose({"passes": numbers(*range(2, 10))})
    lab.scoring(**NO_HOLDOUT)
    result = lab.evolve()
    assert result.decisions == ["rejected"]
    result.stdout.fnmatch_lines(['The pass rate rose for v1*"board_kind": "sample"*'])
    lab.scoring(**NO_HOLDOUT, **SAMPLE)
    result = lab.evolve()
    assert (result.decisions, result.data["runs"]["for_gain"]) == (["promoted"], 20)


@pytest.mark.slow
def test_the_default_is_one_duel_and_climbs_under_a_cap(lab):
    lab.agent(lab.read("agent/core.py").replace("max=9", "max=20.5"))
    lab.board(*questions(20))
    lab.write("scoring.json", json.dumps(DEFAULT_SCORING))
    said, plain = lab.cli_json("cost"), lab.evolve()
    runs = plain.data["runs"]
    assert len(plain.challengers) == 1
    assert said["min_runs"] <= runs["executed"] - runs["for_gain"] <= said["typical_runs"] <= 200
    assert f"typically about {said['typical_runs']}" in plain.text

    capped = lab.evolve("--zicato-max-runs=600", "--zicato-rounds=1")
    assert " to 600 runs, typically" in capped.text
    assert len(capped.challengers) >= 8
    assert capped.data["runs"]["executed"] <= 600


@pytest.mark.slow
def test_a_candidate_is_dueled_directly_under_a_cap(lab):
    lab.board(*questions(9))
    lab.write("scoring.json", json.dumps(DEFAULT_SCORING))
    lab.propose({"level": 0})
    lab.evolve()
    lab.agent(lab.read("agent/core.py").replace("LEVEL = 1", "LEVEL = 9"))
    result = lab.evolve("--zicato-candidate=worktree", "--zicato-max-runs=900", "--zicato-rounds=1")
    assert result.decisions == ["promoted"]
    assert result.data["pass_rate"]["after"] == 1
