import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

from sktime_ext import HiPPOPointRegressor, HiPPOSegmenter
from sktime_ext.series import to_cases

SEEDS = range(3)
NAMES = np.array(["rest", "walk", "run"])
CHANNELS = list("abcdef")


def bouts(rng, n, length=200):
    X, y = [], []
    for _ in range(n):
        codes = rng.integers(0, 3, 6).repeat(length)
        wave = np.sin(np.cumsum(np.array([0, 0.5, 1.5])[codes])) * (codes > 0)
        X.append(wave + rng.normal(0, 0.1, (2, len(wave))))
        y.append(NAMES[codes])
    return X, y


def engines(rng, n):
    """Six sensors that a setting moves a hundred times as far as wear does."""
    X, y = [], []
    for life in rng.integers(100, 200, n):
        left, setting = np.arange(life, 0, -1.0), rng.integers(0, 3, life)
        sensors = np.outer([1, 2, 3, -1, 2, 1], 100 * setting) + rng.normal(0, 0.1, (6, life))
        X.append(sensors + np.outer([1, -1, 1, 1, 0, -1], np.exp(-left / 50)))
        y.append(np.minimum(left, 100))
    return X, y


def rmse(model, X, y):
    return np.sqrt(np.mean(np.square(np.hstack(model.predict(X)) - np.hstack(y))))


@pytest.fixture(scope="module")
def regressor():
    X, y = engines(np.random.default_rng(0), 10)
    frames = [pd.DataFrame(x.T, columns=CHANNELS) for x in X]
    return HiPPOPointRegressor(random_state=0).fit(frames, y)


@pytest.fixture(scope="module")
def segmenter():
    X, y = bouts(np.random.default_rng(0), 3)
    return HiPPOSegmenter(causal=True, random_state=0).fit(X, y)


def gapped(x):
    x = np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)
    x[0, :5], x[1, 40:90], x[0, -1] = np.nan, np.nan, 0
    return x


ENGINE = gapped(np.hstack(engines(np.random.default_rng(9), 3)[0]))
WALK = gapped(bouts(np.random.default_rng(9), 1)[0][0])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("causal", "least"), [(False, 0.97), (True, 0.94)])
def test_new_recordings_are_labelled_from_sparse_labels(seed, causal, least):
    rng = np.random.default_rng(seed)
    X, y = bouts(rng, 8)
    y = [np.where(rng.random(len(row)) < 0.1, row, "?") for row in y]
    model = HiPPOSegmenter(causal, "?", random_state=seed).fit(X, y)
    assert model.classes_.tolist() == sorted(NAMES)
    assert model.score(*bouts(rng, 4)) > least


def test_a_label_for_each_epoch_is_that_of_all_its_points():
    X, y = bouts(np.random.default_rng(0), 2, length=40)
    model = HiPPOSegmenter(random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.fit(X, [row[::20] for row in y]).predict_proba(X), expected)
    with pytest.raises(ValueError, match=r"Case 0 has 240 time points.*epochs"):
        model.fit(X, [row[:23] for row in y])


@pytest.mark.parametrize("seed", SEEDS)
def test_labels_that_only_name_the_subject_give_no_confidence(seed):
    rng, groups = np.random.default_rng(seed), np.arange(32) // 2
    X = list(rng.normal(size=(32, 2, 100)) + 3 * rng.normal(size=(16, 2, 1))[groups])
    y = [np.full(100, group % 2) for group in groups]
    model = HiPPOSegmenter(random_state=seed).fit(X, y, groups=groups)
    new = list(rng.normal(size=(30, 2, 100)) + 3 * rng.normal(size=(30, 2, 1)))
    assert np.hstack(model.predict_proba(new)).max(axis=0).mean() < 0.65


def test_weights_decide_between_labels_that_the_signal_cannot_tell_apart():
    X = list(np.random.default_rng(0).normal(size=(4, 300)))
    y = [np.arange(300) // 30 % 4 == 0] * 4
    plain, balanced = (
        HiPPOSegmenter(class_weight=weight, random_state=0).fit(X, y).predict_proba(X[:1])[0][1]
        for weight in (None, "balanced")
    )
    assert_allclose([plain.mean(), balanced.mean()], [0.3, 0.5], atol=0.05)


@pytest.mark.parametrize("seed", SEEDS)
def test_wear_is_found_under_a_setting_that_moves_every_sensor(seed):
    rng = np.random.default_rng(seed)
    model = HiPPOPointRegressor(random_state=seed).fit(*engines(rng, 16))
    X, y = engines(rng, 20)
    assert rmse(model, X, y) < np.hstack(y).std() / 6
    assert np.hstack(model.predict_quantiles(X, [0.01])).min() >= 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["dead time", "rising", "product", "codes"])
def test_a_soft_sensor_comes_close_to_its_noise(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5, 2, 600))
    if kind == "rising":
        X += np.arange(3000).reshape(5, 1, 600) / 100
    y = {"dead time": np.pad(X[:, 0], [(0, 0), (7, 0)], "edge")[:, :600], "product": X.prod(1)}
    y = y.get(kind, X[:, 0]) + rng.normal(0, 0.2, (5, 600))
    if kind == "codes":
        X[:4, 0, 77] = -9999
    model = HiPPOPointRegressor(random_state=seed).fit(X[:4], y[:4])
    assert rmse(model, X[4:], y[4:]) < 0.3


