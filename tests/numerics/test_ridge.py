"""Ridge regression against scikit-learn's, refitted without each row; and the stack's weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from sktime_ext._numerics.models import ridge
from sktime_ext._numerics.models.folds import Fold
from sktime_ext._numerics.models.logistic import fit_logistic
from sktime_ext._numerics.models.stacking import (
    fit_confusions,
    rescale_logits,
    stack_classes,
    stack_numbers,
)


def fit(table, targets, weights, folds=()):
    return ridge.fit_ridge(table.astype(np.float32), targets, ridge.Rows(weights, folds, weights))


@pytest.mark.parametrize("n_columns", [6, 60], ids=["tall", "wide"])
@pytest.mark.parametrize("penalty", [1e-3, 10.0])
def test_model_and_left_out_predictions_are_exact(n_columns, penalty, monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", {"float32": np.array([penalty])})
    rng = np.random.default_rng(0)
    table, weights = rng.uniform(3, 4, (20, n_columns)), rng.uniform(0.5, 3, 20)
    weights /= weights.mean()
    targets = table[:, :2] + rng.normal(size=(20, 2))
    # One fold has more rows than the tall table has columns. The last ten rows are in none.
    folds = [Fold(np.arange(7), np.array([7])), Fold(np.arange(7, 10), np.array([5, 15]))]
    model, left_out = fit(table, targets, weights, folds)

    centered = table - np.average(table, axis=0, weights=weights)
    scaled = centered / np.sqrt(np.average(centered**2, axis=0, weights=weights))
    peer = Ridge(penalty * n_columns).fit(scaled, targets, weights)
    predicted = ridge.predict_ridge(model, table.astype(np.float32))
    assert_allclose(predicted, peer.predict(scaled), atol=1e-4)
    for judged, near in [*folds, *(([row], []) for row in range(10, 20))]:
        others = np.setdiff1d(range(20), [*judged, *near])
        peer.fit(scaled[others], targets[others], weights[others])
        assert_allclose(left_out[judged], peer.predict(scaled[judged]), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_each_target_gets_its_own_penalty(seed):
    rng = np.random.default_rng(seed)
    table = rng.uniform(-1, 1, (200, 30))
    targets = np.column_stack([table[:, 0], rng.normal(size=200)])
    targets -= targets.mean(axis=0)
    _, left_out = fit(table, targets, np.ones(200))
    assert_allclose(left_out[:, 0], targets[:, 0], atol=0.02)
    assert left_out[:, 1].std() < 0.2  # least squares would give 0.4


@pytest.mark.parametrize("seed", range(3))
def test_one_newton_step_comes_close_to_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    table = rng.lognormal(0, 0.3, (4000, 4)).astype(np.float32)
    y = 1 * (rng.logistic(size=4000) < table @ [3, -2, 0, 1] - 4)
    everyone = np.ones(4000)
    model, left_out = fit_logistic(table.copy(), np.eye(2)[y], ridge.Rows(everyone, [], everyone))
    expected = LogisticRegression(C=1e4).fit(table, y).decision_function(table)
    for scores in (ridge.predict_ridge(model, table), left_out):
        logits = 2 * scores[:, 1] + np.log(y.mean() / (1 - y.mean()))
        assert abs(logits - expected).mean() < 0.08


def test_the_stack_recovers_the_true_logits():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 20_000))
    is_second = rng.random(20_000) < 1 / (1 + np.exp(1 - 2 * signal))
    scores = np.stack([noise, signal])[..., None] * [-0.5, 0.5]
    everyone = np.ones(20_000)
    factors, intercepts = stack_classes(
        scores, np.eye(2)[1 * is_second], everyone, everyone, np.ones(2)
    )
    assert_allclose([*factors, *np.diff(intercepts)], [0, 2, -1], atol=0.08)


def test_confusions_mend_two_classes_that_a_model_swaps():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 2, (20_000, 3))
    y, swapped = (true + rng.gumbel(size=true.shape)).argmax(axis=1), true[:, [0, 2, 1]]
    mended = rescale_logits(swapped, fit_confusions(swapped, np.eye(3)[y], np.ones(20_000)))
    assert abs(np.diff(mended) - np.diff(true)).mean() < 0.1


def test_stacked_numbers_are_never_magnified():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    scores, everyone, usual = np.stack([a, b, c, 0 * a]), np.ones(500), np.full(4, 0.25)
    mixed = stack_numbers(scores, 0.3 * a + 0.5 * c, everyone, usual)
    assert_allclose(mixed, [0.3, 0, 0.5, 0.2], atol=0.01)
    assert_allclose(stack_numbers(scores, 3 * a - b, everyone, usual), [1, 0, 0, 0], atol=1e-4)
