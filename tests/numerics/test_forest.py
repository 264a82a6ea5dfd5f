import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from sktime_ext._numerics.models.folds import Fold
from sktime_ext._numerics.models.forest import fit_forest, predict_forest

seeds = pytest.mark.parametrize("seed", range(3))


def predict(forest, table):
    return predict_forest(table, np.arange(len(table)), *forest)


@seeds
def test_it_is_as_accurate_as_scikit_learns_and_knows_it(seed):
    table = np.random.default_rng(seed).standard_normal((1600, 60), np.float32)
    y = np.sign(table[:, [0]]) * table[:, [1]] + table[:, [59]]
    forest, held_out = fit_forest(table[:800], y[:800], np.ones(800), [], False, seed, 1)
    peer = ExtraTreesRegressor(30, max_features=0.4, random_state=seed).fit(table[:800], y[:800, 0])
    score = r2_score(y[800:], predict(forest, table[800:]))
    assert score > peer.score(table[800:], y[800:]) - 0.05
    assert r2_score(y[:800], held_out) == pytest.approx(score, abs=0.07)


@seeds
def test_a_fold_and_its_neighbours_never_reach_its_held_out_predictions(seed):
    table = np.random.default_rng(seed).standard_normal((60, 20), np.float32)
    y = (np.arange(60) < 15)[:, None] * 1.0
    fold = Fold(np.arange(10), np.arange(10, 15))
    _, held_out = fit_forest(table, y, np.ones(60), [fold], True, seed, 1)
    assert_array_equal(held_out[:10], 0)
    assert held_out[10:].mean() > 0.1


def test_equal_rows_get_their_weighted_mean():
    y, weights = np.tile([[0.0], [1.0]], (200, 1)), np.tile([1.0, 3.0], 200)
    table = np.zeros((400, 3), np.float32)
    assert_allclose(
        predict(fit_forest(table, y, weights, [], True, 0, 1)[0], table), 0.75, atol=0.01
    )
