import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sktime_ext import HiPPOFeaturizer, STFTFeaturizer, ZCAWhitener
from sktime_ext.adapters import to_aeon

checks = pytest.importorskip("aeon.testing.estimator_checking")
pipelines = pytest.importorskip("aeon.pipeline")


@pytest.mark.slow
def test_aeons_own_checks(estimator):
    results = checks.check_estimator(to_aeon(estimator), raise_exceptions=True)
    assert set(results.values()) == {"PASSED"}


@pytest.mark.parametrize("ragged", [False, True])
def test_the_result_is_the_estimators_own(estimator, ragged, tones):
    X, y = tones[0], np.arange(12) % 2
    X = X if ragged else np.array([case[:, :40] for case in X])
    y = y + 0.5 if hasattr(estimator, "predict") and not hasattr(estimator, "predict_proba") else y
    adapter = pickle.loads(pickle.dumps(to_aeon(estimator).fit(X, y)))
    method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(estimator, m))
    actual, expected = getattr(adapter, method)(X), getattr(clone(estimator).fit(X, y), method)(X)
    assert type(actual) is type(expected)
    assert_array_equal(np.hstack(actual), np.hstack(expected))


@pytest.mark.parametrize(
    "hold",
    [
        lambda frames: [frame.T for frame in frames],
        lambda frames: pd.concat(frames, keys=range(len(frames), 0, -1)),
    ],
    ids=["df-list", "pd-multiindex"],
)
def test_frames_are_matched_by_name_and_keep_their_order(hold, tones):
    frames = [pd.DataFrame(case.T, columns=["a", "b"]) for case in tones[0]]
    adapter = to_aeon(HiPPOFeaturizer(3)).fit(hold(frames))
    actual = adapter.transform(hold([frame[["b", "a"]] for frame in frames]))
    assert_allclose(actual, HiPPOFeaturizer(3).fit_transform(tones[0]))


def test_whitening_inverts(tones):
    adapter = to_aeon(ZCAWhitener())
    back = adapter.inverse_transform(adapter.fit_transform(tones[0]))
    assert_allclose(np.hstack(back), np.hstack(tones[0]))


def test_missing_samples_reach_only_the_estimator_that_takes_them():
    X = np.array([[[1, np.nan, 3, 2]]])
    assert_allclose(to_aeon(HiPPOFeaturizer(1)).fit_transform(X), [[9 / 4]])
    with pytest.raises(ValueError, match="missing values"):
        to_aeon(STFTFeaturizer()).fit(X)


def test_aeons_pipelines_under_cross_validation(tones, classifier, regressor):
    X, y = tones
    steps = to_aeon(ZCAWhitener()), to_aeon(STFTFeaturizer(8, output="sequence"))
    model = pipelines.make_pipeline(*steps, to_aeon(classifier))
    assert cross_val_score(model, X, y, cv=2, error_score="raise").min() > 0.8
    target = (y == "fast") + 0.5
    assert pipelines.make_pipeline(*steps, to_aeon(regressor)).fit(X, target).predict(X).shape == (
        12,
    )
    model = pipelines.make_pipeline(to_aeon(STFTFeaturizer(8)), Ridge())
    assert cross_val_score(model, X, target, cv=2, error_score="raise").min() > 0.8


def test_a_whole_pipeline_under_a_grid_search_and_aeons_train_estimate(tones):
    X, y = tones
    model = to_aeon(make_pipeline(STFTFeaturizer(), RidgeClassifier()))
    search = GridSearchCV(model, {"estimator__stftfeaturizer__n_fft": [16]}, cv=2).fit(X, y)
    assert search.best_estimator_.estimator_[0].n_fft_ == 16
    assert_array_equal(model.fit_predict(X, y, cv_size=2), y)


def test_a_segmenter_labels_one_series(segmenter, recording):
    X, y = recording
    expected = clone(segmenter).fit([X], [y]).predict([X])[0]
    adapter = to_aeon(segmenter).fit(X, y, axis=0)
    assert_array_equal(adapter.predict(X[["b", "a"]], axis=0), expected)
    assert_array_equal(adapter.predict(X.to_numpy().T), expected)
