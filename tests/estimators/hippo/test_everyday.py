"""The quick models on data as users hold it: repeated, overlapping, grouped and drifting."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from sktime_ext import HiPPOClassifier, HiPPOFilterBank, HiPPORegressor

pytestmark = pytest.mark.parametrize("seed", range(3))


def windows(x, length, horizon=1):
    """Return all windows, and the mean of the `horizon` points after each."""
    rows = sliding_window_view(x, length + horizon)
    return rows[:, :length], rows[:, length:].mean(axis=1)


def ridge(X, y):
    return RidgeCV(np.logspace(-3, 5, 17)).fit(X, y)


def subjects(rng, n_subjects, n_each=20):
    """Return windows that show who walks, and a random label for each subject."""
    groups = np.arange(n_subjects).repeat(n_each)
    speed, size = rng.uniform([0.2, 1], [0.8, 3], (n_subjects, 2))[groups].T[..., None]
    X = size * np.sin(speed * np.arange(64) + rng.uniform(0, 7, speed.shape))
    return X + rng.normal(0, 0.2, X.shape), rng.permutation(n_subjects)[groups] % 2, groups


@pytest.mark.filterwarnings("ignore:X has 2000 cases of only 6 time")
def test_equal_cases_may_have_different_labels(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.3, 0.5, (6000, 1)), (6000, 12))
    X, y = counts[:, :6], counts[:, 6:].any(axis=1)
    ours, peer = (
        log_loss(y[2000:], model.fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for model in (HiPPOClassifier(random_state=seed), LogisticRegression())
    )
    assert ours <= peer * 1.01  # two fits of logistic regression differ by as much


@pytest.mark.parametrize("form", ["in order", "shuffled", "each centred"])
def test_overlapping_windows_do_not_predict_each_other(form, seed):
    rng = np.random.default_rng(seed)
    X, y = windows(lfilter([1], [1, -0.9], rng.normal(size=4000)), 100, 24)
    if form == "each centred":
        X, y = X - X.mean(axis=1, keepdims=True), y - X.mean(axis=1)
    train = rng.permutation(1000) if form == "shuffled" else np.arange(1000)
    model = HiPPORegressor(4000, random_state=seed).fit(X[train], y[train])
    peer = ridge(X[train], y[train])
    assert model.score(X[1200:], y[1200:]) > peer.score(X[1200:], y[1200:]) - 0.15


def test_groups_keep_a_label_per_subject_from_being_learned(seed):
    rng = np.random.default_rng(seed)
    (X, y, groups), (new, _, _) = subjects(rng, 20), subjects(rng, 40, 5)
    with_groups, without = (
        HiPPOClassifier(random_state=seed).fit(X, y, groups=given).predict_proba(new).max(axis=1)
        for given in (groups, None)
    )
    assert with_groups.mean() < 0.65 < without.mean()


def test_groups_may_be_text_and_are_routed(seed):
    X, y, groups = subjects(np.random.default_rng(seed), 8, 6)
    names = pd.Series([f"unit {group}" for group in groups])
    expected = HiPPOClassifier(500, random_state=seed).fit(X[6:], y[6:], groups=groups[6:])
    with sklearn.config_context(enable_metadata_routing=True):
        model = HiPPOClassifier(500, random_state=seed).set_fit_request(groups=True)
        folds = cross_validate(
            make_pipeline(model),
            X,
            y,
            cv=GroupKFold(8),
            params={"groups": names},
            return_estimator=True,
        )
    assert_array_equal(folds["estimator"][-1].predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match="groups has 47 entries, but X has 48 cases"):
        expected.fit(X, y, groups=groups[1:])


@pytest.mark.parametrize("code", [None, -9999])
def test_a_rising_level_is_followed_past_the_training_range(code, seed):
    time, rng = np.arange(1400), np.random.default_rng(seed)
    x = 300 + time / 30 + 3 * np.sin(2 * np.pi * time / 52) + rng.normal(0, 0.3, len(time))
    X, y = windows(x, 52)
    given = X if code is None else windows(np.where(time == 200, code, x), 52)[0]
    ours = HiPPORegressor(4000, random_state=seed).fit(given[:800], y[:800]).predict(X[800:])
    peer = ridge(X[:800], y[:800]).predict(X[800:])
    assert abs(ours - y[800:]).mean() < 1.25 * abs(peer - y[800:]).mean()


@pytest.mark.parametrize("target", ["size", "speed", "level"])
@pytest.mark.parametrize("gain", [0.1, 10])
def test_an_unrelated_channel_may_change_its_size(target, gain, seed):
    rng = np.random.default_rng(seed)
    y, X = rng.uniform(1, 2, 400), rng.normal(size=(400, 2, 100))
    tone = np.sin(0.3 * y[:, None] * np.arange(100) + rng.uniform(0, 7, (400, 1)))
    X[:, 0] = {"size": X[:, 0] * y[:, None], "speed": tone, "level": X[:, 0] / 3 + y[:, None]}[
        target
    ]
    model = HiPPORegressor(random_state=seed).fit(X[:200], y[:200])
    assert r2_score(y[200:], model.predict(X[200:] * [[1], [gain]])) > 0.6


@pytest.mark.parametrize("gain", [0.5, 2, 5])
def test_a_gain_does_nothing_to_a_model_of_standardized_cases(gain, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 80)) + 0.3 * np.outer(y, np.sin(np.arange(80) / 5))
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    model = HiPPOClassifier(random_state=seed).fit(X[:100], y[:100])
    assert model.score(gain * X[100:], y[100:]) >= model.score(X[100:], y[100:]) - 0.03


@pytest.mark.parametrize(
    ("n_cases", "n_channels", "mark"), [(600, 128, "spike"), (100, 1000, "size")]
)
def test_the_last_of_many_channels_is_read(n_cases, n_channels, mark, seed):
    rng, y = np.random.default_rng(seed), np.arange(n_cases + 100) % 2
    X = rng.standard_normal((len(y), n_channels, 40), np.float32)
    if mark == "spike":
        X[y == 1, -1, 7] = 1000
    else:
        X[y == 1, -1] *= 3
    model = HiPPOClassifier(4096, random_state=seed).fit(X[100:], y[100:])
    assert model.score(X[:100], y[:100]) > 0.95
    names = HiPPOFilterBank(random_state=seed).fit(X[:20]).get_feature_names_out()
    assert {f"ch{n_channels - 1}_deviation", f"ch{n_channels - 1}_high_outlier"} < set(names)


def test_a_rare_outcome_gets_its_own_risk(seed):
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=(8000, 6))
    X = levels[..., None] + rng.normal(size=(8000, 6, 12))
    y = rng.logistic(size=8000) < 1.2 * levels[:, 0] - 0.8 * levels[:, 1] - 5.5
    chances = (
        HiPPOClassifier(2000, random_state=seed).fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    )
    constant = log_loss(y[2000:], np.full(6000, y[:2000].mean()))
    summaries = np.hstack([X.mean(axis=2), X.std(axis=2), X.min(axis=2), X.max(axis=2)])
    peer = LogisticRegression(C=0.1).fit(summaries[:2000], y[:2000]).predict_proba(summaries[2000:])
    assert log_loss(y[2000:], chances) < (constant + log_loss(y[2000:], peer)) / 2


def test_peaks_that_drive_the_target_are_read_in_full(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1.5, (1500, 60)) * (rng.random((1500, 60)) < 0.3)
    y = X @ np.exp(-np.arange(60)[::-1] / 15) + rng.normal(size=1500)
    model = HiPPORegressor(2000, random_state=seed, ignore_outliers=False)
    ours, peer = (
        m.predict(X[700:]) - y[700:] for m in (model.fit(X[:700], y[:700]), ridge(X[:700], y[:700]))
    )
    assert ours.std() < 1.1 * peer.std()


def test_histories_of_any_length_predict_their_next_value(seed):
    walks = np.random.default_rng(seed).normal(0.1, 1, (500, 200)).cumsum(axis=1)
    lengths = np.r_[np.arange(300) % 100 + 20, np.arange(200) % 80 + 119]  # the new ones are longer
    X, y = [walk[:n] for walk, n in zip(walks, lengths, strict=True)], walks[range(500), lengths]
    predicted = HiPPORegressor(2000, random_state=seed).fit(X[:300], y[:300]).predict(X[300:])
    assert (predicted - y[300:]).std() < 1.25  # the last value is off by 1
