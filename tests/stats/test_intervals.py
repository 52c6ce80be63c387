"""The interval for a change in the pass rate."""

import math

import numpy as np
import pytest

from zicato.scoring.scalar import Score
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