@pytest.mark.parametrize("seed", SEEDS)
def test_a_growth_carries_over_to_a_season_not_yet_seen_with_it(seed):
    rng, t = np.random.default_rng(seed), np.arange(3000)
    X = np.array([t % 12, t // 1500, t % 1500 // 375])
    mean = 50 * (1 + (X[0] == 8) * 4) * (1 + X[1]) * np.array([1, 2, 3, 1])[X[2]]
    model = HiPPOPointRegressor(random_state=seed).fit([X[:, :2250]], [rng.poisson(mean[:2250])])
    assert_allclose(model.predict([X])[0][2250:2625].mean(), mean[2250:2625].mean(), rtol=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_intervals_cover_their_share_at_low_and_high_predictions(seed):
    rng = np.random.default_rng(seed)
    X = lfilter([0.6], [1, -0.8], rng.normal(size=(24, 1, 500)))
    y = np.exp(0.7 * X[:, 0] + rng.normal(0, 0.3, (24, 500)))
    model = HiPPOPointRegressor(random_state=seed).fit(X[:8], y[:8])
    predicted, truth = np.hstack(model.predict(X[8:])), y[8:].ravel()
    low, high = np.hstack(model.predict_quantiles(X[8:], [0.1, 0.9]))
    covered = ((low <= truth) & (truth <= high))[np.argsort(predicted)].reshape(5, -1)
    assert_allclose([covered.mean(), covered[0].mean(), covered[-1].mean()], 0.8, atol=0.05)


def test_an_unexplained_target_is_left_out_and_a_flood_is_kept():
    X = np.random.default_rng(0).normal(size=(2, 1, 300))
    X[0, 0, 50] = 200
    y = X[:, 0].copy()
    y[1, 20] = -999
    with pytest.warns(UserWarning, match=r"case 1 at time point 20 \(-999"):
        model = HiPPOPointRegressor(random_state=0).fit(X, y)
    assert model.ignored_.tolist() == [[1, 20]]
    assert len(model.set_params(ignore_outliers=False).fit(X, y).ignored_) == 0


@settings(derandomize=True, deadline=None, max_examples=15)
@given(cuts=st.lists(st.integers(0, 400), max_size=6))
def test_a_stream_equals_the_batch(regressor, segmenter, cuts):
    for stream, x, expected in [
        (regressor.stream(), ENGINE, regressor.predict([ENGINE])),
        (regressor.stream([0.1, 0.9]), ENGINE, regressor.predict_quantiles([ENGINE], [0.1, 0.9])),
        (segmenter.stream(), WALK, segmenter.predict([WALK])),
        (segmenter.stream(probabilities=True), WALK, segmenter.predict_proba([WALK])),
    ]:
        parts = []
        for chunk in np.split(x, sorted(cuts), axis=1):
            parts.append(stream.update(chunk))
            stream = pickle.loads(pickle.dumps(stream))
        assert_array_equal(np.concatenate(parts, axis=-1), expected[0])


def test_a_long_recording_in_stretches_equals_a_stream_of_constant_size(regressor):
    x, stream = np.tile(ENGINE, 20), regressor.stream()
    x[2, 300:7000] = np.nan
    first = stream.update(x[:, :300])
    size = len(pickle.dumps(stream))
    assert_array_equal(np.r_[first, stream.update(x[:, 300:])], regressor.predict([x])[0])
    assert len(pickle.dumps(stream)) == size


@pytest.mark.parametrize("cut", [1, 20, 101])
def test_no_causal_output_changes_when_later_samples_do(regressor, segmenter, cut):
    for predict, x in [(regressor.predict, ENGINE), (segmenter.predict_proba, WALK)]:
        before, after = predict([x, np.c_[x[:, :cut], -2 * x[:, cut:]]])
        assert_array_equal(before[..., :cut], after[..., :cut])
        assert not np.array_equal(before[..., cut:], after[..., cut:])


def test_a_refused_chunk_names_its_fault_and_leaves_the_stream(regressor):
    frame, stream = pd.DataFrame(ENGINE.T, columns=CHANNELS), regressor.stream()
    stream.update(frame[:50])
    for chunk, message in [
        (frame.rename(columns={"b": "B"}), r"lacks the channel\(s\) 'b'"),
        (ENGINE[:3], r"expected \(6, n_timepoints\)"),
        (frame.assign(c=np.inf), "infinity at channel 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            stream.update(chunk)
    assert_array_equal(
        stream.update(frame[50:][CHANNELS[::-1]]), regressor.predict([frame])[0][50:]
    )


def test_a_model_that_reads_ahead_has_no_stream():
    with pytest.raises(ValueError, match="causal=True"):
        HiPPOSegmenter().fit([np.arange(40.0)], [np.arange(40) > 9]).stream()


def test_parameters_set_after_fit_change_no_output(segmenter):
    changed = pickle.loads(pickle.dumps(segmenter)).set_params(causal=False, window=2, n_threads=2)
    assert_array_equal(changed.predict_proba([WALK])[0], segmenter.predict_proba([WALK])[0])


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame])
def test_a_long_table_goes_through_grouped_cross_validation(hold):
    x = np.random.default_rng(0).normal(size=600)
    table = hold({"id": np.arange(600) // 100, "t": np.arange(600), "x": x, "y": 2 * x})
    X, info = to_cases(table, case="id", time="t", target="y")
    with config_context(enable_metadata_routing=True):
        model = HiPPOPointRegressor(random_state=0).set_fit_request(groups=True)
        params = {"groups": np.arange(6) // 2}
        assert cross_val_score(model, X, info["y"], cv=GroupKFold(3), params=params).min() > 0.99


@pytest.mark.parametrize("model", [HiPPOSegmenter(), HiPPOPointRegressor()])
@pytest.mark.parametrize("x", [[1.0, 2.0], [3.0] * 30, [np.nan] * 29 + [1.0]])
def test_a_recording_with_little_in_it_still_fits(model, x):
    (predicted,) = clone(model).fit([np.array(x)], [np.arange(len(x)) % 2]).predict([np.ones(5)])
    assert ((predicted >= 0) & (predicted <= 1)).all()
