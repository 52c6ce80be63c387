"""Quick, seeded versions of the error rates that `benchmarks/` measures in full."""

import json
import math
import random
import re
import statistics
from dataclasses import replace

import duels
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import NO_HOLDOUT, entry, questions
from simulator import SEQUENTIAL, World, shifted

from zicato.running.record import run_seed
from zicato.scoring.loss import Loss
from zicato.stats import bradley_terry
from zicato.stats.e_value import entry_state
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.paired.measures import Measures
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import play_round


def share(trials, *arguments, **board):
    results = [duels.duel(seed, *arguments, **board) for seed in range(trials)]
    return [statistics.fmean(column) for column in zip(*results, strict=True)]


def at_most(rate, trials):
    return rate + 2 * math.sqrt(rate * (1 - rate) / trials)


@pytest.mark.slow
def test_the_sequential_gate_lets_gains_through_and_little_luck():
    promoted, runs = share(300, SEQUENTIAL)
    assert promoted <= at_most(0.05, 300)
    assert runs < 650
    assert share(100, SEQUENTIAL, 5)[0] >= 0.82
    assert share(100, SEQUENTIAL, 10)[0] >= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("board", [b for b in duels.BOARDS.values() if b != {"size": 500}], ids=str)
def test_the_bound_holds_on_other_boards(board):
    assert share(150, SEQUENTIAL, **{"size": 20, **board})[0] <= at_most(0.05, 150)


@pytest.mark.parametrize("structure", ["single_elim", "racing", "climb"])
@pytest.mark.slow
def test_the_luckiest_of_eight_is_no_likelier_to_be_crowned(structure):
    assert share(120, duels.field_of(structure))[0] <= at_most(0.05, 120)


@pytest.mark.slow
def test_climb_does_no_harm_where_every_edit_is_harmful():
    scoring = SEQUENTIAL | duels.AGGREGATE | {"tournament": {"structure": "climb"}}
    for seed in range(15):
        world = World(seed, scoring, 100, lambda logits, _: shifted(logits, -2))
        world.evolve(2000)
        assert world.true_gain() == 0


@pytest.mark.slow
def test_the_reported_gain_is_unbiased_and_covered():
    rows = [row for seed in range(200) if (row := duels.reported_gain(seed, 5, 3))[0] is not None]
    at_stopping, reported, covered = map(statistics.fmean, zip(*rows, strict=True))
    assert abs(reported) < 0.005 < at_stopping
    assert covered > 0.9


def test_ratings_separate_after_six_straight_wins():
    assert [bradley_terry.fit(n, n).separated for n in (5, 6)] == [False, True]
    assert bradley_terry.fit(0, 6).lead == pytest.approx(-bradley_terry.fit(6, 6).lead)
    assert bradley_terry.fit(16, 32).confidence == 0.5


def scripted(draw, size=50, **scoring):
    """A round in which `draw(is_challenger, entry, replicate)` is each run's loss or score."""

    def loss(key):
        value = draw(key.generation != "v0", int(key.entry), key.replicate)
        return value if isinstance(value, Loss) else Loss(float(value))

    evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), loss)
    played = play_round(
        World(0, SEQUENTIAL | scoring, size).config(), evaluator, SimulatedChallengers()
    )
    return played.verdict, len(evaluator.losses) - size


def test_one_fixed_entry_of_fifty_takes_304_runs():
    verdict, runs = scripted(lambda new, entry, _: new or entry > 0)
    assert (verdict.decision, runs) == ("promoted", 304)
    assert "every run repeated exactly" in verdict.evidence


def test_a_steady_tie_is_soon_rejected():
    verdict, runs = scripted(lambda *_: 1, size=4)
    assert (verdict.reason.split(":")[0], runs) == ("insufficient improvement", 24)


@pytest.mark.parametrize("scores", [(1, 0), (0.9, 0.4)])
def test_a_broken_entry_vetoes_a_gain_only_under_the_per_entry_scope(scores):
    def draw(new, entry, _):
        return scores[new] if entry == 7 else new

    assert scripted(draw)[0].reason == "pass-rate regression on 7"
    assert scripted(draw, **duels.AGGREGATE)[0].decision == "promoted"


