"""What every estimator owes scikit-learn, its documentation and its saved models."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from numpydoc.docscrape import NumpyDocString
from sklearn.base import clone
from sklearn.utils import estimator_checks, get_tags

import sktime_ext
from sktime_ext import (
    BochnerTimeEncoder,
    ConformerClassifier,
    ConformerRegressor,
    ConformerSegmenter,
    ContrastiveAligner,
    EventFeaturizer,
    HiPPOAnomalyDetector,
    HiPPOClassifier,
    HiPPOFeaturizer,
    HiPPOFilterBank,
    HiPPOForecaster,
    HiPPOPointRegressor,
    HiPPORegressor,
    HiPPOSegmenter,
    STFTFeaturizer,
    TransformerHawkesRegressor,
    ZCAWhitener,
)

SMALL = {"d_model": 16, "n_layers": 1, "n_heads": 2, "device": "cpu"}
TRANSFORMERS = [
    STFTFeaturizer(),
    HiPPOFeaturizer(),
    HiPPOFilterBank(400),
    ZCAWhitener(),
    BochnerTimeEncoder(),
    ContrastiveAligner(max_epochs=1, device="cpu"),
]
ESTIMATORS = [
    *TRANSFORMERS,
    HiPPOClassifier(),
    HiPPORegressor(),
    HiPPOAnomalyDetector(),
    ConformerClassifier(**SMALL, max_epochs=6, batch_size=32, lr=0.02),
    ConformerRegressor(**SMALL, max_epochs=12, batch_size=32, lr=0.02),
    TransformerHawkesRegressor(**SMALL, max_epochs=2),
    EventFeaturizer(),
]
# Their targets are not one to a row, or their rows are not independent cases.
OTHER_ESTIMATORS = [
    ConformerSegmenter(),
    HiPPOSegmenter(),
    HiPPOPointRegressor(),
    HiPPOForecaster(),
]


def name_of(value):
    return type(value).__name__ if hasattr(value, "fit") else value.__name__


def expected_failures(estimator):
    if isinstance(estimator, ConformerClassifier | ConformerRegressor):
        reason = "repeating a case changes the minibatches, as it does for scikit-learn's SGD"
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    return {}


NETWORKS = [estimator for estimator in ESTIMATORS if hasattr(estimator, "d_model")]


@estimator_checks.parametrize_with_checks([each for each in ESTIMATORS if each not in NETWORKS])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(NETWORKS, expected_failed_checks=expected_failures)
def test_estimator_checks_of_networks(estimator, check):
    check(estimator)


SEEDED = [estimator for estimator in ESTIMATORS if "random_state" in estimator.get_params()]


@pytest.mark.parametrize("estimator", SEEDED, ids=name_of)
def test_a_seed_may_be_as_large_as_those_of_sktime(estimator):
    X = np.random.default_rng(0).random((30, 20)).cumsum(axis=1)
    y = None if isinstance(estimator, TransformerHawkesRegressor) else np.arange(30) % 2
    first, again = (clone(estimator).set_params(random_state=2**255).fit(X, y) for _ in range(2))
    method = next(name for name in ("transform", "predict") if hasattr(first, name))
    assert_array_equal(getattr(first, method)(X), getattr(again, method)(X))


@pytest.mark.parametrize("code", [-999, 1e30])
@pytest.mark.parametrize(
    "regressor", [HiPPORegressor(), ConformerRegressor(**SMALL, max_epochs=2)], ids=name_of
)
def test_an_outlying_target_is_left_out_and_named(regressor, code):
    X = np.random.default_rng(0).normal(size=(40, 20))
    y, regressor = 50 + 30 * X.mean(axis=1), clone(regressor).set_params(random_state=0)
    clean = regressor.fit(X[:-1], y[:-1]).predict(X)
    with pytest.warns(UserWarning, match=r"y in case 39 \(.*far from all others"):
        regressor.fit(X, np.r_[y[:-1], code])
    assert_array_equal(regressor.predict(X), clean)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=name_of)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
    ids=name_of,
)
def test_feature_names_and_set_output(transformer, check):
    check(name_of(transformer), clone(transformer))


@pytest.mark.parametrize("estimator", ESTIMATORS[:-2], ids=name_of)
def test_column_names_are_checked(estimator):
    assert get_tags(estimator).input_tags.two_d_array
    estimator_checks.check_dataframe_column_names_consistency(name_of(estimator), clone(estimator))


def documented_callables():
    for name in sktime_ext.__all__:
        public = getattr(sktime_ext, name)
        yield public
        if inspect.isclass(public):
            for method_name, method in inspect.getmembers(public, inspect.isfunction):
                if method_name[0] != "_" and method.__module__.startswith("sktime_ext"):
                    yield method


@pytest.mark.parametrize("public", list(documented_callables()), ids=lambda f: f.__qualname__)
def test_docstrings_match_signatures(public):
    entries = NumpyDocString(inspect.getdoc(public))["Parameters"]
    documented = [name for entry in entries for name in entry.name.split(", ")]
    assert documented == [name for name in inspect.signature(public).parameters if name != "self"]


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ],
    ids=name_of,
)
@pytest.mark.parametrize("estimator", OTHER_ESTIMATORS, ids=name_of)
def test_the_others_pass_the_checks_that_need_no_label_per_row(estimator, check):
    check(name_of(estimator), clone(estimator))


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *OTHER_ESTIMATORS], ids=name_of)
def test_a_newer_format_is_refused(estimator, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("sktime_ext._saved.FORMAT_VERSION", 99)
        saved = pickle.dumps(estimator)
    with pytest.raises(ValueError, match=r"saved in format 99.*Upgrade sktime_ext"):
        pickle.loads(saved)


def test_transformers_load_neither_torch_nor_an_extra():
    script = """
import sys, numpy as np, sktime_ext
for name in "STFTFeaturizer HiPPOFeaturizer ZCAWhitener BochnerTimeEncoder EventFeaturizer".split():
    getattr(sktime_ext, name)().fit_transform(np.random.default_rng(0).normal(size=(9, 8)))
for name in "HiPPOFilterBank HiPPOClassifier HiPPORegressor".split():
    getattr(sktime_ext, name)().fit(np.random.default_rng(0).normal(size=(9, 8)), np.arange(9) % 2)
for name in "HiPPOSegmenter HiPPOPointRegressor HiPPOAnomalyDetector".split():
    getattr(sktime_ext, name)().fit([np.sin(np.arange(400))], [np.arange(400) % 2])
print(*sorted({"torch", "skorch", "matplotlib", "sktime", "aeon", "dask"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.strip() == b""
