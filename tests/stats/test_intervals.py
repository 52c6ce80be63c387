"""The intervals for a pass rate, and for a change in it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zicato.scoring.scalar import Score
from zicato.stats import intervals
from zicato.stats.intervals import t_quantile
from zicato.tournament.pass_rate import pass_rate_change


def change(changes, weights=None):
    weights = dict(enumerate([1] * len(changes) if weights is None else weights))

    def side(sign):
        scores = {n: max(sign * moved, 0) for n, moved in enumerate(changes)}
        mean = np.average(list(scores.values()), weights=list(weights.values()))
        return Score(0, mean, mean, scores, {})

    return pass_rate_change(side(-1), side(1), weights, "board")


@pytest.mark.parametrize(
    ("degrees", "tabled"), [(3, 3.182), (12, 2.179), (30, 2.042), (500, 1.965)]
)
def test_the_t_quantile_is_that_of_the_tables(degrees, tabled):
    assert t_quantile(degrees) == pytest.approx(tabled, rel=2e-3)


def test_an_interval_worked_out_on_paper():
    found = change([1] * 9 + [0] * 9)
    half = 2.101 * math.sqrt((10 / 19 - (9 / 19) ** 2) / 18)
    assert (found.low, found.high) == pytest.approx((9 / 19 - half, 9 / 19 + half), abs=1e-3)


@pytest.mark.parametrize("size", [12, 50])
@pytest.mark.parametrize("weights", [[1], [1, 1, 2, 10]])
@pytest.mark.parametrize(("broken", "fixed"), [(0, 0.1), (0.1, 0.15), (0.05, 0.6)])
def test_the_interval_covers_the_gain_on_new_tasks(size, weights, broken, fixed):
    rng = np.random.default_rng(0)
    draws = rng.choice([-1, 1, 0], (400, size), p=[broken, fixed, 1 - broken - fixed])
    found = [change(row.tolist(), np.resize(weights, size).tolist()) for row in draws]
    assert np.mean([rate.low <= fixed - broken <= rate.high for rate in found]) >= 0.93


ENTRIES = st.lists(st.tuples(st.floats(0.1, 10), st.floats(0, 1)), min_size=1, max_size=30)


@given(ENTRIES)
def test_a_rate_lies_within_its_bounds_and_mirrors_the_rate_of_misses(scores):
    rate = intervals.rate_on_new_tasks(scores)
    misses = intervals.rate_on_new_tasks([(weight, 1 - score) for weight, score in scores])
    assert 0 <= rate.low <= rate.estimate <= rate.high <= 1
    assert rate.low == pytest.approx(1 - misses.high, abs=1e-6)


def test_the_rate_of_passes_and_misses_has_wilsons_interval():
    rate = intervals.rate_on_new_tasks([(1, 1)] * 48 + [(1, 0)] * 12)
    assert (rate.low, rate.high) == pytest.approx((0.6822, 0.8817), abs=1e-4)


@given(ENTRIES, st.integers(1, 9))
def test_more_comparisons_never_narrow_an_interval(scores, comparisons):
    changes = [(weight, 2 * score - 1) for weight, score in scores]
    fewer, more = (intervals.change_among_several(changes, comparisons + n) for n in (0, 1))
    assert -1 <= more.low <= fewer.low <= fewer.estimate <= fewer.high <= more.high <= 1


@pytest.mark.parametrize("entries", [20, 41, 59, 60, 95, 130, 200, 400])
def test_a_variant_that_only_breaks_tasks_is_rarely_called_as_good(entries):
    fall = 0.0501
    chance = sum(
        math.comb(entries, broken) * fall**broken * (1 - fall) ** (entries - broken)
        for broken in range(entries // 10)
        if intervals.change_among_several([(1, -1)] * broken + [(1, 0)] * (entries - broken), 1).low
        >= -0.05
    )
    assert chance <= 0.055