def test_one_unlucky_run_breaks_no_entry():
    verdict, _ = scripted(
        lambda new, entry, replicate: (not new or replicate > 1) if entry == 7 else new
    )
    assert verdict.decision == "promoted"


@pytest.mark.parametrize("shape", [(0.2, 0.2), (2, 2), (8, 1)])
def test_the_entry_guard_keeps_its_bound_on_continuous_scores(shape):

    rng, alarms = random.Random(0), 0
    for _ in range(1000):
        pairs = [(rng.betavariate(*shape), rng.betavariate(*shape)) for _ in range(12)]
        alarms += any(entry_state(pairs[:n], 20) == "broken" for n in range(1, 13))
    assert alarms <= 50


def test_guarded_channels_and_the_pass_rate_take_the_regression_test():
    def worse_rubric(new, entry, _):
        return Loss(float(new), channels={"rubric:": 0.5 - 0.1 * new})

    def fewer_passes(new, entry, _):
        return Loss(float(entry >= 10 * new), channels={"drift:": 1.0 - new})

    assert scripted(worse_rubric)[0].reason.startswith(
        "monotonicity_regression on namespace=rubric:"
    )
    assert scripted(fewer_passes, **duels.AGGREGATE)[0].reason.startswith("pass-rate regression")


def test_a_certain_but_tiny_change_is_neither_a_gain_nor_a_regression():
    def cheaper(new, entry, _):
        return Loss(1.0, channels={"cost:": 100 - 3 * new})

    def dearer_on_the_holdout(new, entry, _):
        return Loss(float(new or str(entry) in holdout), channels={"cost:": 100 + 3 * new})

    holdout = World(0, {}, 50).split.holdout
    assert scripted(cheaper)[0].reason.startswith("insufficient improvement")
    assert scripted(dearer_on_the_holdout, overfitting={})[0].decision == "promoted"
    verdict, _ = scripted(lambda new, entry, _: new != (str(entry) in holdout), overfitting={})
    assert verdict.reason.startswith("holdout_not_confirmed")


def test_a_deferred_duel_says_what_would_settle_it_and_clipping_is_reported():
    def draw(new, entry, replicate):
        return Loss(1.0, channels={"failure:": 60.0 * (not new and entry < 3 and replicate == 1)})

    verdict, _ = scripted(draw, sequential_gate={"enabled": True, "max_sweeps": 2})
    assert verdict.decision == "deferred"
    assert re.search("about [67] sweeps would show it: raise", verdict.reason)
    assert "3 very unequal pairs" in verdict.evidence


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 9)), min_size=8, max_size=8))
def test_per_run_losses_average_to_the_scalar(runs):
    scorer = World(0, {"pass_weight": 2}, 8, variant="weighted").scorer
    losses = {
        str(n): [Loss(score, channels={"drift:": drift})] for n, (score, drift) in enumerate(runs)
    }
    total = Measures(scorer, list(losses)).total
    mean = statistics.fmean(total(name, loss) for name, (loss,) in losses.items())
    assert mean == pytest.approx(scorer.score(losses).scalar)


NOISY = """
import random

# zicato:mutable id="skill" min=0.0 max=1.0
SKILL = 0.5


def answer(message, ctx):
    return "yes" if random.Random(f"{ctx.seed} {SKILL}").random() < SKILL else "no"
"""


