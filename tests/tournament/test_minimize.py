"""`minimize`: a challenger wins by saving, if it is shown to be as good as the epoch's baseline."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import NO_HOLDOUT
from simulator import World

from zicato.scoring.loss import Loss
from zicato.stats.tolerance import ToleranceTest
from zicato.tournament.cost.round import round_cost
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.minimize.amounts import Unmeasurable
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import play_round

KINDS = pytest.mark.parametrize("kind", ["checks", "sample"])


def run(passed, spent, **channels):
    channels = {f"{name}:": value for name, value in channels.items()}
    channels |= {"runtime:": spent, "cost:": spent}
    return Loss(float(passed), channels=channels, metrics={"cost:tokens": spent}, usd=spent)


def crash(spent=0):
    return replace(run(False, spent, failure=60), completed=False)


def config_of(size=50, champion="v0", cap=None, variant="", **scoring):
    scoring = {"minimize": "tokens", "board_kind": "sample"} | scoring
    return replace(World(0, scoring, size, variant=variant).config(cap), champion=champion)


def played(draw, **options):
    """`draw(generation, entry)` gives a run, and takes both as numbers."""
    config = config_of(**options)
    evaluator = SimulatedEvaluator(
        ReplicateAllocator(Draws(), 0), lambda key: draw(int(key.generation[1:]), int(key.entry))
    )
    source = SimulatedChallengers(first=int(config.champion[1:]) + 1)
    return play_round(config, evaluator, source), evaluator


@KINDS
@pytest.mark.parametrize("what", ["usd", "tokens", "latency"])
def test_the_same_replies_for_less_are_promoted_in_five_sweeps(kind, what):
    outcome, evaluator = played(
        lambda v, e: run(e >= 5, 430 if v else 1000), board_kind=kind, minimize=what
    )
    assert outcome.verdict.decision == "promoted"
    assert "57% less" in outcome.verdict.evidence
    assert len(evaluator.losses) <= 35 + 2 * 5 * 50


@pytest.mark.parametrize("spent", [1200, 1000, 960])
def test_saving_too_little_is_rejected_at_the_first_look_however_good_it_is(spent):
    outcome, evaluator = played(lambda v, e: run(v or e >= 25, spent if v else 1000))
    assert outcome.verdict.code is ReasonCode.INSUFFICIENT_SAVING
    assert len(evaluator.losses) == 35 + 24
    assert not outcome.queried_holdout


def test_a_saving_on_the_one_expensive_entry_gets_past_the_first_look():
    last = int(config_of().split.train[-1])
    outcome, _ = played(lambda v, e: run(True, 9000 if e == last and not v else 1000))
    assert outcome.verdict.decision == "promoted"


@KINDS
@pytest.mark.parametrize("weight", [0, 0.00001, 10])
def test_82_percent_never_replaces_90_whatever_tokens_weigh(kind, weight):
    outcome, evaluator = played(
        lambda v, e: run(e >= 9 if v else e >= 5, 100 if v else 1000),
        board_kind=kind,
        pass_rate_monotonicity=False,
        namespace_weights={"cost:": weight},
    )
    assert outcome.verdict.code is ReasonCode.OUTSIDE_TOLERANCE
    assert len(evaluator.losses) <= 35 + 2 * 2 * 50


def test_a_fall_is_measured_from_the_baseline_and_not_from_the_champion():
    def verdict(champion):
        outcome, _ = played(lambda v, e: run(e >= 3 * v, 1000 / 2**v), size=200, **champion)
        return outcome.verdict

    assert verdict({"champion": "v0", "quality_tolerance": 0.025}).decision == "promoted"
    second = verdict({"champion": "v1", "quality_tolerance": 0.025})
    assert second.code is ReasonCode.OUTSIDE_TOLERANCE
    assert "3 points below v0's" in second.reason


def test_what_cannot_be_shown_is_deferred_with_a_remedy():
    coin = random.Random(0)
    outcome, _ = played(
        lambda v, e: run(coin.random() < 0.5, 500 if v else 1000), sequential_gate={"max_sweeps": 3}
    )
    assert (outcome.verdict.decision, outcome.verdict.code) == ("deferred", ReasonCode.NOT_SETTLED)
    assert "raise quality_tolerance to 0." in outcome.verdict.reason


def test_an_early_crash_saves_nothing():
    outcome, _ = played(lambda v, e: crash() if v and e < 25 else run(e >= 25, 1000))
    assert outcome.verdict.code is ReasonCode.INSUFFICIENT_SAVING


@pytest.mark.parametrize(
    ("harm", "scoring", "code"),
    [
        (crash(), {}, ReasonCode.LOSS_ROSE),
        (run(False, 500, judge=10), {}, ReasonCode.LOSS_ROSE),
        (run(False, 500, schema=1), {}, ReasonCode.CHANNEL_ROSE),
    ],
)
def test_harm_that_the_pass_rate_does_not_see_still_rejects(harm, scoring, code):
    def draw(v, e):
        return harm if v and e == 0 else run(e > 0, 500 if v else 1000)

    assert played(draw, **NO_HOLDOUT, **scoring)[0].verdict.code is code
    only_held = int(config_of().split.holdout[0])
    outcome, _ = played(lambda v, e: draw(v, e != only_held))
    assert outcome.verdict.code is ReasonCode.HOLDOUT_FAILED


@pytest.mark.parametrize(("kind", "code"), [("sample", None), ("checks", "pass-rate regression")])
def test_only_a_board_of_checks_guards_each_entry(kind, code):
    def draw(v, e):
        return run(e != v, 500 if v else 1000)

    assert played(draw, board_kind=kind, **NO_HOLDOUT)[0].verdict.code == code


def test_a_challenger_that_reports_nothing_is_not_believed():
    outcome, _ = played(lambda v, e: run(True, 0 if v else 1000))
    assert outcome.verdict.code is ReasonCode.UNFINISHED


def test_an_unknown_price_of_a_challenger_ends_the_round():
    with pytest.raises(Unmeasurable, match="has no known price"):
        played(lambda v, e: replace(run(True, 5), usd=None if v else 5), minimize="usd")


def test_being_second_in_each_pair_is_no_saving():
    seen = set()

    def draw(key):  # as with a provider that caches prompts
        is_cached = key[1:] in seen
        seen.add(key[1:])
        return run(True, 500 if is_cached else 1000)

    evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), draw)
    outcome = play_round(config_of(), evaluator, SimulatedChallengers())
    assert outcome.verdict.code is ReasonCode.INSUFFICIENT_SAVING


@pytest.mark.parametrize("structure", ["swiss", "single_elim", "double_elim", "racing", "climb"])
def test_each_structure_chooses_the_cheapest_that_is_as_good(structure):
    def draw(v, e):
        is_good = e % 2 == 0
        return [
            run(is_good, 1000),
            run(True, 1000),
            run(False, 10),
            run(is_good, 800),
            run(is_good, 600),
        ][v]

    params = {"field_size": 4} | ({"stages": 1} if structure == "climb" else {})
    outcome, _ = played(draw, tournament={"structure": structure, "params": params})
    assert (outcome.finalist, outcome.verdict.decision) == ("v4", "promoted")


def test_a_climb_leaves_enough_of_its_cap_for_the_final():
    outcome, evaluator = played(
        lambda v, e: run(True, 1000 / (1 + v)),
        cap=1000,
        tournament={"structure": "climb_if_capped"},
    )
    assert len(outcome.field.challengers) > 1
    assert outcome.verdict.decision == "promoted"
    assert len(evaluator.losses) <= 1000


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.sampled_from([3, 14, 30]),
    st.sampled_from(["checks", "sample"]),
    st.sampled_from(["v0", "v2"]),
    st.sampled_from(["gauntlet", "racing"]),
    st.sampled_from([0, 0.1, 0.5]),
    st.sampled_from([0.5, 0.94, 1.0]),
)
@settings(max_examples=15)
def test_the_cost_estimate_holds_the_real_runs(seed, size, kind, champion, structure, noise, share):
    coin = random.Random(seed)

    def draw(v, e):
        spent = (share if v > int(champion[1:]) else 1) * coin.lognormvariate(0, noise)
        return run(e % 3 or coin.random() > noise, spent)

    options = {
        "size": size,
        "champion": champion,
        "board_kind": kind,
        "tournament": {"structure": structure},
        "sequential_gate": {"max_sweeps": 4},
        "quality_tolerance": 0.1,
    }
    outcome, evaluator = played(draw, **options)
    first = int(champion[1:]) + 1
    cost = round_cost(config_of(**options), ReplicateAllocator(Draws(), 0), first=first)
    assert cost.min_runs <= len(evaluator.losses) <= cost.max_runs
    assert outcome.verdict.reason.startswith(outcome.verdict.code or "")


def is_ever_shown(seed, weights, before, after, tolerance):
    coin = random.Random(seed)
    test = ToleranceTest(dict(enumerate(weights)), tolerance)
    while not test.is_shown and (step := test.next_step(300 - test.pairs)):
        scores = {
            e: [(coin.random() < before[e], coin.random() < after[e]) for _ in range(runs)]
            for e, runs in step.runs.items()
        }
        test.add(step, scores)
    return test.is_shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "before", "after"),
    [
        ([1] * 10, [1] * 10, [0.9] * 10),  # rare misses, which look like determinism at first
        ([1] * 10, [0.5] * 10, [0.4] * 10),
        ([1] * 10, [1] * 5 + [0] * 5, [0.2] * 5 + [0.6] * 5),
        ([6, 1, 1, 1, 1], [1, 1, 1, 0, 0], [2 / 3, 1, 1, 1, 0]),
    ],
)
def test_a_fall_of_just_the_tolerance_is_seldom_shown_to_be_within_it(weights, before, after):
    shown = sum(is_ever_shown(seed, weights, before, after, 0.1) for seed in range(200))
    assert shown <= 14  # 5%, and the sampling error of 200 trials
    assert sum(is_ever_shown(seed, weights, before, before, 0.2) for seed in range(20)) >= 16
