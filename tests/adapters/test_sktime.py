import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sktime.classification.model_evaluation import evaluate
from sktime.datatypes import convert_to
from sktime.utils.estimator_checks import check_estimator

from sktime_ext import (
    BochnerTimeEncoder,
    HiPPOAnomalyDetector,
    HiPPOFeaturizer,
    HiPPOPointRegressor,
    STFTFeaturizer,
    ZCAWhitener,
)
from sktime_ext.adapters import to_sktime


def frames(X):
    return [pd.DataFrame(case.T, columns=["a", "b"]) for case in X]


def panel(X):
    """Return the cases under labels that are not sorted, with a clock."""
    timed = [f.set_axis(pd.date_range("2020", periods=len(f), freq="h")) for f in frames(X)]
    return pd.concat(timed, keys=[f"id{99 - i}" for i in range(len(X))], names=["id", "time"])


@pytest.mark.slow
def test_sktimes_own_checks(estimator):
    results = check_estimator(to_sktime(estimator), raise_exceptions=True, verbose=False)
    assert set(results.values()) == {"PASSED"}


@pytest.mark.parametrize("mtype", ["df-list", "nested_univ", "pd-multiindex", "numpy3D"])
def test_every_container_gives_the_estimators_own_result(estimator, mtype, tones):
    X, y = tones[0], np.arange(12) % 2
    X = [case[:, :40] for case in X] if mtype == "numpy3D" else X
    given = convert_to(frames(X), mtype)
    adapter = pickle.loads(pickle.dumps(to_sktime(estimator).fit(given, y)))
    method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(estimator, m))
    actual, expected = (
        getattr(adapter, method)(given),
        getattr(clone(estimator).fit(X, y), method)(X),
    )
    if isinstance(expected, list):
        actual, expected = np.vstack(convert_to(actual, "df-list")).T, np.hstack(expected)
    assert_allclose(actual, expected, atol=1e-6)
    assert not hasattr(estimator, "n_channels_in_")


def test_a_table_keeps_instance_labels_and_matches_columns_by_name(tones):
    X, stft = panel(tones[0]), STFTFeaturizer(8)
    table = to_sktime(stft).fit(X).transform(X[["b", "a"]])
    assert table.index.tolist() == [f"id{99 - i}" for i in range(12)]
    assert_array_equal(table, stft.fit_transform(tones[0]))
    assert_array_equal(table.columns, stft.get_feature_names_out(["a", "b"]))
    with pytest.raises(ValueError, match=r"lacks the channel\(s\) 'b'"):
        to_sktime(stft).fit(X).transform(X.rename(columns={"b": "c"}))


def test_whitening_keeps_index_and_columns_even_of_interleaved_rows(tones):
    X = panel(tones[0]).sort_index(level="time", sort_remaining=False)
    adapter = to_sktime(ZCAWhitener())
    white = adapter.fit_transform(X)
    pd.testing.assert_frame_equal(
        white, (X - X.mean()).dot(adapter.estimator_.whitening_).set_axis(X.columns, axis=1)
    )
    pd.testing.assert_frame_equal(adapter.inverse_transform(white), X)


def test_a_hierarchy_is_fitted_as_one_collection(tones):
    X = tones[0]
    tree = pd.concat({"north": panel(X[:5]), "south": panel(X[5:])}, names=["site"])
    stft = STFTFeaturizer(output="sequence")
    Z = to_sktime(stft).fit_transform(tree)
    assert Z.index.names == ["site", "id", "time"]
    assert_array_equal(Z.loc["south"].loc["id98"].T, stft.fit_transform(X)[6])


def test_one_series_with_missing_samples_keeps_its_clock():
    x = pd.Series([1, np.nan, 3, 2, np.nan], pd.date_range("2020", periods=5), np.float32)
    states = to_sktime(HiPPOFeaturizer(2, output="sequence")).fit_transform(x)
    assert states.index.equals(x.index)
    assert (states.dtypes == np.float32).all()
    assert_allclose(states["ch0_legs0"], [1, 1, 7 / 3, 9 / 4, np.nan], rtol=1e-6)


def test_a_global_pandas_output_does_not_reach_sequences(tones):
    with config_context(transform_output="pandas"):
        assert (
            len(to_sktime(STFTFeaturizer(output="sequence")).fit_transform(frames(tones[0]))) == 12
        )


def test_sktimes_pipeline_and_evaluation(tones, classifier):
    X, y = convert_to(frames(tones[0]), "pd-multiindex"), tones[1]
    stft = to_sktime(STFTFeaturizer(8, output="sequence"))
    model = to_sktime(ZCAWhitener()) * stft * to_sktime(classifier)
    results = evaluate(model, KFold(2), X, y, scoring=accuracy_score, error_score="raise")
    assert results["test_accuracy_score"].min() > 0.8
    assert (to_sktime(STFTFeaturizer()) * RidgeClassifier()).fit(X, y).score(X, y) == 1


def test_scikit_learns_model_selection(tones, classifier, regressor):
    X, y = frames(tones[0]), tones[1]
    assert cross_val_score(to_sktime(classifier), X, y, cv=2, scoring="roc_auc").min() > 0.8
    assert np.isfinite(cross_val_score(to_sktime(regressor), X, np.arange(12.0), cv=2)).all()
    model = to_sktime(make_pipeline(STFTFeaturizer(), RidgeClassifier()))
    search = GridSearchCV(model, {"estimator__stftfeaturizer__n_fft": [16]}, cv=2).fit(X, y)
    assert search.best_score_ == 1
    assert search.best_estimator_.estimator_[0].n_fft_ == 16


def test_output_can_be_changed_through_set_params(tones):
    adapter = to_sktime(STFTFeaturizer(8)).set_params(estimator__output="sequence")
    assert adapter.fit_transform(frames(tones[0]))[0].shape == (21, 10)


@pytest.mark.parametrize("other", [BochnerTimeEncoder(), RidgeClassifier(), STFTFeaturizer, None])
def test_what_does_not_read_series_is_refused(other):
    with pytest.raises(TypeError, match="Expected an instance of STFTFeaturizer"):
        to_sktime(other)


def test_a_segmenter_is_a_supervised_detector(segmenter, recording):
    X, y = recording
    expected = clone(segmenter).fit([X], [y]).predict([X])[0]
    spans = pd.IntervalIndex.from_tuples(
        [(0, 40), (40, 80), (80, 90), (120, 160), (160, 200)], "left"
    )
    adapter = to_sktime(segmenter).fit(X, pd.DataFrame({"ilocs": spans, "labels": [5, 7, 0, 7, 5]}))
    assert_array_equal(adapter.transform(X[["b", "a"]])["labels"], expected)
    assert len(adapter.predict(X)) == 1 + np.count_nonzero(np.diff(expected))
    with pytest.raises(ValueError, match="DataFrame of segments"):
        adapter.fit(X)


@pytest.mark.parametrize("model", [HiPPOPointRegressor(), HiPPOAnomalyDetector()])
def test_an_estimator_without_an_adapter_is_named(model):
    with pytest.raises(TypeError, match=f"no adapter for {type(model).__name__}"):
        to_sktime(model)