@pytest.mark.parametrize(
    "gate", [{"sequential_gate": {"enabled": True, "max_sweeps": 6}}, duels.RATINGS]
)
@pytest.mark.slow
def test_a_noisy_harness_under_pytest_agrees_with_the_simulator_run_for_run(lab, gate):

    skills = {"v0": 0.5, "v1": 0.2, "v2": 0.45, "v3": 0.97}
    skills = skills if "sequential_gate" in gate else {"v0": 0.5, "v1": 0.97}
    lab.agent(NOISY)
    lab.board(*(entry(str(n)) for n in range(8)))
    lab.scoring(**NO_HOLDOUT, **gate)
    lab.propose(*({"skill": skill} for skill in list(skills.values())[1:]))
    result = lab.evolve(f"--zicato-rounds={len(skills) - 1}")

    def draw(key):
        skill, seed = skills[key.generation], run_seed(0, key.entry, key.replicate)
        return Loss(float(random.Random(f"{seed} {skill}").random() < skill))

    evaluator, source = (
        SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw),
        SimulatedChallengers(),
    )
    for index, real in enumerate(result.challengers):
        config = replace(
            World(0, NO_HOLDOUT | gate, 8).config(), seed=lab.record(f"rounds/{index}.json")["seed"]
        )
        verdict = play_round(config, evaluator, source).verdict
        evaluator.allocator.close_round(promoted=False)
        assert (verdict.decision, verdict.evidence) == (real["decision"], real["evidence"])
    assert result.decisions[-1] == "promoted"
    assert (
        len(evaluator.losses) == result.data["runs"]["executed"] - result.data["runs"]["for_gain"]
    )


@pytest.fixture
def sequential(lab):
    lab.board(*questions(8))
    lab.scoring(**SEQUENTIAL)
    return lab


def crown_replicates(lab, generation):
    runs = (json.loads(path.read_text()) for path in lab.stored_runs(generation))
    return {run["replicate"] for run in runs if run["purpose"] == "crown"}


@pytest.mark.slow
def test_which_runs_of_the_champion_count_as_evidence(sequential):
    sequential.propose({"level": 0}, {"level": 0.5}, {"level": 0.25}, {"level": 7}, {"level": 0.75})
    sequential.evolve("--zicato-rounds=2")
    sequential.evolve("--zicato-rounds=3")
    first, second, later, _, last = (crown_replicates(sequential, f"v{n}") for n in range(1, 6))
    assert first == second  # within an invocation
    assert later.isdisjoint(first)
    assert last.isdisjoint(
        draw["number"] for draw in sequential.record("rounds/3.json")["replicates"].values()
    )


@pytest.mark.slow
def test_an_interrupted_duel_keeps_its_whole_pairs_only(sequential):
    sequential.propose({"level": 8})
    sequential.evolve(f"--zicato-max-runs={8 + 5}")
    result = sequential.evolve("--zicato-seed=0")
    assert result.decisions == ["promoted"]
    assert (
        result.data["runs"]["executed"] - result.data["runs"]["for_gain"] == 2 * 6 + 16
    )  # and a second sweep


def test_a_cap_that_cannot_buy_a_verdict_is_named_before_any_run(sequential):
    sequential.evolve("--zicato-max-runs=9").stdout.fnmatch_lines(
        ["*too low for a verdict*", "round 0"]
    )


def test_the_gain_is_given_for_the_board_and_the_holdout(lab):
    lab.board(*questions(3), entry("h", "9", tags=["holdout"]))
    lab.propose({"level": 3})
    gain = lab.evolve().data["gain"]
    half = 1.96 / 3  # no run varied, so only the allowance for unseen noise is left
    assert gain.pop("holdout") == pytest.approx({"estimate": 0, "low": -half, "high": half})
    assert gain == pytest.approx({"estimate": 0.5, "low": 0.5 - half / 4, "high": 0.5 + half / 4})


@pytest.mark.slow
def test_a_new_epoch_replays_no_fresh_seed(sequential):
    sequential.propose({"level": 0})
    sequential.evolve()
    sequential.write("brief.md", "Again.")
    sequential.evolve()
    seeds = [json.loads(path.read_text())["seed"] for path in sequential.stored_runs("v1")]
    assert len(set(seeds)) == len(seeds) >= 16


def test_a_gate_that_can_never_promote_is_named(lab):
    lab.scoring(
        tournament={
            "params": {"promote_confidence_threshold": 0.9, "promote_confidence_replicates": 5}
        }
    )
    assert "Even a perfect challenger could not be promoted" in lab.evolve().text
