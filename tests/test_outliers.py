"""One rule for outliers: every estimator reports alike, and keeps what the data explains."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone

import sktime_ext as se
from sktime_ext._numerics.cleaning.outliers import find_outliers

SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 1, "device": "cpu"}
ROWS = np.random.default_rng(0).normal(size=(200, 20))
IS_SEVENTH = np.arange(200) == 7
DAYS = pd.date_range("2020", periods=200)
WAITS = np.where(np.outer(IS_SEVENTH, np.arange(20) == 19), 1e6, 1 + abs(ROWS))
SPOILED = {
    "quick": (se.HiPPORegressor(200), ROWS, np.where(IS_SEVENTH, -999, ROWS[:, 0])),
    "conformer": (
        se.ConformerRegressor(**SMALL, blend=0),
        ROWS,
        np.where(IS_SEVENTH, -999, ROWS[:, 0]),
    ),
    "encoder's y": (se.BochnerTimeEncoder(), DAYS, np.where(IS_SEVENTH, -999, ROWS[:, 0])),
    "encoder's time": (se.BochnerTimeEncoder(), DAYS.where(~IS_SEVENTH, "1970-01-01"), None),
    "whitener": (se.ZCAWhitener(), np.where(IS_SEVENTH[:, None], -999, ROWS), None),
    "aligner": (
        se.ContrastiveAligner(max_epochs=0),
        ROWS,
        np.where(IS_SEVENTH[:, None], -999, ROWS),
    ),
    "hawkes": (se.TransformerHawkesRegressor(**SMALL), WAITS.cumsum(axis=1), None),
}


@pytest.mark.parametrize("name", SPOILED)
def test_an_outlier_is_reported_and_can_be_kept(name):
    estimator, X, y = SPOILED[name]
    with pytest.warns(UserWarning, match=r"1 outlier\(s\) left out .* 7\b.*ignore_outliers=False"):
        assert_array_equal(clone(estimator).fit(X, y).ignored_, [7])
    assert len(clone(estimator).set_params(ignore_outliers=False).fit(X, y).ignored_) == 0


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 99), st.integers(12, 3000), st.floats(1e-6, 1e6), st.sampled_from([-1, 1]))
def test_a_code_is_found_in_any_unit_and_nothing_else_is(seed, n, unit, sign):
    values = np.random.default_rng(seed).normal(size=n)
    assert not find_outliers(unit * values).any()
    values[seed % n] = sign * 999
    assert np.flatnonzero(find_outliers(unit * (values + 50))).tolist() == [seed % n]


def test_the_tail_of_skewed_values_is_seldom_taken_for_outliers():
    rng = np.random.default_rng(0)
    assert np.mean([find_outliers(rng.lognormal(size=100)).any() for _ in range(300)]) < 0.02


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign", ["level", "burst", "spike"])
def test_floods_that_the_series_show_are_learned_and_a_code_is_not(sign, seed):
    rng = np.random.default_rng(seed)
    X, is_flood = rng.gamma(2, size=(1500, 40)), np.arange(1500) % 250 == 9
    where = {"level": slice(None), "burst": slice(10, 18), "spike": 25}[sign]
    X[is_flood, where] += {"level": 2, "burst": 20, "spike": 100}[sign]
    y = np.where(is_flood, 210, 10) + rng.normal(size=1500)
    y[3] = -999
    with pytest.warns(UserWarning, match="1 outlier"):
        model = se.HiPPORegressor(2000, random_state=seed).fit(X[:1000], y[:1000])
    predicted = model.predict(X[1000:])
    assert model.ignored_.tolist() == [3]
    assert predicted[is_flood[1000:]].min() > 110  # nearer to a flood than to none
    assert abs(predicted - y[1000:])[~is_flood[1000:]].mean() < 2
