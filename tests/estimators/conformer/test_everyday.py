"""The Conformers on grouped, overlapping and drifting data, and after a warm start."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import RidgeCV
from skorch.callbacks import Callback

from sktime_ext import ConformerClassifier, ConformerRegressor, ConformerSegmenter
from sktime_ext.estimators.conformer.blending import fit_blend

SMALL = {"d_model": 16, "n_layers": 1, "n_heads": 2, "lr": 0.01, "device": "cpu"}
SEEDS = pytest.mark.parametrize("seed", range(3))


class Split(Callback):
    def on_train_begin(self, net, X, **kwargs):
        self.trained_ = X.indices[~X.withheld]


def gaits(rng, n_subjects, n_each):
    """Return windows whose class is their speed, which also differs between subjects."""
    subject, y = np.divmod(np.arange(n_subjects * n_each), n_each)
    speed = (0.3 + 0.1 * (y % 3)) * rng.uniform(0.92, 1.08, n_subjects)[subject]
    X = np.sin(speed[:, None] * np.arange(64) + rng.uniform(0, 7, (len(y), 1)))
    return X + rng.normal(0, 0.5, X.shape), y % 3, subject


@pytest.mark.parametrize("kind", [ConformerClassifier, ConformerRegressor])
def test_whole_groups_are_held_out(kind):
    X, y, subject = gaits(np.random.default_rng(0), 8, 9)
    model = kind(**SMALL, max_epochs=2, n_features=500, callbacks=[split := Split()])
    model.fit(X, y, groups=subject)
    assert set(np.bincount(subject[split.trained_], minlength=8)) == {0, 9}


def test_overlapping_windows_are_held_out_in_a_block():
    X = sliding_window_view(np.random.default_rng(0).normal(size=429), 30)
    model = ConformerRegressor(**SMALL, max_epochs=1, blend=0, callbacks=[split := Split()])
    model.fit(X, X[:, 3])
    left_out = np.setdiff1d(range(400), split.trained_)
    assert len(left_out) == np.ptp(left_out) + 1 >= 50 + 29


@SEEDS
def test_a_rising_level_is_followed_past_the_training_range(seed):
    time, rng = np.arange(900), np.random.default_rng(seed)
    x = 300 + time / 30 + 3 * np.sin(2 * np.pi * time / 26) + rng.normal(0, 0.3, len(time))
    X, y = sliding_window_view(x[:-1], 26), x[26:]
    model = ConformerRegressor(**SMALL, max_epochs=8, n_features=2000, random_state=seed)
    ours, peer = (m.fit(X[:500], y[:500]).predict(X[500:]) - y[500:] for m in (model, RidgeCV()))
    assert abs(ours).mean() < 1.25 * abs(peer).mean()


@SEEDS
@pytest.mark.parametrize("better", [0, 1])
def test_a_blend_of_numbers_is_as_good_as_its_better_part(better, seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(2040, 1))
    outputs = y + np.roll([0.25, 0.5], better)[:, None, None] * rng.normal(size=(2, 2040, 1))
    blend = fit_blend(outputs[:, :40], y[:40], np.ones(40))
    assert (blend.join(*outputs, 0) - y)[40:].std() < 1.05 * 0.25


@SEEDS
@pytest.mark.parametrize("blend", ["auto", 0])
def test_a_warm_start_on_few_cases_keeps_what_many_taught(blend, seed):
    rng = np.random.default_rng(seed)
    (X, y, _), (few, labels, _), (new, truth, _) = (gaits(rng, n, 18) for n in (20, 1, 30))
    model = ConformerClassifier(**SMALL, max_epochs=15, blend=blend, warm_start=True)
    before = model.set_params(random_state=seed).fit(X, y).score(new, truth)
    assert model.set_params(max_epochs=60).fit(few, labels).score(new, truth) >= before - 0.02 > 0.7


@pytest.mark.parametrize("labels", ["three wrong", "sparse"])
def test_the_segmenters_window_follows_the_true_segments(labels):
    rng = np.random.default_rng(0)
    y = 1 + np.arange(20_000) // 1000 % 3
    X, given = (y + rng.normal(size=len(y)))[None, None], y.copy()
    if labels == "sparse":
        given[rng.random(len(y)) > 0.02] = 0
    else:
        given[[500, 3500, 9500]] = 2
    model = ConformerSegmenter(**SMALL, max_epochs=1, unlabelled=0)
    assert model.fit(X, [given]).window_ == model.fit(X, [y]).window_ == 1024
