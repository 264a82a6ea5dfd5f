import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktime_ext import ConformerSegmenter, HiPPOFeaturizer, STFTFeaturizer
from sktime_ext.inspection import occlusion

X = np.random.default_rng(0).normal(size=(12, 2, 40))
X.flags.writeable = False
# It predicts 3 times the mean of the second channel.
MEANS = make_pipeline(HiPPOFeaturizer(1), LinearRegression()).fit(X, 3 * X[:, 1].mean(axis=1))


def bursts(seed, n_cases=140):
    """Odd cases have a burst of 24 samples in channel 3."""
    rng = np.random.default_rng(seed)
    X, starts = rng.normal(size=(n_cases, 6, 200)), rng.integers(176, size=n_cases)
    for case, start in zip(X[1::2], starts[1::2], strict=True):
        case[3, start : start + 24] += 4 * np.sin(1.3 * np.arange(24))
    return X, np.array(["calm", "burst"] * (n_cases // 2)), starts


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("head", [LogisticRegression(), RandomForestClassifier(30, random_state=0)])
def test_the_peak_lies_on_a_planted_burst(head, seed):
    X, y, starts = bursts(seed)
    model = make_pipeline(STFTFeaturizer(32), StandardScaler(), head).fit(X[:120], y[:120])
    support = occlusion(model, X[121::2], "burst")
    channel, time = np.unravel_index(support.reshape(10, -1).argmax(axis=1), (6, 200))
    assert np.sum((channel == 3) & (abs(time - starts[121::2] - 11.5) < 12)) >= 9


def test_the_target_is_the_predicted_class_unless_given():
    X, y, _ = bursts(0, 40)
    model = make_pipeline(STFTFeaturizer(16), RidgeClassifier())
    search = GridSearchCV(model, {"ridgeclassifier__alpha": [1]}, cv=2).fit(X, y)
    assert_array_equal(occlusion(search, X[1:2]), occlusion(search, X[1:2], "burst"))
    assert_allclose(occlusion(search, X[1:2], "calm"), -occlusion(search, X[1:2]))
    with pytest.raises(ValueError, match="target=1 is not among the classes"):
        occlusion(search, X[:1], 1)


def test_single_points_of_a_linear_model_get_their_exact_share():
    expected = (X - [[0], [2]]) * [[0], [3 / 40]]
    assert_allclose(occlusion(MEANS, X, window=1, baseline=[0, 2]), expected, atol=1e-12)


def test_a_case_does_not_depend_on_its_batch():
    assert_allclose(occlusion(MEANS, X)[5], occlusion(MEANS, X[5:6])[0], atol=1e-12)


def test_gaps_get_zero_and_padding_nan():
    gappy = X[:2].copy()
    gappy[0, 1, 5:9] = gappy[1, :, 30:] = np.nan
    support = occlusion(MEANS, gappy)
    assert (support[0, 1, 5:9] == 0).all()
    assert np.isnan(support).sum() == np.isnan(support[1, :, 30:]).sum() == 20
    assert_allclose(support[1, :, :30], occlusion(MEANS, [X[1, :, :30]])[0], atol=1e-12)


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.from_pandas])
def test_frames_keep_their_columns_and_the_time_channel_is_not_hidden(hold):
    when = pd.date_range("2021", periods=40, freq="min")
    frames = [pd.DataFrame({"when": when, "a": case[0], "b": case[1]}) for case in X]
    model = make_pipeline(HiPPOFeaturizer(1, time_channel="when"), LinearRegression())
    model.fit(frames, 3 * X[:, 1].mean(axis=1))
    given = hold(frames[0][["b", "when", "a"]])
    (support,) = occlusion(model, [given], window=1, baseline={"a": 9, "b": 0, "when": 0})
    assert (type(support), list(support.columns)) == (type(given), ["b", "when", "a"])
    assert_allclose(support.to_numpy(), np.outer(X[0, 1], [3 / 40, 0, 0]), atol=1e-12)


@pytest.mark.parametrize("hold", [np.array, list, lambda x: pd.DataFrame(x).add_prefix("t")])
def test_one_channel_needs_no_axis(hold):
    model = make_pipeline(HiPPOFeaturizer(1), LinearRegression())
    model.fit(hold(X[:, 0]), X[:, 0].sum(axis=1))
    assert_allclose(occlusion(model, hold(X[:, 0]), window=1, baseline=0), X[:, 0], atol=1e-12)


def test_a_column_of_several_targets_labels_or_features():
    means = X.mean(axis=2)
    regressor = make_pipeline(HiPPOFeaturizer(1), LinearRegression()).fit(X, means)
    classifier = make_pipeline(HiPPOFeaturizer(1), RidgeClassifier(1e-6)).fit(X, means > 0)
    for model in (regressor, regressor[0]):
        assert_allclose(
            occlusion(model, X, 0, window=1, baseline=0), X * [[1 / 40], [0]], atol=1e-9
        )
    weights = classifier[1].coef_[1][:, None] / 40
    assert_allclose(occlusion(classifier, X, 1, window=1, baseline=0), X * weights, atol=1e-9)
    assert_allclose(occlusion(regressor[0], X, window=1, baseline=0), abs(X) / 40, atol=1e-9)
    with pytest.raises(ValueError, match="target must be a number from 0 to 1"):
        occlusion(regressor, X)


def test_a_segmenter_is_explained_by_its_mean_log_odds():
    y = (X[:, 0] > 0).astype(int)
    model = ConformerSegmenter(d_model=8, n_layers=1, n_heads=2, max_epochs=1, random_state=0).fit(
        X, y
    )
    hidden = X[:1] * [[0], [1]]
    before, after = (
        np.diff(np.log(model.predict_proba(x)[0]), axis=0).mean() for x in (X[:1], hidden)
    )
    support = occlusion(model, X[:1], 1, window=40, baseline=0)
    assert_allclose(support[0, 0], before - after, atol=1e-5)
